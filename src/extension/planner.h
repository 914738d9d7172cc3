/*
 * planner.h
 *		Where the planner hands its conditions over to be rewritten.
 */
#ifndef IDGEN_PLANNER_H
#define IDGEN_PLANNER_H

extern void idgen_hook_planner(void);

#endif /* IDGEN_PLANNER_H */
