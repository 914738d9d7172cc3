/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17, 18 and 19.
 */
#ifndef IDGEN_COMPAT_H
#define IDGEN_COMPAT_H

#include "fmgr.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM < 150000
#error "idgen needs PostgreSQL 15 or later"
#endif

/*
 * The hook that the planner calls as it sets up a relation, and the conversions
 * to timestamptz that overflow to an infinity.
 */
#if PG_VERSION_NUM >= 190000
#include "catalog/pg_database.h" /* get_database_oid() moved here */
#include "nodes/miscnodes.h"
#include "optimizer/pathnode.h"
#define idgen_relation_hook build_simple_rel_hook
typedef build_simple_rel_hook_type IdgenRelationHook;
#define IDGEN_RELATION_HOOK_PARAMETERS                                         \
	PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry
#define IDGEN_RELATION_HOOK_ARGUMENTS root, rel, entry
#define idgen_to_timestamptz(type, value)                                      \
	type##2timestamptz_safe(value,                                             \
							(Node *) &(ErrorSaveContext){T_ErrorSaveContext})
#else
#include "optimizer/plancat.h"
#define idgen_relation_hook get_relation_info_hook
typedef get_relation_info_hook_type IdgenRelationHook;
#define IDGEN_RELATION_HOOK_PARAMETERS                                         \
	PlannerInfo *root, Oid table_oid, bool has_children, RelOptInfo *rel
#define IDGEN_RELATION_HOOK_ARGUMENTS root, table_oid, has_children, rel
#define idgen_to_timestamptz(type, value)                                      \
	type##2timestamptz_opt_overflow(value, &(int){0})
#endif

#if PG_VERSION_NUM >= 190000
#define IdgenSysCacheId SysCacheIdentifier
#else
#define IdgenSysCacheId int
#endif

#if PG_VERSION_NUM >= 180000
#define IDGEN_MODULE_MAGIC                                                     \
	PG_MODULE_MAGIC_EXT(.name = "idgen", .version = IDGEN_VERSION)
#else
#define IDGEN_MODULE_MAGIC PG_MODULE_MAGIC
#endif

#if PG_VERSION_NUM >= 170000
#define idgen_wait_event(name) WaitEventExtensionNew(name)
#define idgen_create_wait_set(size) CreateWaitEventSet(NULL, size)
#else
#define idgen_wait_event(name) PG_WAIT_EXTENSION
#define idgen_create_wait_set(size)                                            \
	CreateWaitEventSet(CurrentMemoryContext, size)
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h" /* VARDATA_ANY() and its kin moved here */
#else
#define guc_malloc(elevel, size) malloc(size)
#define guc_strdup(elevel, text) strdup(text)
#define guc_free(pointer) free(pointer)
extern PGDLLEXPORT void _PG_init(void);
#endif

/* idgen_restrictinfo_like() puts another clause in a restriction's place. */
#if PG_VERSION_NUM >= 160000
#define idgen_add_vars_to_targetlist add_vars_to_targetlist
#define idgen_function_aclcheck(function, role, mode)                          \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#define idgen_restrictinfo_like(root, old, clause)                             \
	make_restrictinfo(root, clause, (old)->is_pushed_down, (old)->has_clone,   \
					  (old)->is_clone, false, (old)->security_level,           \
					  (old)->required_relids, (old)->incompatible_relids,      \
					  (old)->outer_relids)
#else
#define idgen_add_vars_to_targetlist(root, vars, where_needed)                 \
	add_vars_to_targetlist(root, vars, where_needed, false)
#define idgen_function_aclcheck(function, role, mode)                          \
	pg_proc_aclcheck(function, role, mode)
#define idgen_restrictinfo_like(root, old, clause)                             \
	make_restrictinfo(root, clause, (old)->is_pushed_down,                     \
					  (old)->outerjoin_delayed, false, (old)->security_level,  \
					  (old)->required_relids, (old)->outer_relids,             \
					  (old)->nullable_relids)
#endif

#endif /* IDGEN_COMPAT_H */
