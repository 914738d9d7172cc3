/*
 * hooks.h
 *		Where the planner hands a query over to be rewritten.
 */
#ifndef IDGEN_HOOKS_H
#define IDGEN_HOOKS_H

extern void idgen_hook_planner(void);

#endif /* IDGEN_HOOKS_H */
