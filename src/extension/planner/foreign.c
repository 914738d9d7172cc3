/*
 * foreign.c
 *		Lets a bound on an ID reach a foreign table's server.
 *
 * A foreign data wrapper sends constants and parameters, but not our functions,
 * nor now().  So a bound that is not a constant becomes a subquery, which runs
 * here and yields a parameter.  Only the foreign table's own copy of the bound
 * changes: its parent still prunes by the original.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "foreign/fdwapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/subselect.h"

#include "extension/planner/bound.h"
#include "extension/planner/catalog.h"
#include "extension/planner/foreign.h"

IDGEN_DECLARE_EACH_KIND(bound);

static bool
is_bound_limit(Node *node)
{
	static const PGFunction functions[] = {
		idgen_bound,	  idgen_bound_ge,	idgen_bound_gt,	  idgen_bound_le,
		idgen_bound_lt,	  idgen_row_bound,	idgen53_bound,	  idgen53_bound_ge,
		idgen53_bound_gt, idgen53_bound_le, idgen53_bound_lt, idgen53_row_bound,
	};

	if (!IsA(node, FuncExpr) || exprType(node) != INT8OID ||
		!is_pseudo_constant_clause(node) || contain_subplans(node))
		return false;
	for (size_t i = 0; i < lengthof(functions); i++)
	{
		if (idgen_function_is(((FuncExpr *) node)->funcid, functions[i]))
			return true;
	}
	return false;
}

/* Plans (SELECT expression), and returns the parameter that holds its value. */
static Node *
make_parameter(PlannerInfo *root, Node *expression)
{
	Query *query = makeNode(Query);
	SubLink *sublink = makeNode(SubLink);

	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	query->targetList =
		list_make1(makeTargetEntry((Expr *) expression, 1, "bound", false));
	sublink->subLinkType = EXPR_SUBLINK;
	sublink->subselect = (Node *) query;
	sublink->location = -1;
	return SS_process_sublinks(root, (Node *) sublink, false);
}

static Node *
replace_limits(Node *node, void *root)
{
	if (node != NULL && is_bound_limit(node))
		return make_parameter(root, node);
	if (node != NULL &&
		(IsA(node, List) || IsA(node, BoolExpr) || IsA(node, OpExpr)))
		return expression_tree_mutator(node, replace_limits, root);
	return node;
}

/* Runs just before the wrapper decides which conditions it can send. */
static void
get_foreign_rel_size(PlannerInfo *root, RelOptInfo *table, Oid table_oid)
{
	ListCell *cell;

	foreach(cell, table->baserestrictinfo)
	{
		RestrictInfo *restriction = lfirst(cell);
		Node *clause = replace_limits((Node *) restriction->clause, root);

		if (equal(clause, restriction->clause))
			continue;

		/* This caches the estimate while the limit can still be seen. */
		clause_selectivity(root, (Node *) restriction, 0, JOIN_INNER, NULL);
		restriction->clause = (Expr *) clause;
	}
	GetFdwRoutineByServerId(table->serverid)
		->GetForeignRelSize(root, table, table_oid);
}

/* The planner gives each relation its own copy of the wrapper's routines. */
void
idgen_prepare_foreign_table(RelOptInfo *table)
{
	table->fdwroutine->GetForeignRelSize = get_foreign_rel_size;
}
