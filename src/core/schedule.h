/*
 * schedule.h
 *		Which requests a keeper makes, and when.
 */
#ifndef IDGEN_SCHEDULE_H
#define IDGEN_SCHEDULE_H

#include "core/lease_state.h"

extern bool idgen_schedule_running_low(const IdgenLeaseState *state,
									   IdgenTimes now);
extern void idgen_schedule_requests(IdgenLeaseState *state, IdgenTimes now,
									int64_t nonce, IdgenWork *work);

#endif /* IDGEN_SCHEDULE_H */
