/*
 * condition.c
 *		Finds the comparisons of an ID's time in a query, and puts bounds on the
 *		ID in their place or beside them.
 *
 * A bound can be null where its comparison is false (see bound.c), and the
 * other way round.  So we descend through AND and OR only, under which a filter
 * treats the two alike.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"

#include "extension/compat.h"
#include "extension/planner/comparison.h"
#include "extension/planner/condition.h"
#include "extension/planner/estimate.h"

/* Returns NULL to leave it, also if an earlier pass has added its bounds. */
static Expr *
rewrite_comparison(PlannerInfo *root, RelOptInfo *table, Expr *comparison,
				   List *siblings)
{
	bool replaces = false;
	List *bounds = idgen_derive_bounds(root, table, comparison, &replaces);

	if (bounds != NIL && replaces)
		return make_ands_explicit(bounds);
	if (list_difference(bounds, siblings) == NIL)
		return NULL;
	return make_andclause(lappend(bounds, idgen_mark_as_bounded(comparison)));
}

/* Returns NULL if nothing in the clause changes. */
static Expr *
rewrite_clause(PlannerInfo *root, RelOptInfo *table, Expr *clause,
			   List *siblings)
{
	if (is_andclause(clause) || is_orclause(clause))
	{
		BoolExpr *junction = (BoolExpr *) clause;
		List *arguments = NIL;
		ListCell *cell;

		check_stack_depth();
		foreach(cell, junction->args)
		{
			Expr *result =
				rewrite_clause(root, table, lfirst(cell),
							   is_andclause(clause) ? junction->args : NIL);

			if (result == NULL)
				continue;
			if (arguments == NIL)
				arguments = list_copy(junction->args);
			lfirst(list_nth_cell(arguments, foreach_current_index(cell))) =
				result;
		}
		if (arguments != NIL)
			return makeBoolExpr(junction->boolop, arguments,
								junction->location);
		return NULL;
	}
	return rewrite_comparison(root, table, clause, siblings);
}

/*
 * Returns false if there is nothing to do.  Otherwise *clauses, implicitly
 * ANDed, take the place of the condition among its siblings.
 */
static bool
rewrite_condition(PlannerInfo *root, RelOptInfo *table, Expr *condition,
				  List *siblings, List **clauses)
{
	Expr *result = rewrite_clause(root, table, condition, siblings);

	if (result == NULL)
		return false;

	/* The planner expects ANDs and ORs flat, with no constant among them. */
	result = (Expr *) eval_const_expressions(root, (Node *) result);
	*clauses = make_ands_implicit(canonicalize_qual(result, false));
	return true;
}

/* The same for each of an implicitly ANDed list. */
static List *
rewrite_conditions(PlannerInfo *root, RelOptInfo *table, List *conditions)
{
	List *result = NIL;
	bool changed = false;
	ListCell *cell;

	foreach(cell, conditions)
	{
		List *clauses;

		if (rewrite_condition(root, table, lfirst(cell), conditions, &clauses))
		{
			if (!changed)
				result = list_truncate(list_copy(conditions),
									   foreach_current_index(cell));
			result = list_concat(result, clauses);
			changed = true;
		}
		else if (changed)
			result = lappend(result, lfirst(cell));
	}
	return changed ? result : conditions;
}

static void
rewrite_jointree(PlannerInfo *root, RelOptInfo *table, Node *node)
{
	if (IsA(node, FromExpr))
	{
		FromExpr *from = (FromExpr *) node;
		ListCell *cell;

		foreach(cell, from->fromlist)
			rewrite_jointree(root, table, lfirst(cell));
		from->quals =
			(Node *) rewrite_conditions(root, table, (List *) from->quals);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		rewrite_jointree(root, table, join->larg);
		rewrite_jointree(root, table, join->rarg);
		join->quals =
			(Node *) rewrite_conditions(root, table, (List *) join->quals);
	}
}

static void
rewrite_policies(PlannerInfo *root, RelOptInfo *table)
{
	ListCell *cell;

	foreach(cell, planner_rt_fetch(table->relid, root)->securityQuals)
		lfirst(cell) = rewrite_conditions(root, table, lfirst(cell));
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

		if (!rewrite_condition(root, table, old->clause, present, &clauses))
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
	AppendRelInfo *branch;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return NULL;
	branch = root->append_rel_array[rel->relid];
	return OidIsValid(branch->parent_reloid)
			   ? NULL
			   : find_base_rel(root, (int) branch->parent_relid);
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

void
idgen_rewrite_conditions(PlannerInfo *root, RelOptInfo *table)
{
	if (table->reloptkind == RELOPT_BASEREL)
		rewrite_jointree(root, table, (Node *) root->parse->jointree);
	else
		rewrite_above_branch(root, table);
	rewrite_policies(root, table);
}
