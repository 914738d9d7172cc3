/*
 * hooks.c
 *		Where the planner hands its conditions over to be rewritten.
 *
 * get_relation_info_hook runs at the one moment that suits.  Views, CTEs and
 * SQL functions have been flattened, NOT has been pushed down, and conditions
 * are implicitly ANDed lists in the planner's own working copy of the query;
 * but they have not been handed out to the relations, and no partition has been
 * opened.  A subquery that stays whole comes here when it is planned in turn,
 * with the conditions that were pushed into it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "storage/ipc.h"
#include "utils/plancache.h"

#include "extension/compat.h"
#include "planner/condition.h"
#include "planner/hooks.h"

PG_FUNCTION_INFO_V1(idgen_timestamp_support);

static bool enable_pruning = true;
static IdgenRelationHook previous_hook = NULL;
static shmem_startup_hook_type previous_startup_hook = NULL;

/* Calls of idgen_timestamp() in the queries that are being planned. */
static uint64 decoder_calls = 0;

static void
rewrite_jointree(PlannerInfo *root, RelOptInfo *table, Node *node)
{
	if (IsA(node, FromExpr))
	{
		FromExpr *from = (FromExpr *) node;
		ListCell *cell;

		foreach(cell, from->fromlist)
			rewrite_jointree(root, table, lfirst(cell));
		from->quals = (Node *) idgen_rewrite_conditions(root, table,
														(List *) from->quals);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		rewrite_jointree(root, table, join->larg);
		rewrite_jointree(root, table, join->rarg);
		join->quals = (Node *) idgen_rewrite_conditions(root, table,
														(List *) join->quals);
	}
}

static void
rewrite_policies(PlannerInfo *root, RelOptInfo *table)
{
	ListCell *cell;

	foreach(cell, planner_rt_fetch(table->relid, root)->securityQuals)
		lfirst(cell) = idgen_rewrite_conditions(root, table, lfirst(cell));
}

static void
rewrite_restrictions(PlannerInfo *root, RelOptInfo *table,
					 RelOptInfo *union_all)
{
	List *present = extract_actual_clauses(union_all->baserestrictinfo, false);
	List *restrictions = NIL;
	ListCell *cell;

	foreach(cell, union_all->baserestrictinfo)
	{
		RestrictInfo *old = lfirst_node(RestrictInfo, cell);
		List *clauses;
		ListCell *clause;

		if (!idgen_rewrite_condition(root, table, old->clause, present,
									 &clauses))
		{
			restrictions = lappend(restrictions, old);
			continue;
		}
		foreach(clause, clauses)
			restrictions =
				lappend(restrictions,
						idgen_restrictinfo_like(root, old, lfirst(clause)));
	}
	union_all->baserestrictinfo = restrictions;
}

/* The UNION ALL that a relation is a branch of, if any. */
static RelOptInfo *
enclosing_union_all(PlannerInfo *root, RelOptInfo *rel)
{
	AppendRelInfo *link;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return NULL;
	link = root->append_rel_array[rel->relid];
	return OidIsValid(link->parent_reloid)
			   ? NULL
			   : find_base_rel(root, (int) link->parent_relid);
}

/*
 * A flattened UNION ALL gets no call of its own, and has been handed its
 * conditions by the time of the call for a branch.  That is still soon enough:
 * the branch is about to copy them, and run-time pruning reads them from the
 * outermost UNION ALL.
 */
static void
rewrite_above_branch(PlannerInfo *root, RelOptInfo *branch)
{
	for (RelOptInfo *above = enclosing_union_all(root, branch); above != NULL;
		 above = enclosing_union_all(root, above))
		rewrite_restrictions(root, branch, above);
}

static void
rewrite_for_table(IDGEN_RELATION_HOOK_PARAMETERS)
{
	if (previous_hook != NULL)
		previous_hook(IDGEN_RELATION_HOOK_ARGUMENTS);

	if (decoder_calls == 0 || !enable_pruning || rel->rtekind != RTE_RELATION)
		return;

	/* CLUSTER and CREATE INDEX come here with a query that has no join tree. */
	if (root->parse->jointree == NULL)
		return;

	if (rel->reloptkind == RELOPT_BASEREL)
		rewrite_jointree(root, rel, (Node *) root->parse->jointree);
	else
		rewrite_above_branch(root, rel);
	rewrite_policies(root, rel);
}

static void
forget_decoder_call(void *argument)
{
	decoder_calls--;
}

/*
 * The planner consults this for each call of idgen_timestamp(), before it comes
 * to the hook.  That loads the library in time for the very first query of a
 * session, and lets the hook pass over the queries that have no such call.
 *
 * A call counts for as long as the planner's memory lasts, which is safe under
 * errors and nested planning.  Counting too long costs only a fruitless search.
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
		MemoryContext context = request->root->planner_cxt;
		MemoryContextCallback *callback =
			MemoryContextAllocZero(context, sizeof(*callback));

		callback->func = forget_decoder_call;
		MemoryContextRegisterResetCallback(context, callback);
		decoder_calls++;
	}
	PG_RETURN_POINTER(NULL);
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
	previous_hook = idgen_relation_hook;
	idgen_relation_hook = rewrite_for_table;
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
		"Enables the planner's rewriting of conditions on an ID's time.",
		"A comparison of idgen_timestamp(column) becomes a bound on the column, which can prune partitions and use an index.",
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
