/*
 * monotone.c
 *		Turns a limit on a function of a time into a limit on the time.
 *
 * If f rises with the time, then f(time) >= limit holds from some time onwards.
 * We find that time by a search that calls f itself, so we need no inverse of
 * each function, and cannot disagree with PostgreSQL about its calendar.
 *
 * Some of the functions go backwards for a moment, where a zone's clocks change
 * or a month is short.  A result near such a place is moved outwards until it
 * lets every matching time through.  So a result is never too tight but may be
 * too wide, and the condition must be checked as well.
 *
 * Dates, timestamps and intervals are all handled here as microseconds.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rangetypes.h"
#include "utils/timestamp.h"

#include "extension/planner/monotone.h"

PG_FUNCTION_INFO_V1(idgen_invert);

#define MAX_ARGUMENTS 3

/*
 * We search only for limits within about 1,000 years of the year 2000, with
 * intervals no longer than that, so that no call can overflow.
 */
#define HORIZON_DAYS 365000
#define HORIZON (HORIZON_DAYS * USECS_PER_DAY)

/* No zone moves its clocks by this much at once, or twice within it. */
#define MAX_CLOCK_CHANGE (26 * USECS_PER_HOUR)

/* Four days can fall on one, and clocks can change before and after. */
#define MONTH_END_MARGIN (6 * USECS_PER_DAY)

const IdgenMonotone idgen_identity = {InvalidOid, 0, IDGEN_REGULAR, false};

static const IdgenMonotone functions[] = {
	/* casts */
	{F_DATE_TIMESTAMP, 0, IDGEN_REGULAR, false},
	{F_DATE_TIMESTAMPTZ, 0, IDGEN_SESSION_ZONE, false},
	{F_TIMESTAMP_TIMESTAMPTZ, 0, IDGEN_OWN_ZONE, false},
	{F_TIMESTAMPTZ_TIMESTAMP, 0, IDGEN_OWN_ZONE, false},

	/* AT TIME ZONE */
	{F_TIMEZONE_INTERVAL_TIMESTAMP, 1, IDGEN_REGULAR, false},
	{F_TIMEZONE_INTERVAL_TIMESTAMPTZ, 1, IDGEN_REGULAR, false},
	{F_TIMEZONE_TEXT_TIMESTAMP, 1, IDGEN_OWN_ZONE, false},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, 1, IDGEN_OWN_ZONE, false},

	/* date_trunc and date_bin */
	{F_DATE_TRUNC_TEXT_TIMESTAMP, 1, IDGEN_REGULAR, false},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, 1, IDGEN_SESSION_ZONE, false},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, 1, IDGEN_NAMED_ZONE, false},
	{F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, 1, IDGEN_REGULAR, false},
	{F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, 1, IDGEN_REGULAR, false},

	/* plus or minus an interval */
	{F_TIMESTAMP_PL_INTERVAL, 0, IDGEN_CALENDAR, false},
	{F_TIMESTAMP_MI_INTERVAL, 0, IDGEN_CALENDAR, false},
	{F_TIMESTAMPTZ_PL_INTERVAL, 0, IDGEN_CALENDAR, false},
	{F_TIMESTAMPTZ_MI_INTERVAL, 0, IDGEN_CALENDAR, false},

	/* the difference from another time */
	{F_TIMESTAMP_MI, 0, IDGEN_REGULAR, false},
	{F_TIMESTAMP_MI, 1, IDGEN_REGULAR, true},
	{F_TIMESTAMPTZ_MI, 0, IDGEN_REGULAR, false},
	{F_TIMESTAMPTZ_MI, 1, IDGEN_REGULAR, true},
};

/* One of the functions, with every argument but the time filled in. */
typedef struct Call
{
	const IdgenMonotone *monotone;
	FmgrInfo function;
	int count;
	Datum arguments[MAX_ARGUMENTS];
	Oid *types;
	Oid result_type;
} Call;

const IdgenMonotone *
idgen_find_monotone(Oid function, int time_position)
{
	for (size_t i = 0; i < lengthof(functions); i++)
	{
		if (functions[i].function == function &&
			functions[i].time_position == time_position)
			return &functions[i];
	}
	return NULL;
}

static void
prepare_call(Call *call, const IdgenMonotone *monotone)
{
	call->monotone = monotone;
	call->result_type =
		get_func_signature(monotone->function, &call->types, &call->count);
	fmgr_info(monotone->function, &call->function);
}

static int64
clamp(int64 value, int64 maximum)
{
	return Max(-maximum, Min(value, maximum));
}

