/*
 * generated.c
 *		Proves that a stored generated column holds the time of an ID.
 *
 * Such a column is left alone while it is part of an index.  Naming the ID in
 * the query would cost that index its index-only scans.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "extension/planner/generated.h"

#define MILLISECOND_PRECISION 3

/* Tables that are known to have no such column, in slots chosen by OID. */
static struct
{
	Oid table;
	uint64 relation_changes;
} ordinary_tables[64];

/* The outcomes of prove(), good until any relation changes. */
static struct
{
	MemoryContext memory;
	uint64 relation_changes;
	List *columns;
} proofs;

static bool
is_generated_timestamptz(Relation table, AttrNumber column)
{
	Form_pg_attribute attribute =
		TupleDescAttr(RelationGetDescr(table), column - 1);

	return attribute->attgenerated == ATTRIBUTE_GENERATED_STORED &&
		   attribute->atttypid == TIMESTAMPTZOID;
}

bool
idgen_may_have_generated_time(Oid table_oid)
{
	uint64 changes = idgen_relation_changes();
	size_t slot = table_oid % lengthof(ordinary_tables);
	bool found = false;
	Relation table;

	if (ordinary_tables[slot].table == table_oid &&
		ordinary_tables[slot].relation_changes == changes)
		return false;

	table = table_open(table_oid, NoLock);
	for (int column = 1; column <= RelationGetNumberOfAttributes(table);
		 column++)
		found |= is_generated_timestamptz(table, column);
	table_close(table, NoLock);

	if (!found)
	{
		ordinary_tables[slot].table = table_oid;
		ordinary_tables[slot].relation_changes = changes;
	}
	return found;
}

/* Looks through a cast to a precision that keeps every millisecond. */
static Node *
strip_precision(Node *expression)
{
	FuncExpr *cast = (FuncExpr *) expression;

	if (IsA(expression, FuncExpr) &&
		cast->funcid == F_TIMESTAMPTZ_TIMESTAMPTZ_INT4 &&
		exprTypmod(expression) >= MILLISECOND_PRECISION)
		return linitial(cast->args);
	return expression;
}

/*
 * Returns the call of idgen_timestamp() that generates a column of one table,
 * or NULL.  Nothing enforces the definition of a foreign table.
 */
static FuncExpr *
find_generating_call(Relation table, AttrNumber column)
{
	Node *expression;

	if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE ||
		!is_generated_timestamptz(table, column))
		return NULL;
	expression = strip_precision(build_column_default(table, column));
	return idgen_decoded_column(expression) ? (FuncExpr *) expression : NULL;
}

/* A child has its parent's columns by name, but may generate them otherwise. */
static bool
holds_in_child(IdgenGeneratedTime *proof, Oid child_oid)
{
	Relation child = table_open(child_oid, NoLock);
	AttrNumber time_column = get_attnum(
		child_oid, get_attname(proof->table, proof->time_column, false));
	AttrNumber id_column = get_attnum(
		child_oid, get_attname(proof->table, proof->id_column, false));
	FuncExpr *call = find_generating_call(child, time_column);

	proof->use = idgen_stronger_use(proof->use,
									idgen_column_use(child_oid, time_column));
	table_close(child, NoLock);
	return call != NULL &&
		   idgen_as_column(linitial(call->args))->varattno == id_column;
}

/* Locks every descendant, as the query would have to if nothing were pruned. */
static bool
prove(IdgenGeneratedTime *proof)
{
	Relation table = table_open(proof->table, NoLock);
	FuncExpr *call = find_generating_call(table, proof->time_column);
	ListCell *cell;
	Var *id;

	proof->use = idgen_column_use(proof->table, proof->time_column);
	table_close(table, NoLock);
	if (call == NULL)
		return false;

	id = idgen_as_column(linitial(call->args));
	proof->id_column = id->varattno;
	proof->id_type = id->vartype;
	proof->decoder = call->funcid;
	proof->descendants = list_delete_first(
		find_all_inheritors(proof->table, AccessShareLock, NULL));
	foreach(cell, proof->descendants)
	{
		if (!holds_in_child(proof, lfirst_oid(cell)))
			return false;
	}
	return proof->use != IDGEN_TIME_IS_KEY;
}

static const IdgenGeneratedTime *
remember(const IdgenGeneratedTime *proof)
{
	MemoryContext caller = MemoryContextSwitchTo(proofs.memory);
	IdgenGeneratedTime *kept = palloc(sizeof(*kept));

	*kept = *proof;
	kept->descendants = list_copy(proof->descendants);
	proofs.columns = lappend(proofs.columns, kept);
	MemoryContextSwitchTo(caller);
	return kept;
}

static const IdgenGeneratedTime *
recall(Oid table, AttrNumber column)
{
	ListCell *cell;

	if (proofs.memory == NULL)
		proofs.memory =
			AllocSetContextCreate(CacheMemoryContext, "idgen generated columns",
								  ALLOCSET_SMALL_SIZES);
	if (proofs.relation_changes != idgen_relation_changes())
	{
		MemoryContextReset(proofs.memory);
		proofs.columns = NIL;
		proofs.relation_changes = idgen_relation_changes();
	}
	foreach(cell, proofs.columns)
	{
		const IdgenGeneratedTime *proof = lfirst(cell);

		if (proof->table == table && proof->time_column == column)
			return proof;
	}
	return NULL;
}

const IdgenGeneratedTime *
idgen_find_generated_time(Oid table, AttrNumber column)
{
	const IdgenGeneratedTime *known;

	if (!idgen_may_have_generated_time(table))
		return NULL;
	known = recall(table, column);
	if (known == NULL)
	{
		IdgenGeneratedTime proof = {.table = table, .time_column = column};

		if (!prove(&proof))
			proof.id_column = InvalidAttrNumber;
		known = remember(&proof);
	}
	return known->id_column != InvalidAttrNumber ? known : NULL;
}
