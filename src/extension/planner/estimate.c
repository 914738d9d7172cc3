/*
 * estimate.c
 *		Keeps the planner from counting a condition and its bounds twice.
 *
 * The planner takes the two for independent and would multiply their
 * selectivities, though the bounds alone say how many rows match.  It looks up
 * the ID's statistics for the first bound, and at that moment we fill in the
 * cached selectivity of the comparison that follows.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"

#include "extension/planner/estimate.h"
#include "extension/planner/time_column.h"

/*
 * The mark is a location in the query's text, where any negative one means
 * "unknown".  It survives being copied to partitions and into subqueries, and
 * leaves the comparison equal to what constraints and indexes look for.
 */
#define BOUNDED_LOCATION (-0x1D9E)

Expr *
idgen_mark_as_bounded(Expr *comparison)
{
	Expr *copy = copyObjectImpl(comparison);

	if (IsA(copy, OpExpr))
		((OpExpr *) copy)->location = BOUNDED_LOCATION;
	return copy;
}

/* An index on the comparison itself must be costed by its true selectivity. */
static bool
is_indexed(RelOptInfo *rel, OpExpr *comparison)
{
	return idgen_is_index_key(rel, get_leftop(comparison), INDEX_MAX_KEYS) ||
		   idgen_is_index_key(rel, get_rightop(comparison), INDEX_MAX_KEYS);
}

/* Under an OR, restrictions are nested in further ORs and ANDs. */
static void
discount(RelOptInfo *rel, List *restrictions)
{
	ListCell *cell;

	foreach(cell, restrictions)
	{
		RestrictInfo *restriction = lfirst(cell);

		if (IsA(restriction, BoolExpr))
			discount(rel, ((BoolExpr *) restriction)->args);
		else if (restriction->orclause != NULL)
			discount(rel, ((BoolExpr *) restriction->orclause)->args);
		else if (IsA(restriction->clause, OpExpr) &&
				 ((OpExpr *) restriction->clause)->location ==
					 BOUNDED_LOCATION &&
				 !is_indexed(rel, (OpExpr *) restriction->clause))
			restriction->norm_selec = restriction->outer_selec = 1.0;
	}
}

void
idgen_discount_bounded(PlannerInfo *root, RelOptInfo *rel)
{
	int top_parent;

	/* Statistics are also looked up for joins, and inside subqueries. */
	if (rel->relid == 0 || (int) rel->relid >= root->simple_rel_array_size ||
		root->simple_rel_array[rel->relid] != rel)
		return;

	discount(rel, rel->baserestrictinfo);
	discount(rel, rel->joininfo);
	if (bms_get_singleton_member(rel->top_parent_relids, &top_parent))
		discount(rel, find_base_rel(root, top_parent)->joininfo);
}
