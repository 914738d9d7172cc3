/*
 * order.h
 *		Sorts by an ID where a query asks for the order of its time.
 */
#ifndef IDGEN_ORDER_H
#define IDGEN_ORDER_H

#include "nodes/pathnodes.h"

/*
 * Rewrites ORDER BY, if it names the time of "table" or of a UNION ALL.
 * "can_finish" promises that idgen_finish_order() will be called, before any
 * other code acts on ORDER BY together with LIMIT.
 */
extern void idgen_rewrite_order(PlannerInfo *root, RelOptInfo *table,
								bool can_finish);

/* Gives the paths of a later stage the order that the query asked for. */
extern void idgen_finish_order(PlannerInfo *root, UpperRelationKind stage,
							   RelOptInfo *output);

#endif /* IDGEN_ORDER_H */
