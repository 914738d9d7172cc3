/*
 * lease.h
 *		The state machine that keeps a generator supplied with a grant.
 *
 * It does no I/O and reads no clock.  Its driver hands it each event with the
 * time, then sends the calls and logs the notices that come back.  Every call
 * must be answered, if only with IDGEN_OUTCOME_FAILED; late and repeated
 * replies are ignored.
 */
#ifndef IDGEN_LEASE_H
#define IDGEN_LEASE_H

#include "core/roster.h"

/* A request to accept the clock is dropped if it cannot be met in this time. */
#define IDGEN_ACCEPT_WINDOW_MS 5000

#define IDGEN_ERROR_SIZE 1024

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
	IDGEN_EVENT_REGISTRIES, /* the driver has dropped all calls in flight */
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

typedef struct IdgenWork
{
	int call_count;
	IdgenCall calls[IDGEN_MAX_REGISTRIES];
	IdgenNotices notices;
	int64_t tick_at; /* on the monotonic clock; sooner does no harm */
	bool stopped;	 /* after STOP: nothing is left to hand back */
} IdgenWork;

/* For status displays and error messages; holds no secret. */
typedef struct IdgenLeaseReport
{
	char registry[IDGEN_NAME_SIZE]; /* the grant's, or empty */
	bool skew_known;
	int64_t skew_ms;
	int64_t claims;
	int64_t renewals;
	int64_t failures;
	int64_t common_cluster; /* the system identifier of all registries, or 0 */

	/* OK unless a registry is in trouble now, which last_error then tells */
	IdgenOutcome cause;
	bool hopeless; /* callers need not wait for a lease */
	char last_error[IDGEN_ERROR_SIZE];
	int64_t last_error_ms;
} IdgenLeaseReport;

typedef enum IdgenGrantAlarm
{
	IDGEN_ALARM_NONE,
	IDGEN_ALARM_LOW,
	IDGEN_ALARM_LAPSED
} IdgenGrantAlarm;

typedef struct IdgenLease
{
	IdgenGenerator *generator;
	IdgenClockWatch clock_watch;
	IdgenRoster roster;
	IdgenLeaseReport report;
	bool embedded;

	/* The grant that the generator is open on, if "holding". */
	bool holding;
	IdgenGrant grant;	 /* worker_id outlives it, as the one to avoid */
	int registry;		 /* -1 once there is nobody to renew it with */
	int64_t reach_ms;	 /* how far ahead the ceiling was last set */
	int64_t recorded_ms; /* the last ID's time, as last sent to the registry */
	IdgenGrantAlarm alarm;

	uint64_t last_serial;
	int64_t accept_clock_until_at;
	bool stopping;
} IdgenLease;

/* What a driver that exits leaves for the next one on the same generator. */
typedef struct IdgenHandover
{
	bool holding;
	IdgenGrant grant;
	int64_t reach_ms;
	IdgenLeaseReport report;
} IdgenHandover;

extern IdgenHandover idgen_lease_hand_over(const IdgenLease *lease);
extern void idgen_lease_take_over(IdgenLease *lease,
								  const IdgenHandover *handover);
extern void idgen_lease_init(IdgenLease *lease, IdgenGenerator *generator,
							 uint64_t seed, IdgenMoment now);
extern void idgen_lease_step(IdgenLease *lease, const IdgenEvent *event,
							 IdgenMoment now, IdgenWork *work);

#endif /* IDGEN_LEASE_H */
