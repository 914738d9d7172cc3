/*
 * decode.c
 *		The SQL functions that read and compose IDs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/timestamp.h"

#include "extension/id_time.h"
#include "extension/functions/refusal.h"
#include "extension/kind.h"
#include "extension/settings.h"

/* Return the value, or raise an error if it is out of range. */
static int
checked_field(const char *name, int32 value, int low, int high)
{
	if (value < low || value > high)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s %d is out of range", name, value),
				errdetail("It must be between %d and %d.", low, high));
	return value;
}

/*
 * Return how many sequence bits an ID has under the optional last argument, or
 * else under idgen.sequence_bits.
 */
static int
sequence_bits_argument(FunctionCallInfo fcinfo, IdgenKind kind, int position)
{
	int bits = idgen_sequence_bits;

	if (PG_NARGS() > position)
		bits = checked_field("sequence_bits", PG_GETARG_INT32(position),
							 IDGEN_MIN_SEQUENCE_BITS, IDGEN_MAX_SEQUENCE_BITS);
	return bits - idgen_kind_dropped_bits(kind);
}

static Datum
timestamp_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	PG_RETURN_TIMESTAMPTZ(
		idgen_ms_to_timestamp(idgen_kind_ms(kind, PG_GETARG_INT64(0))));
}
IDGEN_FUNCTION_OF_EACH_KIND(timestamp);

/*
 * Return the time of an ID that counts from another epoch.  A leakproof
 * function must not fail, so a time out of range becomes infinity.
 *
 * Other systems' IDs mostly have 64 bits.  So whatever the database's kind, a
 * value that is too large for a short ID is read as one of those.
 */
static Datum
timestamp_since_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	int64 id = PG_GETARG_INT64(0);
	int64 ms =
		id > IDGEN_SHORT_MAX_ID ? idgen_id_ms(id) : idgen_kind_ms(kind, id);
	int64 offset = ms * IDGEN_USECS_PER_MS;
	TimestampTz epoch = PG_GETARG_TIMESTAMPTZ(1);

	if (TIMESTAMP_NOT_FINITE(epoch))
		PG_RETURN_TIMESTAMPTZ(epoch);
	if (offset >= 0 && epoch >= END_TIMESTAMP - offset)
		PG_RETURN_TIMESTAMPTZ(DT_NOEND);
	if (offset < 0 && epoch < MIN_TIMESTAMP - offset)
		PG_RETURN_TIMESTAMPTZ(DT_NOBEGIN);
	PG_RETURN_TIMESTAMPTZ(epoch + offset);
}
IDGEN_FUNCTION_OF_EACH_KIND(timestamp_since);

static Datum
bound_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	PG_RETURN_INT64(idgen_kind_bound(
		kind, idgen_timestamp_ceil_ms(PG_GETARG_TIMESTAMPTZ(0))));
}
IDGEN_FUNCTION_OF_EACH_KIND(bound);

static Datum
parts_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	int64 id = PG_GETARG_INT64(0);
	int bits = sequence_bits_argument(fcinfo, kind, 1);
	int below_time = idgen_kind_below_time(kind, id);
	Datum values[] = {
		TimestampTzGetDatum(idgen_ms_to_timestamp(idgen_kind_ms(kind, id))),
		Int32GetDatum(idgen_id_datacenter(below_time)),
		Int32GetDatum(below_time >> bits),
		Int32GetDatum(idgen_id_sequence(id, bits)),
	};
	bool nulls[lengthof(values)] = {0};

	/* Working out the row type costs far more than decoding: do it once. */
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		TupleDesc row_type;

		if (get_call_result_type(fcinfo, NULL, &row_type) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "return type must be a row type");
		fcinfo->flinfo->fn_extra = BlessTupleDesc(row_type);
		MemoryContextSwitchTo(caller);
	}
	PG_RETURN_DATUM(HeapTupleGetDatum(
		heap_form_tuple(fcinfo->flinfo->fn_extra, values, nulls)));
}
IDGEN_FUNCTION_OF_EACH_KIND(parts);

static Datum
make_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	TimestampTz time = PG_GETARG_TIMESTAMPTZ(0);
	int64 ms = idgen_timestamp_floor_ms(time);
	int bits = sequence_bits_argument(fcinfo, kind, 3);
	int worker_id = checked_field("worker_id", PG_GETARG_INT32(1), 0,
								  idgen_kind_below_time(kind, -1) >> bits);
	int sequence = checked_field("sequence", PG_GETARG_INT32(2), 0,
								 idgen_max_sequence(bits));

	if (!idgen_ms_in_range(ms))
		ereport(ERROR, errcode(ERRCODE_IDGEN_TIME_OUT_OF_RANGE),
				errmsg("cannot make an ID: time is out of range"),
				idgen_errdetail_time_range(time),
				errhint("Give a time within that range."));
	PG_RETURN_INT64(idgen_kind_bound(kind, ms) | worker_id << bits | sequence);
}
IDGEN_FUNCTION_OF_EACH_KIND(make);
