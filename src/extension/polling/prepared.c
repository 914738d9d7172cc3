/*
 * prepared.c
 *		The lowest ID of each prepared transaction.
 *
 * The ID is the key of a lock that conflicts with nothing.  PostgreSQL keeps a
 * prepared transaction's locks across a restart and a promotion, and releases
 * them once its commit is visible, which is just what a claim needs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"

#include "extension/polling/in_flight.h"
#include "extension/polling/prepared.h"
#include "extension/shared_memory.h"

/*
 * Our objsubid in pg_locks, where sql/extension/polling.sql looks for it.  SQL
 * can take advisory locks only with 1 or 2.
 */
#define CLAIM_LOCK_CLASS 7534

void
idgen_claim_for_prepared(int64 id)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (id >> 32), (uint32) id,
						 CLAIM_LOCK_CLASS);
	LockAcquire(&tag, ShareLock, false, false);
	atomic_fetch_add(&idgen_shared->prepared_claims, 1);
}

/*
 * Copying the lock table is slow, so it is left alone from when it had no claim
 * until the next is made.  A standby must not call this: it gets the locks only
 * as it is promoted.
 */
int64
idgen_lowest_prepared_id(void)
{
	int64 claims = atomic_load(&idgen_shared->prepared_claims);
	int64 lowest_id = IDGEN_NO_ID;
	bool found = false;
	LockData *table;

	if (claims == atomic_load(&idgen_shared->prepared_claims_ended))
		return IDGEN_NO_ID;

	table = GetLockStatusData();
	for (int i = 0; i < table->nelements; i++)
	{
		const LOCKTAG *tag = &table->locks[i].locktag;

		if (tag->locktag_type != LOCKTAG_ADVISORY ||
			tag->locktag_field4 != CLAIM_LOCK_CLASS)
			continue;
		found = true;
		if (tag->locktag_field1 == MyDatabaseId)
			lowest_id = idgen_min(lowest_id, (int64) tag->locktag_field2 << 32 |
												 tag->locktag_field3);
	}
	if (!found)
		atomic_store(&idgen_shared->prepared_claims_ended, claims);
	return lowest_id;
}
