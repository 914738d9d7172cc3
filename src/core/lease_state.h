/*
 * lease_state.h
 *		What the lease state machine remembers, and the work that it returns.
 */
#ifndef IDGEN_LEASE_STATE_H
#define IDGEN_LEASE_STATE_H

#include "core/registries.h"

#define IDGEN_ERROR_SIZE 1024

typedef struct IdgenWork
{
	int request_count;
	IdgenRequest requests[IDGEN_MAX_REGISTRIES];
	IdgenNotices notices;
	int64_t tick_at; /* on the monotonic clock; sooner does no harm */
	bool stopped;	 /* after STOP: nothing is left to hand back */
} IdgenWork;

/* For status displays and error messages; holds no secret. */
typedef struct IdgenLeaseReport
{
	char registry[IDGEN_NAME_SIZE]; /* the lease's, or empty */
	bool skew_known;
	int64_t skew_ms;
	int64_t claims;
	int64_t renewals;
	int64_t failures;
	int64_t common_cluster; /* the system identifier of all registries, or 0 */

	/* OK unless a registry is failing now; last_error then says how */
	IdgenOutcome cause;
	bool misconfigured; /* callers need not wait for a lease */
	char last_error[IDGEN_ERROR_SIZE];
	int64_t last_error_ms;
} IdgenLeaseReport;

typedef enum IdgenLeaseAlarm
{
	IDGEN_ALARM_NONE,
	IDGEN_ALARM_LOW,
	IDGEN_ALARM_LAPSED
} IdgenLeaseAlarm;

typedef struct IdgenLeaseState
{
	IdgenGenerator *generator;
	IdgenClockWatch clock_watch;
	IdgenRegistries registries;
	IdgenLeaseReport report;
	bool embedded;

	/* The lease that the generator is open on, if "holding". */
	bool holding;
	IdgenLease lease;	 /* worker_id outlives it, as the one to avoid */
	int registry;		 /* -1 once there is nobody to renew it with */
	int64_t term_ms;	 /* how far ahead the ceiling was last set */
	int64_t recorded_ms; /* the last ID's time, as last sent to the registry */
	IdgenLeaseAlarm alarm;

	uint64_t last_serial;
	int64_t accept_clock_until_at;
	bool stopping;
} IdgenLeaseState;

#endif /* IDGEN_LEASE_STATE_H */
