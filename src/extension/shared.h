/*
 * shared.h
 *		What the backends and the background worker share.
 */
#ifndef IDGEN_SHARED_H
#define IDGEN_SHARED_H

#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "core/lease.h"

/* Each has one writer and a cache line to itself, so counting is free. */
typedef struct IdgenCounter
{
	alignas(IDGEN_CACHE_LINE) _Atomic int64_t value;
} IdgenCounter;

/*
 * A crash restart makes all this anew, with the generator closed.  No grant
 * outlives it, so none can be resumed from a state that we cannot trust.
 */
typedef struct IdgenShared
{
	IdgenGenerator generator;

	Latch *_Atomic worker_latch; /* NULL while there is no worker */
	ConditionVariable worker_news;
	_Atomic int64_t accept_clock_by; /* a request's monotonic deadline, or 0 */
	_Atomic bool worker_connecting;
	_Atomic int64_t lease_refusals;

	LWLock *lock; /* protects the two fields below */
	IdgenLeaseReport report;
	bool embedded_grant;

	IdgenCounter ids_issued[FLEXIBLE_ARRAY_MEMBER]; /* by backend */
} IdgenShared;

/* NULL unless the library was preloaded */
extern IdgenShared *idgen_shared;

extern void idgen_request_shared(void);
extern void idgen_require_preload(void);
extern void idgen_wake_worker(void);
extern bool idgen_read_report(IdgenLeaseReport *report);
extern void idgen_publish_report(const IdgenLeaseReport *report, bool embedded);

#endif /* IDGEN_SHARED_H */
