/*
 * shared_memory.c
 *		What the backends and the background worker share.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "extension/polling/in_flight.h"
#include "extension/settings.h"
#include "extension/shared_memory.h"

static_assert(PG_CACHE_LINE_SIZE % alignof(IdgenShared) == 0,
			  "shared memory is allocated with enough alignment");

IdgenShared *idgen_shared = NULL;

static shmem_request_hook_type previous_request_hook = NULL;
static shmem_startup_hook_type previous_startup_hook = NULL;

static Size
shared_size(void)
{
	return add_size(offsetof(IdgenShared, backends),
					mul_size(MaxBackends, sizeof(IdgenBackend)));
}

static void
request_shared(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();

	RequestAddinShmemSpace(shared_size());
	RequestNamedLWLockTranche("idgen", 1);
}

static void
initialize_shared(void)
{
	memset(idgen_shared, 0, shared_size());
	idgen_generator_init(&idgen_shared->generator, idgen_sequence_bits);
	ConditionVariableInit(&idgen_shared->keeper_news);
	idgen_shared->lock = &GetNamedLWLockTranche("idgen")->lock;

	/* Recovery may bring prepared transactions back. */
	idgen_shared->prepared_claims = 1;
	for (int i = 0; i < MaxBackends; i++)
	{
		idgen_shared->backends[i].announced = IDGEN_NO_ID;
		idgen_shared->backends[i].lowest_id = IDGEN_NO_ID;
	}
}

static void
attach_shared(void)
{
	bool found;

	if (previous_startup_hook != NULL)
		previous_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	idgen_shared = ShmemInitStruct("idgen", shared_size(), &found);
	if (!found)
		initialize_shared();
	LWLockRelease(AddinShmemInitLock);
}

void
idgen_request_shared(void)
{
	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared;
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shared;
}

void
idgen_require_preload(void)
{
	if (idgen_shared == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("idgen must be loaded via \"shared_preload_libraries\""),
			errhint(
				"Add idgen to \"shared_preload_libraries\" and restart the server."));
}

/* Wake the background worker, or at worst a process that took its place. */
void
idgen_wake_keeper(void)
{
	PGPROC *keeper = atomic_load(&idgen_shared->keeper);

	if (keeper != NULL)
		SetLatch(&keeper->procLatch);
}

/* Copy the report, and return whether its registry is the embedded one. */
bool
idgen_read_report(IdgenLeaseReport *report)
{
	bool embedded;

	LWLockAcquire(idgen_shared->lock, LW_SHARED);
	*report = idgen_shared->report;
	embedded = idgen_shared->embedded_lease;
	LWLockRelease(idgen_shared->lock);
	return embedded;
}

char *
idgen_read_embedded_hint(void)
{
	char *hint = palloc(IDGEN_DETAIL_SIZE);

	LWLockAcquire(idgen_shared->lock, LW_SHARED);
	strlcpy(hint, idgen_shared->embedded_hint, IDGEN_DETAIL_SIZE);
	LWLockRelease(idgen_shared->lock);
	return hint;
}

void
idgen_publish_report(const IdgenLeaseReport *report, bool embedded,
					 const char *embedded_hint)
{
	LWLockAcquire(idgen_shared->lock, LW_EXCLUSIVE);
	if (report->claims != idgen_shared->report.claims)
		idgen_shared->embedded_lease = embedded;
	idgen_shared->report = *report;
	strlcpy(idgen_shared->embedded_hint, embedded_hint, IDGEN_DETAIL_SIZE);
	LWLockRelease(idgen_shared->lock);
	ConditionVariableBroadcast(&idgen_shared->keeper_news);
}
