/*
 * restart_order.h
 *		Keeps IDs in order across a restart, a crash or a promotion.
 */
#ifndef IDGEN_RESTART_ORDER_H
#define IDGEN_RESTART_ORDER_H

#include "core/lease.h"

/* Make a new generator start after the IDs of the one before it. */
extern void idgen_follow_earlier_ids(IdgenLeaseState *state);

/* After a promotion, take the lead.  Returns false if IDs must wait for that.
 */
extern bool idgen_follow_old_primary(void);

/* The same for the keeper, which then raises no alert about that lead. */
extern void idgen_watch_for_promotion(IdgenLeaseState *state);

/* Note the time that IDs may reach before the next call. */
extern void idgen_note_reach(const IdgenLeaseState *state);

#endif /* IDGEN_RESTART_ORDER_H */
