/*
 * horizon.c
 *		The SQL routines that show the horizon, and who holds it back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/tuplestore.h"

#include "extension/functions/generate.h"
#include "extension/kind.h"
#include "extension/keeper/restart_order.h"
#include "extension/polling/horizon.h"
#include "extension/polling/in_flight.h"
#include "extension/shared_memory.h"
#include "system/clock.h"

PG_FUNCTION_INFO_V1(idgen_read_holders);

void
idgen_check_can_poll(void)
{
	idgen_require_preload();
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot poll on a standby"),
				errdetail("Only the primary knows which IDs can still commit."),
				errhint("Poll on the primary."));
	idgen_follow_old_primary();
	if (IsolationUsesXactSnapshot())
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
			errmsg("cannot poll at this isolation level"),
			errdetail(
				"The transaction's snapshot would hide the rows that have committed since it began."),
			errhint("Use READ COMMITTED."));
}

void
idgen_check_position(IdgenKind kind, int64 after)
{
	if (idgen_generator_is_open() &&
		after >= idgen_kind_first_id_from(kind, idgen_lowest_next_id()) &&
		idgen_kind_ms(kind, after) > idgen_wall_clock().ms)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot poll after %lld, which is ahead of the new IDs",
				   (long long) after),
			errdetail(
				"The position is from another server, or from before the clock was set back."),
			errhint(
				"After idgen_accept_clock(), go on from the position that its warning gave."));
}

/*
 * Return the last value of the millisecond before the horizon's.  No generator
 * makes that value, so a caller misses no row whether it compares with < or <=.
 *
 * To include the newest IDs, let their millisecond end, and then move the
 * generator on to the next.
 */
static Datum
horizon_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	IdgenWallTime now = idgen_wall_clock();
	TupleDesc row_type;
	Datum result;
	bool is_null = false;

	idgen_check_can_poll();
	if (get_call_result_type(fcinfo, NULL, &row_type) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	if (now.ms == idgen_generator_last_ms(&idgen_shared->generator))
		idgen_sleep_ns(IDGEN_NS_PER_MS - now.ns);
	idgen_skip_id();

	result = Int64GetDatum(
		idgen_kind_bound(kind, idgen_id_ms(idgen_read_horizon())) - 1);
	PG_RETURN_DATUM(HeapTupleGetDatum(
		heap_form_tuple(BlessTupleDesc(row_type), &result, &is_null)));
}
IDGEN_FUNCTION_OF_EACH_KIND(horizon);

/* An ID tells when its transaction ran, which pg_stat_activity hides too. */
static bool
may_see_id(const IdgenHolder *holder)
{
	return has_privs_of_role(GetUserId(), holder->role) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

Datum
idgen_read_holders(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *holders;
	ListCell *cell;

	idgen_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	holders = idgen_list_holders();
	foreach(cell, holders)
	{
		const IdgenHolder *holder = lfirst(cell);
		Datum values[] = {Int32GetDatum(holder->pid),
						  Int64GetDatum(holder->lowest_id)};
		bool nulls[] = {false, !may_see_id(holder)};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
