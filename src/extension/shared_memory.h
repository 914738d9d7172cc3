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

/* Each has one writer and a cache line to itself, so counting is free. */
typedef struct IdgenCounter
{
	alignas(IDGEN_CACHE_LINE) _Atomic int64_t value;
} IdgenCounter;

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
	_Atomic bool keeper_connecting;
	_Atomic int64_t lease_refusals;

	/* From one background worker to the next, so it needs no lock */
	IdgenHandover handover;
	bool handover_is_embedded;

	LWLock *lock; /* protects the three fields below */
	IdgenLeaseReport report;
	bool embedded_lease;
	char embedded_hint[IDGEN_DETAIL_SIZE]; /* of the last request's error */

	IdgenCounter ids_issued[FLEXIBLE_ARRAY_MEMBER]; /* by backend */
} IdgenShared;

/* NULL unless the library was preloaded */
extern IdgenShared *idgen_shared;

extern void idgen_request_shared(void);
extern void idgen_require_preload(void);
extern void idgen_wake_keeper(void);
extern bool idgen_read_report(IdgenLeaseReport *report);
extern char *idgen_read_embedded_hint(void);
extern void idgen_publish_report(const IdgenLeaseReport *report, bool embedded,
								 const char *embedded_hint);

#endif /* IDGEN_SHARED_MEMORY_H */
