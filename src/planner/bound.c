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

#include "utils/date.h"
#include "utils/timestamp.h"

#include "extension/compat.h"
#include "extension/id_time.h"
#include "planner/bound.h"

PG_FUNCTION_INFO_V1(idgen_bound_ge);
PG_FUNCTION_INFO_V1(idgen_bound_gt);
PG_FUNCTION_INFO_V1(idgen_bound_le);
PG_FUNCTION_INFO_V1(idgen_bound_lt);
PG_FUNCTION_INFO_V1(idgen_instant_of_timestamp);
PG_FUNCTION_INFO_V1(idgen_instant_of_date);

static Datum
lowest_id_from(FunctionCallInfo fcinfo, int64 ms)
{
	if (ms > idgen_id_ms(PG_INT64_MAX))
		PG_RETURN_NULL();
	PG_RETURN_INT64(idgen_id_bound(ms));
}

static Datum
highest_id_through(FunctionCallInfo fcinfo, int64 ms)
{
	if (ms < idgen_id_ms(PG_INT64_MIN))
		PG_RETURN_NULL();
	if (ms >= idgen_id_ms(PG_INT64_MAX))
		PG_RETURN_INT64(PG_INT64_MAX);
	PG_RETURN_INT64(idgen_id_bound(ms + 1) - 1);
}

Datum
idgen_bound_ge(PG_FUNCTION_ARGS)
{
	return lowest_id_from(fcinfo,
						  idgen_timestamp_ceil_ms(PG_GETARG_TIMESTAMPTZ(0)));
}

Datum
idgen_bound_gt(PG_FUNCTION_ARGS)
{
	return lowest_id_from(
		fcinfo, idgen_timestamp_floor_ms(PG_GETARG_TIMESTAMPTZ(0)) + 1);
}

Datum
idgen_bound_le(PG_FUNCTION_ARGS)
{
	return highest_id_through(
		fcinfo, idgen_timestamp_floor_ms(PG_GETARG_TIMESTAMPTZ(0)));
}

Datum
idgen_bound_lt(PG_FUNCTION_ARGS)
{
	return highest_id_through(
		fcinfo, idgen_timestamp_ceil_ms(PG_GETARG_TIMESTAMPTZ(0)) - 1);
}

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
