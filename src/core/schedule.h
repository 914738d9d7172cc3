/*
 * schedule.h
 *		Which calls a lease makes, and when.
 */
#ifndef IDGEN_SCHEDULE_H
#define IDGEN_SCHEDULE_H

#include "core/lease.h"

extern bool idgen_schedule_running_low(const IdgenLease *lease,
									   IdgenMoment now);
extern void idgen_schedule_calls(IdgenLease *lease, IdgenMoment now,
								 int64_t nonce, IdgenWork *work);

#endif /* IDGEN_SCHEDULE_H */
