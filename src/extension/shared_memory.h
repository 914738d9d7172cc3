/*
 * shared_memory.h
 *		What the backends and the background worker share.
 */
#ifndef IDGEN_SHARED_MEMORY_H
#define IDGEN_SHARED_MEMORY_H

#include "storage/condition_variable.h"
#include "storage/lwlock.h"
#include "storage/proc.h"

#include "core/lease.h"

/* Each backend has a cache line to itself, so writing to it is free. */
typedef struct IdgenBackend
{
	alignas(IDGEN_CACHE_LINE) _Atomic int64_t ids_issued;

	/* See in_flight.c. */
	_Atomic int64_t announced;
	_Atomic int64_t lowest_id;
} IdgenBackend;

/*
 * A crash restart makes all this anew, with the generator closed.  No lease
 * outlives it, so none can be resumed from a state that we cannot trust.
 */
typedef struct IdgenShared
{
	IdgenGenerator generator;

	PGPROC *_Atomic keeper;			 /* NULL while there is none */
	_Atomic int64_t keeper_awake_at; /* on the monotonic clock */
	ConditionVariable keeper_news;
	_Atomic int64_t accept_clock_by; /* a request's monotonic deadline, or 0 */
	_Atomic int64_t databases_set_back; /* see accepted_clock.c */
	_Atomic bool keeper_connecting;
	_Atomic int64_t lease_refusals;
	_Atomic bool follows_old_primary; /* or there was none */

	/* From one background worker to the next, so it needs no lock */
	IdgenHandover handover;
	bool handover_is_embedded;

	LWLock *lock; /* protects the three fields below */
	IdgenLeaseReport report;
	bool embedded_lease;
	char embedded_hint[IDGEN_DETAIL_SIZE]; /* of the last request's error */

	/* How many claims were prepared, and how many are known to be gone */
	_Atomic int64_t prepared_claims;
	_Atomic int64_t prepared_claims_ended;

	IdgenBackend backends[FLEXIBLE_ARRAY_MEMBER];
} IdgenShared;

/* NULL unless the library was preloaded */
extern IdgenShared *idgen_shared;

/* Auxiliary processes have none, since they run no transactions. */
static inline IdgenBackend *
idgen_backend(const PGPROC *process)
{
	return &idgen_shared->backends[process - ProcGlobal->allProcs];
}

static inline bool
idgen_generator_is_open(void)
{
	return atomic_load(&idgen_shared->generator.word) >= 0;
}

extern void idgen_request_shared(void);
extern void idgen_require_preload(void);
extern void idgen_wake_keeper(void);
extern bool idgen_read_report(IdgenLeaseReport *report);
extern char *idgen_read_embedded_hint(void);
extern void idgen_publish_report(const IdgenLeaseReport *report, bool embedded,
								 const char *embedded_hint);

#endif /* IDGEN_SHARED_MEMORY_H */
