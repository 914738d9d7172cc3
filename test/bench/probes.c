/*
 * probes.c
 *		SQL functions that the benchmarks measure with, and against.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/selfuncs.h"

#include "bench/stopwatch.h"
#include "core/layout.h"
#include "extension/compat.h"
#include "support/compare_ids.h"

#define PACE_NS 1000 /* a million calls a second */

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(do_nothing);
PG_FUNCTION_INFO_V1(read_clock);
PG_FUNCTION_INFO_V1(latency_ns);
PG_FUNCTION_INFO_V1(pause_at_change_ns);
PG_FUNCTION_INFO_V1(planning_slowdown);

Datum
do_nothing(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(1);
}

Datum
read_clock(PG_FUNCTION_ARGS)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	PG_RETURN_INT64(now.tv_nsec);
}

/* Spin until the next call is due, and return the time. */
static int64
keep_pace(int64 *due_ns)
{
	int64 now_ns;

	while ((now_ns = stopwatch_ns()) < *due_ns)
		CHECK_FOR_INTERRUPTS();
	*due_ns = Max(*due_ns + PACE_NS, now_ns - 100 * PACE_NS);
	return now_ns;
}

/* (function, calls, quantile): includes one reading of the stopwatch */
Datum
latency_ns(PG_FUNCTION_ARGS)
{
	int calls = PG_GETARG_INT32(1);
	int64 *times = palloc0(calls * sizeof(int64));
	int64 due_ns = stopwatch_ns();
	FmgrInfo function;

	fmgr_info(PG_GETARG_OID(0), &function);
	for (int i = 0; i < calls; i++)
	{
		int64 started_ns = keep_pace(&due_ns);

		FunctionCall0Coll(&function, InvalidOid);
		times[i] = stopwatch_ns() - started_ns;
	}
	qsort(times, calls, sizeof(int64), compare_ids);
	PG_RETURN_INT64(times[(int) (PG_GETARG_FLOAT8(2) * (calls - 1))]);
}

/* (function): from the last ID in one datacenter to the first in the next */
Datum
pause_at_change_ns(PG_FUNCTION_ARGS)
{
	int64 due_ns = stopwatch_ns();
	int64 drawn_ns;
	int datacenter;
	FmgrInfo function;

	fmgr_info(PG_GETARG_OID(0), &function);
	datacenter = idgen_id_datacenter(
		DatumGetInt64(FunctionCall0Coll(&function, InvalidOid)));
	do
		drawn_ns = keep_pace(&due_ns);
	while (idgen_id_datacenter(DatumGetInt64(
			   FunctionCall0Coll(&function, InvalidOid))) == datacenter);
	PG_RETURN_INT64(stopwatch_ns() - drawn_ns);
}

/* The planner's hooks that idgen takes. */
typedef struct Hooks
{
	IdgenRelationHook relation;
	get_relation_stats_hook_type statistics;
	create_upper_paths_hook_type paths;
} Hooks;

static void
set_hooks(const Hooks *hooks)
{
	idgen_relation_hook = hooks->relation;
	get_relation_stats_hook = hooks->statistics;
	create_upper_paths_hook = hooks->paths;
}

static int64
planning_ns(const char *sql, const Hooks *hooks)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "plan",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *queries = pg_analyze_and_rewrite_fixedparams(
		linitial(pg_parse_query(sql)), sql, NULL, 0, NULL);
	int64 ns;

	set_hooks(hooks);
	ns = -stopwatch_ns();
	pg_plan_query(linitial(queries), sql, CURSOR_OPT_PARALLEL_OK, NULL);
	ns += stopwatch_ns();

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return ns;
}

/* (query, rounds): the median ratio of its planning with hooks to without */
Datum
planning_slowdown(PG_FUNCTION_ARGS)
{
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int rounds = PG_GETARG_INT32(1);
	int middle = rounds / 2;
	int64 *ratios_ppm = palloc(rounds * sizeof(int64));
	const Hooks hooks[] = {{NULL, NULL, NULL},
						   {idgen_relation_hook, get_relation_stats_hook,
							create_upper_paths_hook}};

	if (idgen_relation_hook == NULL)
		elog(ERROR, "there is no planner hook to measure");
	for (int round = 0; round < rounds; round++)
	{
		int first = round % 2;
		int64 ns[2];

		ns[first] = planning_ns(sql, &hooks[first]);
		ns[1 - first] = planning_ns(sql, &hooks[1 - first]);
		ratios_ppm[round] = 1000000 * ns[1] / ns[0];
	}
	set_hooks(&hooks[1]);
	qsort(ratios_ppm, rounds, sizeof(int64), compare_ids);
	PG_RETURN_FLOAT8((double) ratios_ppm[middle] / 1e6);
}
