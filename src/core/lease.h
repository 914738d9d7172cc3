/*
 * lease.h
 *		The state machine that keeps a generator supplied with a lease.
 *
 * It does no I/O and reads no clock.  Its keeper hands it each event with the
 * time, then sends the requests and logs the notices that come back.  Every
 * request must be answered, if only with IDGEN_OUTCOME_FAILED; late and
 * repeated replies are ignored.
 */
#ifndef IDGEN_LEASE_H
#define IDGEN_LEASE_H

#include "core/lease_state.h"

/* A request to accept the clock is dropped if it cannot be met in this time. */
#define IDGEN_ACCEPT_WINDOW_MS 5000

/* A keeper runs at least once a second, and may be as late again. */
#define IDGEN_REACH_MS 2000

typedef struct IdgenRegistryChange
{
	int count;
	const char *names[IDGEN_MAX_REGISTRIES];
	bool embedded; /* the one registry is ours alone, and answers in order */
} IdgenRegistryChange;

typedef enum IdgenEventKind
{
	IDGEN_EVENT_TICK,
	IDGEN_EVENT_REPLY,
	IDGEN_EVENT_REGISTRIES, /* the keeper has dropped all requests in flight */
	IDGEN_EVENT_ACCEPT_CLOCK,
	IDGEN_EVENT_STOP
} IdgenEventKind;

typedef struct IdgenEvent
{
	IdgenEventKind kind;
	const IdgenReply *reply;
	const IdgenRegistryChange *registries;
	int64_t nonce; /* random, not 0, and from outside our memory */
} IdgenEvent;

/* What a keeper that exits leaves for the next one on the same generator. */
typedef struct IdgenHandover
{
	bool holding;
	IdgenLease lease;
	int64_t term_ms;
	IdgenLeaseReport report;
} IdgenHandover;

extern IdgenHandover idgen_lease_hand_over(const IdgenLeaseState *state);
extern void idgen_lease_take_over(IdgenLeaseState *state,
								  const IdgenHandover *handover);
extern int64_t idgen_lease_reach_ms(const IdgenLeaseState *state,
									IdgenTimes now);
extern int64_t idgen_lease_follow(IdgenLeaseState *state, int64_t reach_ms,
								  IdgenTimes now);
extern void idgen_lease_init(IdgenLeaseState *state, IdgenGenerator *generator,
							 uint64_t seed, IdgenTimes now);
extern void idgen_lease_step(IdgenLeaseState *state, const IdgenEvent *event,
							 IdgenTimes now, IdgenWork *work);

#endif /* IDGEN_LEASE_H */