/* A value beyond the horizon may be changed, but stays beyond it. */
static int64
to_microseconds(Datum value, Oid type)
{
	const int64 far_days = 2 * HORIZON_DAYS;
	Interval *interval;

	switch (type)
	{
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return clamp(DatumGetTimestamp(value), 8 * HORIZON);
		case DATEOID:
			return clamp(DatumGetDateADT(value), far_days) * USECS_PER_DAY;
		case INTERVALOID:
			interval = DatumGetIntervalP(value);
			return clamp((int64) interval->month * DAYS_PER_MONTH +
							 interval->day + interval->time / USECS_PER_DAY,
						 far_days) *
					   USECS_PER_DAY +
				   interval->time % USECS_PER_DAY;
		default:
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg(
					"the limit must be a date, a timestamp, an interval or a range of time"));
	}
	pg_unreachable();
}

static int64
evaluate(Call *call, Timestamp time)
{
	LOCAL_FCINFO(fcinfo, MAX_ARGUMENTS);

	InitFunctionCallInfoData(*fcinfo, &call->function, call->count, InvalidOid,
							 NULL, NULL);
	call->arguments[call->monotone->time_position] = TimestampGetDatum(time);
	for (int i = 0; i < call->count; i++)
		fcinfo->args[i] = (NullableDatum){call->arguments[i], false};
	return to_microseconds(FunctionCallInvoke(fcinfo), call->result_type);
}

/*
 * Finds a time at which the function reaches the limit, being short of it a
 * microsecond before.  The first guess is right if it only shifts the time.
 */
static Timestamp
find_crossing(Call *call, int64 limit)
{
	Timestamp reached = limit - (evaluate(call, limit) - limit);
	Timestamp short_of = reached - 1;

	for (int64 stride = 1; evaluate(call, short_of) >= limit; stride *= 4)
	{
		reached = short_of;
		short_of -= stride;
	}
	for (int64 stride = 1; evaluate(call, reached) < limit; stride *= 4)
	{
		short_of = reached;
		reached += stride;
	}
	while (reached - short_of > 1)
	{
		Timestamp middle = short_of + (reached - short_of) / 2;

		if (evaluate(call, middle) >= limit)
			reached = middle;
		else
			short_of = middle;
	}
	return reached;
}

/* Sums the changes of a zone's clocks within a radius of some times. */
static int64
clock_changes(Call *conversion, const Timestamp *times, int count, int64 radius)
{
	int64 sum = 0;

	for (int i = 0; i < count; i++)
	{
		int64 before = evaluate(conversion, times[i] - radius);
		int64 at = evaluate(conversion, times[i]);
		int64 after = evaluate(conversion, times[i] + radius);

		sum += llabs(at - before - radius) + llabs(after - at - radius);
	}
	return sum;
}

/*
 * The margin for a function that consults a zone at the given times.  A change
 * of the clocks disturbs it for as long as the change, or for up to an hour if
 * it truncates to hours and the change is a fraction of one.
 */
static int64
zone_margin(Call *conversion, const Timestamp *times, int count)
{
	int64 changes = clock_changes(conversion, times, count, MAX_CLOCK_CHANGE);
	int64 margin = changes + USECS_PER_HOUR;

	return changes > 0 && clock_changes(conversion, times, count, margin) > 0
			   ? margin
			   : 0;
}

static bool
is_near_month_end(Timestamp local_time)
{
	int year;
	int month;
	int day;

	j2date((int) ((local_time - MIN_TIMESTAMP) / USECS_PER_DAY), &year, &month,
		   &day);
	return day >= 27 || day <= 2;
}

/* PostgreSQL adds the months and then the days, each in local time. */
static int64
calendar_margin(const Call *call, Call *to_local, Timestamp time)
{
	const Interval *whole = DatumGetIntervalP(call->arguments[1]);
	bool has_zone = call->result_type == TIMESTAMPTZOID;
	Interval part = {.month = whole->month};
	Call add_part = *call;
	Timestamp times[3] = {time};

	if (whole->month != 0 &&
		is_near_month_end(has_zone ? evaluate(to_local, time) : time))
		return MONTH_END_MARGIN;
	if (!has_zone || (whole->month == 0 && whole->day == 0))
		return 0;

	add_part.arguments[1] = IntervalPGetDatum(&part);
	times[1] = evaluate(&add_part, time);
	part.day = whole->day;
	times[2] = evaluate(&add_part, time);
	return zone_margin(to_local, times, lengthof(times));
}

/* How far from one crossing of a limit any other crossing of it can lie. */
static int64
crossing_margin(Call *call, Timestamp crossing)
{
	Call to_local;

	switch (call->monotone->irregularity)
	{
		case IDGEN_REGULAR:
			break;
		case IDGEN_OWN_ZONE:
			return zone_margin(call, &crossing, 1);
		case IDGEN_NAMED_ZONE:
			prepare_call(&to_local,
						 idgen_find_monotone(F_TIMEZONE_TEXT_TIMESTAMPTZ, 1));
			to_local.arguments[0] = call->arguments[call->count - 1];
			return zone_margin(&to_local, &crossing, 1);
		case IDGEN_SESSION_ZONE:
		case IDGEN_CALENDAR:
			prepare_call(&to_local,
						 idgen_find_monotone(F_TIMESTAMP_TIMESTAMPTZ, 0));
			return call->monotone->irregularity == IDGEN_CALENDAR
					   ? calendar_margin(call, &to_local, crossing)
					   : zone_margin(&to_local, &crossing, 1);
	}
	return 0;
}

