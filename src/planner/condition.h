/*
 * condition.h
 *		Turns a comparison of an ID's time into a bound on the ID.
 *
 * "table" is the relation that the planner has just looked up.  Conditions on
 * other tables wait for their turn.  No expression is changed in place, and a
 * second pass over the result changes nothing.
 */
#ifndef IDGEN_CONDITION_H
#define IDGEN_CONDITION_H

#include "nodes/pathnodes.h"

/*
 * Returns false if there is nothing to do.  Otherwise *clauses, implicitly
 * ANDed, take the place of the condition among its siblings.
 */
extern bool idgen_rewrite_condition(PlannerInfo *root, RelOptInfo *table,
									Expr *condition, List *siblings,
									List **clauses);

/* The same for each of an implicitly ANDed list. */
extern List *idgen_rewrite_conditions(PlannerInfo *root, RelOptInfo *table,
									  List *conditions);

#endif /* IDGEN_CONDITION_H */
