/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17 and 18.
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

#if PG_VERSION_NUM < 160000
#define guc_malloc(elevel, size) malloc(size)
#define guc_strdup(elevel, text) strdup(text)
#define guc_free(pointer) free(pointer)
extern PGDLLEXPORT void _PG_init(void);
#endif

/* idgen_restrictinfo_like() puts another clause in a restriction's place. */
#if PG_VERSION_NUM >= 160000
#define idgen_function_aclcheck(function, role, mode)                          \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#define idgen_restrictinfo_like(root, old, clause)                             \
	make_restrictinfo(root, clause, (old)->is_pushed_down, (old)->has_clone,   \
					  (old)->is_clone, false, (old)->security_level,           \
					  (old)->required_relids, (old)->incompatible_relids,      \
					  (old)->outer_relids)
#else
#define idgen_function_aclcheck(function, role, mode)                          \
	pg_proc_aclcheck(function, role, mode)
#define idgen_restrictinfo_like(root, old, clause)                             \
	make_restrictinfo(root, clause, (old)->is_pushed_down,                     \
					  (old)->outerjoin_delayed, false, (old)->security_level,  \
					  (old)->required_relids, (old)->outer_relids,             \
					  (old)->nullable_relids)
#endif

#endif /* IDGEN_COMPAT_H */
