/*
 * comparison.h
 *		Derives bounds on an ID from one comparison of its time.
 */
#ifndef IDGEN_COMPARISON_H
#define IDGEN_COMPARISON_H

#include "nodes/pathnodes.h"

/*
 * Returns the bounds, implicitly ANDed, or NIL to leave the comparison alone.
 * They are true whenever it is.  *replaces says that they can take its place in
 * a filter; otherwise it must stay beside them.
 */
extern List *idgen_derive_bounds(PlannerInfo *root, RelOptInfo *table,
								 Expr *comparison, bool *replaces);

#endif /* IDGEN_COMPARISON_H */
