/*
 * bound.c
 *		The SQL functions that a rewritten condition calls.
 *
 * A comparison can hold for every bigint or for none, and no one operator with
 * a bigint limit can say both.  So limits are inclusive, which covers "every",
 * and null stands for "none".  Indexes and partition pruning both understand a
 * null limit, and read nothing.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "common/int.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "extension/compat.h"
#include "extension/id_time.h"
#include "extension/planner/bound.h"

PG_FUNCTION_INFO_V1(idgen_instant_of_timestamp);
PG_FUNCTION_INFO_V1(idgen_instant_of_date);

static Datum
lowest_id_from(FunctionCallInfo fcinfo, IdgenKind kind, int64 ms)
{
	if (ms > idgen_kind_ms(kind, PG_INT64_MAX))
		PG_RETURN_NULL();
	PG_RETURN_INT64(idgen_kind_bound(kind, ms));
}

static Datum
highest_id_through(FunctionCallInfo fcinfo, IdgenKind kind, int64 ms)
{
	if (ms < idgen_kind_ms(kind, PG_INT64_MIN))
		PG_RETURN_NULL();
	if (ms >= idgen_kind_ms(kind, PG_INT64_MAX))
		PG_RETURN_INT64(PG_INT64_MAX);
	PG_RETURN_INT64(idgen_kind_bound(kind, ms + 1) - 1);
}

/* The inclusive limit on IDs whose time compares so with the given one. */
static Datum
id_limit(FunctionCallInfo fcinfo, IdgenKind kind, int strategy,
		 TimestampTz time)
{
	switch (strategy)
	{
		case BTGreaterEqualStrategyNumber:
			return lowest_id_from(fcinfo, kind, idgen_timestamp_ceil_ms(time));
		case BTGreaterStrategyNumber:
			return lowest_id_from(fcinfo, kind,
								  idgen_timestamp_floor_ms(time) + 1);
		case BTLessEqualStrategyNumber:
			return highest_id_through(fcinfo, kind,
									  idgen_timestamp_floor_ms(time));
		default:
			return highest_id_through(fcinfo, kind,
									  idgen_timestamp_ceil_ms(time) - 1);
	}
}

static Datum
bound_ge_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	return id_limit(fcinfo, kind, BTGreaterEqualStrategyNumber,
					PG_GETARG_TIMESTAMPTZ(0));
}
IDGEN_FUNCTION_OF_EACH_KIND(bound_ge);

static Datum
bound_gt_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	return id_limit(fcinfo, kind, BTGreaterStrategyNumber,
					PG_GETARG_TIMESTAMPTZ(0));
}
IDGEN_FUNCTION_OF_EACH_KIND(bound_gt);

static Datum
bound_le_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	return id_limit(fcinfo, kind, BTLessEqualStrategyNumber,
					PG_GETARG_TIMESTAMPTZ(0));
}
IDGEN_FUNCTION_OF_EACH_KIND(bound_le);

static Datum
bound_lt_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	return id_limit(fcinfo, kind, BTLessStrategyNumber,
					PG_GETARG_TIMESTAMPTZ(0));
}
IDGEN_FUNCTION_OF_EACH_KIND(bound_lt);

/*
 * idgen_row_bound(strategy, time, id) limits the IDs whose (time, ID) compares
 * so with the given pair.  The pair need not be that of any row, and with a
 * null ID a row can still match by its time.
 */
static Datum
row_bound_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	int strategy = PG_GETARG_INT32(0);
	TimestampTz time = PG_GETARG_TIMESTAMPTZ(1);
	int64 id = PG_GETARG_INT64(2);
	TimestampTz id_time = idgen_ms_to_timestamp(idgen_kind_ms(kind, id));
	bool is_lower = strategy > BTEqualStrategyNumber;
	int strict = is_lower ? BTGreaterStrategyNumber : BTLessStrategyNumber;
	int inclusive =
		is_lower ? BTGreaterEqualStrategyNumber : BTLessEqualStrategyNumber;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	if (PG_ARGISNULL(2))
		return id_limit(fcinfo, kind, strict, time);

	/* Either all the IDs of that time match, or none does. */
	if (id_time != time)
		return id_limit(fcinfo, kind,
						is_lower == (id_time < time) ? inclusive : strict,
						time);

	if (strategy == strict && pg_add_s64_overflow(id, is_lower ? 1 : -1, &id))
		PG_RETURN_NULL();
	PG_RETURN_INT64(id);
}
IDGEN_FUNCTION_OF_EACH_KIND(row_bound);

/*
 * These two convert just as the comparison operators do.  A cast would fail on
 * the extreme values that those accept; here they yield an infinity.
 */
Datum
idgen_instant_of_timestamp(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMPTZ(
		idgen_to_timestamptz(timestamp, PG_GETARG_TIMESTAMP(0)));
}

Datum
idgen_instant_of_date(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMPTZ(idgen_to_timestamptz(date, PG_GETARG_DATEADT(0)));
}
