/*
 * poll.c
 *		idgen_poll(), which returns a table's next rows below the horizon.
 *
 * sql/portable/polling.sql does the same, and sql/common/polling.sql decides
 * for both which tables can be polled.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "extension/kind.h"
#include "extension/polling/horizon.h"
#include "extension/polling/in_flight.h"
#include "extension/polling/key_column.h"

typedef struct Poll
{
	Oid row_type;
	const char *requested_key;
	const char *table; /* quoted, as is the key */
	const char *key;
	int64 after;
	int64 below;
	int64 max_rows;
} Poll;

/*
 * Lock what the poll reads, and start a query for these columns of its rows.  A
 * read-only query keeps the caller's snapshot, and any other takes a new one.
 */
static Portal
open_query(const Poll *poll, const char *columns, bool read_only)
{
	int64 values[] = {poll->after, poll->below, poll->max_rows};
	char *query = psprintf(
		"SELECT %s FROM %s WHERE %s OPERATOR(pg_catalog.>) $1 AND %s OPERATOR(pg_catalog.<) $2 "
		"ORDER BY %s FETCH FIRST ($3) ROWS WITH TIES",
		columns, poll->table, poll->key, poll->key, poll->key);
	SPIParseOpenOptions options = {.params = makeParamList(lengthof(values)),
								   .cursorOptions = CURSOR_OPT_NO_SCROLL,
								   .read_only = read_only};

	for (size_t i = 0; i < lengthof(values); i++)
		options.params->params[i] =
			(ParamExternData){.value = Int64GetDatum(values[i]),
							  .pflags = PARAM_FLAG_CONST,
							  .ptype = INT8OID};
	return SPI_cursor_parse_open(NULL, query, &options);
}

static SPITupleTable *
read_ids(const Poll *poll, bool read_only)
{
	Portal query = open_query(poll, poll->key, read_only);

	SPI_cursor_fetch(query, true, FETCH_ALL);
	SPI_cursor_close(query);
	return SPI_tuptable;
}

static int64
id_at(const SPITupleTable *ids, uint64 row)
{
	bool is_null;

	if (row >= ids->numvals)
		return IDGEN_NO_ID;
	return DatumGetInt64(
		SPI_getbinval(ids->vals[row], ids->tupdesc, 1, &is_null));
}

/*
 * May a transaction have ended since the calling statement took its snapshot?
 *
 * Equal counts of running transactions do not rule that out: a snapshot lists
 * one twice while it is being prepared.
 */
static bool
snapshot_is_stale(void)
{
	Snapshot old = GetActiveSnapshot();
	Snapshot new = GetTransactionSnapshot();

	if (old->xmax != new->xmax || old->xcnt != new->xcnt)
		return true;
	for (uint32 i = 0; i < old->xcnt; i++)
		if (old->xip[i] != new->xip[i])
			return true;
	return false;
}

/* Return the poll's first ID that the caller cannot see, or else its bound. */
static int64
first_unseen(const Poll *poll)
{
	SPITupleTable *seen = read_ids(poll, true);
	SPITupleTable *committed = read_ids(poll, false);
	uint64 match = 0;

	for (uint64 row = 0; row < committed->numvals; row++)
	{
		int64 id = id_at(committed, row);

		while (id_at(seen, match) < id)
			match++;
		if (id_at(seen, match) != id)
			return id;
	}
	return poll->below;
}

/*
 * Start the query for the rows to return.
 *
 * The horizon holds only for a new snapshot.  But the caller may join our rows
 * to others under its old one, and would drop a row whose partner it cannot
 * see.  So we keep the old one, and end before the first row that it lacks.
 *
 * The locks come first.  Whoever we wait for may rewrite a partition, which
 * then looks empty to the old snapshot, or attach one that the first plan
 * lacks.  It may also retire one, and then the rows end at the gap, whose
 * highest ID is returned in *gap.
 */
static Portal
open_rows(Poll poll, int64 *gap)
{
	Portal rows = open_query(&poll, "*", true);
	int64 retired = idgen_find_retired_id(poll.row_type, poll.requested_key);

	if (poll.after > 0 && poll.after < retired && retired < poll.below)
		*gap = poll.below = retired;
	else if (!snapshot_is_stale())
		return rows;

	SPI_cursor_close(rows);
	poll.below = first_unseen(&poll);
	return open_query(&poll, "*", true);
}

static void
refuse_overtaken(const Poll *poll, int64 retired)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot poll after %lld, which retention has overtaken",
				   (long long) poll->after),
			errdetail("Rows that follow this position have been removed."),
			errhint("To go on without them, resume at position %lld.",
					(long long) retired));
}

static Poll
read_arguments(FunctionCallInfo fcinfo, IdgenKind kind)
{
	Oid row_type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Poll poll = {.row_type = row_type,
				 .requested_key =
					 PG_ARGISNULL(3) ? "" : NameStr(*PG_GETARG_NAME(3)),
				 .after = PG_GETARG_INT64(1),
				 .max_rows = PG_ARGISNULL(2) ? 0 : PG_GETARG_INT32(2)};
	Oid table = get_typ_typrelid(row_type);

	if (poll.max_rows < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_rows must be at least 1"));
	if (PG_ARGISNULL(1))
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("the position must not be null"),
			errhint(
				"Start at -9223372036854775808, and keep the old position after a poll that returns no row."));
	poll.key =
		quote_identifier(idgen_find_key_column(row_type, poll.requested_key));
	poll.table = quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(table)), get_rel_name(table));
	idgen_check_position(kind, poll.after);
	return poll;
}

/* Return a destination that stores a query's rows as the function's result. */
static DestReceiver *
open_result(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);

	InitMaterializedSRF(fcinfo, 0);
	SetTuplestoreDestReceiverParams(
		receiver, result->setResult, result->econtext->ecxt_per_query_memory,
		false, result->setDesc,
		gettext_noop("the table's columns changed during the poll"));
	return receiver;
}

static Datum
poll_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	Poll poll;
	Portal rows;
	int64 gap = 0;
	uint64 count;

	idgen_check_can_poll();
	SPI_connect();
	poll = read_arguments(fcinfo, kind);

	poll.below = idgen_kind_first_id_from(kind, idgen_read_horizon());
	rows = open_rows(poll, &gap);
	count = PortalRunFetch(rows, FETCH_FORWARD, FETCH_ALL, open_result(fcinfo));
	SPI_cursor_close(rows);
	if (count == 0 && gap != 0)
		refuse_overtaken(&poll, gap);

	SPI_finish();
	return (Datum) 0;
}
IDGEN_FUNCTION_OF_EACH_KIND(poll);
