/*
 * hooks.c
 *		Where the planner hands a query over to be rewritten.
 *
 * We rewrite in the hook for setting up a relation.  By then views, CTEs and
 * SQL functions have been flattened, NOT has been pushed down, and conditions
 * are implicitly ANDed lists in the planner's own copy of the query.  But they
 * have not been handed out to the relations, ORDER BY has not been read, and no
 * partition has been opened.  A subquery that stays whole comes here when it is
 * planned in turn, with the conditions that were pushed into it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "storage/ipc.h"
#include "utils/plancache.h"
#include "utils/selfuncs.h"

#include "extension/compat.h"
#include "extension/planner/condition.h"
#include "extension/planner/estimate.h"
#include "extension/planner/foreign.h"
#include "extension/planner/generated.h"
#include "extension/planner/hooks.h"
#include "extension/planner/order.h"

PG_FUNCTION_INFO_V1(idgen_timestamp_support);

static bool enable_pruning = true;

static IdgenRelationHook previous_relation_hook = NULL;
static IdgenRelationHook later_relation_hook = NULL;
static get_relation_stats_hook_type previous_statistics_hook = NULL;
static create_upper_paths_hook_type previous_paths_hook = NULL;
static shmem_startup_hook_type previous_startup_hook = NULL;

/* Mentions of an ID's time in the queries that are being planned. */
static uint64 time_mentions = 0;

static void
forget_time_mention(void *argument)
{
	time_mentions--;
}

/*
 * A mention counts for as long as the planner's memory lasts, which is safe
 * under errors and nested planning.  Counting too long costs only a fruitless
 * search.
 */
static void
count_time_mention(PlannerInfo *root)
{
	MemoryContextCallback *callback =
		MemoryContextAllocZero(root->planner_cxt, sizeof(*callback));

	callback->func = forget_time_mention;
	MemoryContextRegisterResetCallback(root->planner_cxt, callback);
	time_mentions++;
}

static void
on_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
			   RelOptInfo *output, void *extra)
{
	if (root->parse->sortClause != NIL)
		idgen_finish_order(root, stage, output);
	if (previous_paths_hook != NULL)
		previous_paths_hook(root, stage, input, output, extra);
}

static bool
is_inheritance_child(PlannerInfo *root, RelOptInfo *rel)
{
	return rel->reloptkind == RELOPT_OTHER_MEMBER_REL &&
		   OidIsValid(root->append_rel_array[rel->relid]->parent_reloid);
}

/*
 * Says whether ORDER BY may hold a mere first step of the sort while the scans
 * are planned.  We must be called to add the second, and no other code may make
 * a scan that applies LIMIT to the first, as TimescaleDB and some foreign data
 * wrappers would.
 */
static bool
can_finish_order(RelOptInfo *table)
{
	return create_upper_paths_hook == on_upper_paths &&
		   set_rel_pathlist_hook == NULL && set_join_pathlist_hook == NULL &&
		   table->fdwroutine == NULL;
}

static void
rewrite_for_table(PlannerInfo *root, RelOptInfo *table)
{
	/* A child takes over what was done for its parent. */
	if (is_inheritance_child(root, table))
		return;

	if (time_mentions == 0)
	{
		if (!idgen_may_have_generated_time(
				planner_rt_fetch(table->relid, root)->relid))
			return;
		count_time_mention(root);
	}

	idgen_rewrite_order(root, table, can_finish_order(table));
	idgen_rewrite_conditions(root, table);
}

static void
set_up_relation(PlannerInfo *root, RelOptInfo *rel)
{
	/* CLUSTER and CREATE INDEX come here with a query that has no join tree. */
	if (!enable_pruning || rel->rtekind != RTE_RELATION ||
		root->parse->jointree == NULL)
		return;

	rewrite_for_table(root, rel);
	if (rel->fdwroutine != NULL)
		idgen_prepare_foreign_table(rel);
}

static void
on_relation(IDGEN_RELATION_HOOK_PARAMETERS)
{
	if (previous_relation_hook != NULL)
		previous_relation_hook(IDGEN_RELATION_HOOK_ARGUMENTS);
	set_up_relation(root, rel);
}

/* If the later library does call on_relation(), that finds nothing to do. */
static void
on_relation_again(IDGEN_RELATION_HOOK_PARAMETERS)
{
	set_up_relation(root, rel);
	if (later_relation_hook != NULL)
		later_relation_hook(IDGEN_RELATION_HOOK_ARGUMENTS);
}

/*
 * Takes the hook back from a library that the session has loaded since, and
 * that might not call us.  Doing so twice could close the chain into a loop.
 */
static void
retake_relation_hook(void)
{
	static bool retaken = false;

	if (retaken || idgen_relation_hook == on_relation)
		return;
	later_relation_hook = idgen_relation_hook;
	idgen_relation_hook = on_relation_again;
	retaken = true;
}

/*
 * Notes that a query calls idgen_timestamp().  The planner consults this before
 * it comes to the hooks.  That loads the library in time for the very first
 * query of a session, and lets the hooks pass over queries with no such call.
 */
Datum
idgen_timestamp_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request =
		(SupportRequestSimplify *) PG_GETARG_POINTER(0);

	/* An expression outside a query has no planner, or a dummy. */
	if (IsA(request, SupportRequestSimplify) && request->root != NULL &&
		request->root->planner_cxt != NULL)
	{
		count_time_mention(request->root);
		retake_relation_hook();
	}
	PG_RETURN_POINTER(NULL);
}

static bool
on_statistics(PlannerInfo *root, RangeTblEntry *entry, AttrNumber column,
			  VariableStatData *variable)
{
	if (time_mentions > 0 && variable->rel != NULL)
		idgen_discount_bounded(root, variable->rel);
	return previous_statistics_hook != NULL &&
		   previous_statistics_hook(root, entry, column, variable);
}

static void
assign_enable_pruning(bool value, void *extra)
{
	if (value != enable_pruning)
		ResetPlanCache();
}

static void
install_hooks(void)
{
	previous_relation_hook = idgen_relation_hook;
	idgen_relation_hook = on_relation;
	previous_statistics_hook = get_relation_stats_hook;
	get_relation_stats_hook = on_statistics;
	previous_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = on_upper_paths;
}

/*
 * Installs the hooks once every library has been preloaded, because some, such
 * as Citus, take a hook without calling its previous holder.  The postmaster
 * comes here again after a crash.
 */
static void
install_after_preloading(void)
{
	static bool installed = false;

	if (previous_startup_hook != NULL)
		previous_startup_hook();
	if (!installed)
		install_hooks();
	installed = true;
}

void
idgen_hook_planner(void)
{
	DefineCustomBoolVariable(
		"idgen.enable_pruning",
		"Enables the planner's rewriting of queries by an ID's time.",
		"A comparison or sort of idgen_timestamp(column) becomes one of the column, which can prune partitions and use an index.",
		&enable_pruning, true, PGC_USERSET, GUC_EXPLAIN, NULL,
		assign_enable_pruning, NULL);

	if (process_shared_preload_libraries_in_progress)
	{
		previous_startup_hook = shmem_startup_hook;
		shmem_startup_hook = install_after_preloading;
	}
	else
		install_hooks();
}
