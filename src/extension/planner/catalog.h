/*
 * catalog.h
 *		What the planner code looks up in the catalogs.
 */
#ifndef IDGEN_CATALOG_H
#define IDGEN_CATALOG_H

#include "fmgr.h"
#include "nodes/primnodes.h"

#include "extension/kind.h"

/* What a schema does with the time itself, from the weakest use upwards. */
typedef enum IdgenTimeUse
{
	IDGEN_TIME_UNUSED,
	IDGEN_TIME_IN_CONDITION, /* a CHECK constraint or an index's predicate */
	IDGEN_TIME_IS_KEY,		 /* of an index or of partitioning */
} IdgenTimeUse;

static inline IdgenTimeUse
idgen_stronger_use(IdgenTimeUse one, IdgenTimeUse other)
{
	return Max(one, other);
}

/* Does the function run this code of ours, and may the user call it? */
extern bool idgen_function_is(Oid function, PGFunction address);

/* The expression as a column, under any relabeling of a domain; or NULL. */
extern Var *idgen_as_column(Node *expression);

/* The column in idgen_timestamp(column), or NULL for any other expression. */
extern Var *idgen_decoded_column(Node *expression);

/* The kind of ID that an idgen_timestamp(bigint) reads. */
extern IdgenKind idgen_decoder_kind(Oid decoder);

/* One of our internal functions, or InvalidOid if it cannot be had. */
extern Oid idgen_find_function(const char *name, const Oid *argument_types,
							   int arguments, PGFunction address);

/* The use of idgen_timestamp() by a table and its descendants. */
extern IdgenTimeUse idgen_table_use_of(Oid table, Oid decoder);

/* The use of a column by the table's own indexes and constraints. */
extern IdgenTimeUse idgen_column_use(Oid table, AttrNumber column);

/* A number that changes whenever the definition of any relation does. */
extern uint64 idgen_relation_changes(void);

#endif /* IDGEN_CATALOG_H */