static bool
has_argument_beyond_horizon(const Call *call)
{
	for (int i = 0; i < call->count; i++)
	{
		Oid type = call->types[i];
		Interval *interval;

		if (i == call->monotone->time_position || type == TEXTOID)
			continue;
		if (llabs(to_microseconds(call->arguments[i], type)) > HORIZON)
			return true;
		if (type != INTERVALOID)
			continue;

		/* Its fields are added one by one, so must not merely cancel out. */
		interval = DatumGetIntervalP(call->arguments[i]);
		if (llabs(interval->month) * DAYS_PER_MONTH + llabs(interval->day) >
			HORIZON_DAYS)
			return true;
	}
	return false;
}

/* Limits the time, given an inclusive lower or upper limit on the function. */
static Timestamp
invert(Call *call, int64 limit, bool is_lower)
{
	const IdgenMonotone *monotone = call->monotone;
	Timestamp unlimited = is_lower != monotone->falls ? DT_NOBEGIN : DT_NOEND;
	Timestamp crossing;

	if ((is_lower ? limit < -HORIZON : limit > HORIZON) ||
		has_argument_beyond_horizon(call))
		return unlimited;
	limit = clamp(limit, HORIZON);

	if (monotone == &idgen_identity)
		return limit;

	/* A difference needs no search: intervals compare as elapsed time. */
	if (call->result_type == INTERVALOID)
		return DatumGetTimestamp(call->arguments[1 - monotone->time_position]) +
			   (monotone->falls ? -limit : limit);

	crossing = find_crossing(call, is_lower ? limit : limit + 1);
	return is_lower ? crossing - crossing_margin(call, crossing)
					: crossing - 1 + crossing_margin(call, crossing);
}

/* Reads the inclusive limit in a value or range; false if it is empty. */
static bool
read_limit(Datum value, Oid type, int strategy, int64 *limit)
{
	bool is_lower = strategy > BTEqualStrategyNumber;
	bool inclusive = strategy == BTGreaterEqualStrategyNumber ||
					 strategy == BTLessEqualStrategyNumber;

	if (type_is_range(type))
	{
		TypeCacheEntry *range = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
		RangeBound ends[2];
		const RangeBound *end = &ends[is_lower ? 0 : 1];
		bool empty;

		range_deserialize(range, DatumGetRangeTypeP(value), &ends[0], &ends[1],
						  &empty);
		if (empty)
			return false;
		if (end->infinite)
		{
			*limit = is_lower ? DT_NOBEGIN : DT_NOEND;
			return true;
		}
		value = end->val;
		type = range->rngelemtype->type_id;
		inclusive = end->inclusive;
	}
	*limit = to_microseconds(value, type);
	if (!inclusive)
		*limit += is_lower ? 1 : -1;
	return true;
}

/* Takes the function's other arguments, which anyone can call us with. */
static bool
read_call(FunctionCallInfo fcinfo, Call *call)
{
	Oid function = PG_GETARG_OID(0);
	const IdgenMonotone *monotone =
		idgen_find_monotone(function, PG_GETARG_INT32(1));
	int next = 4;

	*call = (Call){.monotone = &idgen_identity};
	if (monotone != NULL)
		prepare_call(call, monotone);
	else if (OidIsValid(function))
		return false;

	for (int i = 0; i < call->count; i++)
	{
		if (i == call->monotone->time_position)
			continue;
		if (get_fn_expr_argtype(fcinfo->flinfo, next) != call->types[i])
			return false;
		call->arguments[i] = PG_GETARG_DATUM(next++);
	}
	return next == PG_NARGS();
}

/*
 * idgen_invert(function, time_position, strategy, limit, other arguments...)
 *
 * Given that the function's result compares with the limit by that B-tree
 * strategy, returns an inclusive limit on the time.  It is a timestamp without
 * a zone, in all but name, if the function takes one.
 */
Datum
idgen_invert(PG_FUNCTION_ARGS)
{
	int strategy = PG_GETARG_INT32(2);
	int64 limit;
	Call call;

	if (!read_call(fcinfo, &call))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot invert that function with those arguments"));
	if (!read_limit(PG_GETARG_DATUM(3), get_fn_expr_argtype(fcinfo->flinfo, 3),
					strategy, &limit))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(
		invert(&call, limit, strategy > BTEqualStrategyNumber));
}
