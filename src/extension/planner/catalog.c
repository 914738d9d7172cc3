/*
 * catalog.c
 *		What the planner code looks up in the catalogs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "extension/compat.h"
#include "extension/planner/catalog.h"

IDGEN_DECLARE_EACH_KIND(timestamp);

/* The tables that use a function or a column. */
typedef struct Users
{
	List *as_key;
	List *in_condition;
} Users;

static uint64 relation_changes = 1;

/*
 * A function is ours if it runs our code, whatever its name, schema or OID.
 * As in the inlining of SQL functions, one that the user may not call is left
 * for the executor to refuse.
 */
bool
idgen_function_is(Oid function, PGFunction address)
{
	FmgrInfo info;

	if (function < FirstNormalObjectId ||
		idgen_function_aclcheck(function, GetUserId(), ACL_EXECUTE) !=
			ACLCHECK_OK)
		return false;
	fmgr_info(function, &info);
	return info.fn_addr == address;
}

Var *
idgen_as_column(Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	return IsA(expression, Var) ? (Var *) expression : NULL;
}

Var *
idgen_decoded_column(Node *expression)
{
	FuncExpr *call = (FuncExpr *) expression;
	Var *column;

	if (!IsA(expression, FuncExpr) || call->funcresulttype != TIMESTAMPTZOID ||
		list_length(call->args) != 1 ||
		exprType(linitial(call->args)) != INT8OID)
		return NULL;
	column = idgen_as_column(linitial(call->args));
	return column != NULL &&
				   (idgen_function_is(call->funcid, idgen_timestamp) ||
					idgen_function_is(call->funcid, idgen53_timestamp))
			   ? column
			   : NULL;
}

IdgenKind
idgen_decoder_kind(Oid decoder)
{
	FmgrInfo info;

	fmgr_info(decoder, &info);
	return info.fn_addr == idgen53_timestamp ? IDGEN_KIND_53 : IDGEN_KIND_64;
}

Oid
idgen_find_function(const char *name, const Oid *argument_types, int arguments,
					PGFunction address)
{
	Oid function = GetSysCacheOid3(
		PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
		PointerGetDatum(buildoidvector(argument_types, arguments)),
		ObjectIdGetDatum(get_namespace_oid("idgen_internal", true)));

	return idgen_function_is(function, address) ? function : InvalidOid;
}

/* Adds a table to a list, with every table that it inherits from. */
static List *
add_with_ancestors(List *tables, Oid table)
{
	Relation pg_inherits;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (list_member_oid(tables, table))
		return tables;
	tables = lappend_oid(tables, table);
	check_stack_depth();

	pg_inherits = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(pg_inherits, InheritsRelidSeqnoIndexId, true,
							  NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		tables = add_with_ancestors(
			tables, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	table_close(pg_inherits, AccessShareLock);
	return tables;
}

static void
add_constraint(Users *users, Oid constraint_oid)
{
	HeapTuple tuple =
		SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint_oid));
	Form_pg_constraint constraint;

	if (!HeapTupleIsValid(tuple))
		return;
	constraint = (Form_pg_constraint) GETSTRUCT(tuple);
	if (constraint->contype == CONSTRAINT_CHECK)
		users->in_condition =
			add_with_ancestors(users->in_condition, constraint->conrelid);
	else if (constraint->contype != CONSTRAINT_FOREIGN &&
			 OidIsValid(constraint->conindid))
		users->as_key = add_with_ancestors(users->as_key, constraint->conrelid);
	ReleaseSysCache(tuple);
}

/*
 * Finds the tables, and their ancestors, whose indexes, partition keys or
 * constraints depend on an object.  Starting from the object's few dependents
 * spares us opening and locking the very partitions that are to be pruned.
 */
static Users
find_users(Oid catalog, Oid object, AttrNumber column)
{
	Relation pg_depend = table_open(DependRelationId, AccessShareLock);
	Users users = {NIL, NIL};
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(object));
	ScanKeyInit(&keys[2], Anum_pg_depend_refobjsubid, BTEqualStrategyNumber,
				F_INT4EQ, Int32GetDatum(column));
	scan = systable_beginscan(pg_depend, DependReferenceIndexId, true, NULL,
							  lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependent = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependent->classid == ConstraintRelationId)
			add_constraint(&users, dependent->objid);
		else if (dependent->classid == RelationRelationId &&
				 dependent->objsubid == 0)
		{
			Oid indexed = IndexGetRelation(dependent->objid, true);

			users.as_key = add_with_ancestors(
				users.as_key, OidIsValid(indexed) ? indexed : dependent->objid);
		}
	}
	systable_endscan(scan);
	table_close(pg_depend, AccessShareLock);
	return users;
}

static IdgenTimeUse
use_by(const Users *users, Oid table)
{
	if (list_member_oid(users->as_key, table))
		return IDGEN_TIME_IS_KEY;
	return list_member_oid(users->in_condition, table) ? IDGEN_TIME_IN_CONDITION
													   : IDGEN_TIME_UNUSED;
}

IdgenTimeUse
idgen_table_use_of(Oid table, Oid decoder)
{
	static Users cached = {NIL, NIL};
	static Oid cached_decoder = InvalidOid;
	static uint64 cached_changes = 0;

	/* Read first, so that a change during the search outdates its result. */
	uint64 changes = idgen_relation_changes();

	if (cached_decoder != decoder || cached_changes != changes)
	{
		Users found = find_users(ProcedureRelationId, decoder, 0);
		MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);
		Users kept = {list_copy(found.as_key), list_copy(found.in_condition)};

		MemoryContextSwitchTo(caller);
		list_free(cached.as_key);
		list_free(cached.in_condition);
		cached = kept;
		cached_decoder = decoder;
		cached_changes = changes;
	}
	return use_by(&cached, table);
}

IdgenTimeUse
idgen_column_use(Oid table, AttrNumber column)
{
	Users users = find_users(RelationRelationId, table, column);

	return use_by(&users, table);
}

static void
count_relation_change(Datum argument, Oid relation)
{
	relation_changes++;
}

uint64
idgen_relation_changes(void)
{
	static bool watching = false;

	if (!watching)
	{
		CacheRegisterRelcacheCallback(count_relation_change, (Datum) 0);
		watching = true;
	}
	return relation_changes;
}
