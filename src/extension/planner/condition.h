/*
 * condition.h
 *		Puts bounds on an ID in the place of comparisons of its time.
 */
#ifndef IDGEN_CONDITION_H
#define IDGEN_CONDITION_H

#include "nodes/pathnodes.h"

/*
 * "table" is the relation that the planner has just looked up.  Conditions on
 * other tables wait for their turn.  No expression is changed in place, and a
 * second pass over the result changes nothing.
 */
extern void idgen_rewrite_conditions(PlannerInfo *root, RelOptInfo *table);

#endif /* IDGEN_CONDITION_H */
