/*
 * estimate.h
 *		Keeps the planner from counting a condition and its bounds twice.
 */
#ifndef IDGEN_ESTIMATE_H
#define IDGEN_ESTIMATE_H

#include "nodes/pathnodes.h"

/* Returns a copy of a comparison, marked as standing after its bounds. */
extern Expr *idgen_mark_as_bounded(Expr *comparison);

/* Gives the marked comparisons on a relation a selectivity of 1. */
extern void idgen_discount_bounded(PlannerInfo *root, RelOptInfo *rel);

#endif /* IDGEN_ESTIMATE_H */
