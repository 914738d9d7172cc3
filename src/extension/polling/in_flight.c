/*
 * in_flight.c
 *		The lowest ID of each open transaction, and the horizon that follows.
 *
 * The horizon is the lowest ID that can still commit in this database.  A
 * transaction's claim on its lowest ID passes through up to three places, and
 * enters each before it leaves the last:
 *
 *	1. its process's "announced", a lower bound, from just before the draw;
 *	2. its leader's "lowest_id", until the commit is visible;
 *	3. a lock, if it is prepared; see prepared.c.
 *
 * A reader looks at the generator, and then at those places in that order.  So
 * for each ID that was drawn before it began, it finds the claim or else the
 * transaction has ended.  Nobody waits for anybody.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/resowner.h"

#include "extension/polling/in_flight.h"
#include "extension/polling/prepared.h"
#include "extension/shared_memory.h"

/* In "announced": the process is reading the generator for its bound. */
#define ANNOUNCING (-1)

int64 idgen_my_lowest_id = IDGEN_NO_ID;

/* Return a bound below which no more IDs will be made. */
int64
idgen_lowest_next_id(void)
{
	int64 word = atomic_load(&idgen_shared->generator.word) & PG_INT64_MAX;

	return word + (word < PG_INT64_MAX);
}

/*
 * Hold the horizon back for the draw that follows.  Return the lowest ID that
 * this covers; a lower one must not be used.
 *
 * A bound that was read before a reader passed, and published after, would make
 * the horizon fall.  So a reader that meets ANNOUNCING makes us start again.
 * For the same reason we publish nothing while the generator is closed, when it
 * may not know the IDs from before a restart.
 */
int64
idgen_announce_draw(void)
{
	_Atomic int64_t *announced = &idgen_backend(MyProc)->announced;
	int64_t expected;
	int64 bound;

	do
	{
		atomic_store(announced, expected = ANNOUNCING);
		bound =
			idgen_generator_is_open() ? idgen_lowest_next_id() : IDGEN_NO_ID;
	} while (!atomic_compare_exchange_strong(announced, &expected, bound));
	return bound;
}

/*
 * Replace the announcement with a claim on this ID, which may be IDGEN_NO_ID.
 * A parallel worker claims for its leader, whose transaction outlasts it.
 */
void
idgen_finish_draw(int64 id)
{
	PGPROC *leader =
		MyProc->lockGroupLeader != NULL ? MyProc->lockGroupLeader : MyProc;
	_Atomic int64_t *lowest_id = &idgen_backend(leader)->lowest_id;
	int64_t old = atomic_load(lowest_id);

	while (id < old && !atomic_compare_exchange_weak(lowest_id, &old, id))
		continue;
	idgen_my_lowest_id = Min(idgen_my_lowest_id, id);
	atomic_store_explicit(&idgen_backend(MyProc)->announced, IDGEN_NO_ID,
						  memory_order_release);
}

/* Hand the claim on before the transaction's locks leave this process. */
static void
on_transaction_event(XactEvent event, void *argument)
{
	int64 id;

	if (event == XACT_EVENT_PRE_PREPARE &&
		(id = atomic_load(&idgen_backend(MyProc)->lowest_id)) != IDGEN_NO_ID)
		idgen_claim_for_prepared(id);
}

/*
 * Drop the claim with the transaction's locks.  Its parallel workers have then
 * stopped, and its commit is visible.  Unlike at XACT_EVENT_COMMIT, readers can
 * also learn of a partition that it attached.  Listeners are notified later.
 *
 * A rollback to a savepoint keeps the claim, since the client still has the ID.
 */
static void
on_resource_release(ResourceReleasePhase phase, bool is_commit,
					bool is_top_level, void *argument)
{
	if (phase != RESOURCE_RELEASE_LOCKS ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;

	idgen_my_lowest_id = IDGEN_NO_ID;
	atomic_store_explicit(&idgen_backend(MyProc)->lowest_id, IDGEN_NO_ID,
						  memory_order_release);
}

/* Every backend needs this: its parallel workers may draw when it does not. */
void
idgen_track_transactions(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterResourceReleaseCallback(on_resource_release, NULL);
}

/* Add a process's claim to the list, if it has one in our database. */
static List *
add_claim(List *holders, const PGPROC *process, _Atomic int64_t *claim)
{
	int64_t id = atomic_load(claim);

	while (id != IDGEN_NO_ID)
	{
		IdgenHolder holder = {
			.pid = process->pid, .role = process->roleId, .lowest_id = id};
		bool is_ours = process->databaseId == MyDatabaseId;

		/* If the claim has changed, what we read may be another session's. */
		pg_read_barrier();
		if (id == ANNOUNCING)
		{
			if (atomic_compare_exchange_strong(claim, &id, IDGEN_NO_ID))
				break;
		}
		else if ((id = atomic_load(claim)) == holder.lowest_id)
			return is_ours ? lappend(holders, memcpy(palloc(sizeof(holder)),
													 &holder, sizeof(holder)))
						   : holders;
	}
	return holders;
}

/* Add the claims of the transactions that have drawn, or of those about to. */
static List *
add_claims(List *holders, bool announced)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		IdgenBackend *backend = &idgen_shared->backends[i];
		_Atomic int64_t *claim =
			announced ? &backend->announced : &backend->lowest_id;

		if (atomic_load(claim) != IDGEN_NO_ID)
			holders = add_claim(holders, &ProcGlobal->allProcs[i], claim);
	}
	return holders;
}

/* List the IdgenHolders of this database that are not prepared. */
List *
idgen_list_holders(void)
{
	return add_claims(NIL, false);
}

/* Return the horizon, which holds only for a snapshot taken afterwards. */
int64
idgen_read_horizon(void)
{
	int64 horizon = idgen_lowest_next_id();
	List *holders = add_claims(add_claims(NIL, true), false);
	ListCell *cell;

	foreach(cell, holders)
		horizon = Min(horizon, ((IdgenHolder *) lfirst(cell))->lowest_id);
	list_free_deep(holders);
	horizon = idgen_min(horizon, idgen_lowest_prepared_id());

	/* Else a cached plan whose locks we hold would miss new partitions. */
	AcceptInvalidationMessages();
	return horizon;
}
