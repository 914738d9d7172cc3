/*
 * catalog.c
 *		What the rewriting of conditions looks up in the catalogs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "planner/catalog.h"
#include "extension/compat.h"

extern PGDLLEXPORT Datum idgen_timestamp(PG_FUNCTION_ARGS);

/* The last answer of find_keyed_tables(), good until any relation changes. */
static struct
{
	Oid function;
	uint64 relation_changes;
	List *tables;
} keyed;

static uint64 relation_changes = 0;

/*
 * A function is ours if it runs our code, whatever its name, schema or OID.
 * As in the inlining of SQL functions, one that the user may not call is left
 * for the executor to refuse.
 */
static bool
is_callable_at(Oid function, PGFunction address)
{
	FmgrInfo info;

	if (idgen_function_aclcheck(function, GetUserId(), ACL_EXECUTE) !=
		ACLCHECK_OK)
		return false;
	fmgr_info(function, &info);
	return info.fn_addr == address;
}

bool
idgen_is_decoder(Oid function)
{
	return is_callable_at(function, idgen_timestamp);
}

Oid
idgen_find_function(Oid decoder, const char *name, Oid argument_type,
					PGFunction address)
{
	Oid function = GetSysCacheOid3(
		PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
		PointerGetDatum(buildoidvector(&argument_type, 1)),
		ObjectIdGetDatum(get_func_namespace(decoder)));

	return OidIsValid(function) && is_callable_at(function, address)
			   ? function
			   : InvalidOid;
}

/*
 * The tables with an index or partition key that calls the function, and their
 * ancestors.  Starting from the function's few dependents spares us opening
 * and locking the very partitions that are about to be pruned.
 */
static List *
find_keyed_tables(Oid function)
{
	Relation pg_depend = table_open(DependRelationId, AccessShareLock);
	List *tables = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(ProcedureRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(function));
	scan = systable_beginscan(pg_depend, DependReferenceIndexId, true, NULL,
							  lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependent = (Form_pg_depend) GETSTRUCT(tuple);
		Oid table;

		if (dependent->classid != RelationRelationId ||
			dependent->objsubid != 0)
			continue;
		table = IndexGetRelation(dependent->objid, true);
		if (!OidIsValid(table))
			table = dependent->objid;
		tables = list_concat(lappend_oid(tables, table),
							 get_partition_ancestors(table));
	}
	systable_endscan(scan);
	table_close(pg_depend, AccessShareLock);

	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	return tables;
}

static void
count_relation_change(Datum argument, Oid relation)
{
	relation_changes++;
}

bool
idgen_table_is_keyed_by(Oid table, Oid function)
{
	static bool watching = false;

	if (!watching)
	{
		CacheRegisterRelcacheCallback(count_relation_change, (Datum) 0);
		watching = true;
	}

	if (keyed.function != function ||
		keyed.relation_changes != relation_changes)
	{
		/* Read first, so that a change during the search outdates it. */
		uint64 changes_before = relation_changes;
		List *found = find_keyed_tables(function);
		MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);
		List *tables = list_copy(found);

		MemoryContextSwitchTo(caller);
		list_free(keyed.tables);
		keyed.tables = tables;
		keyed.function = function;
		keyed.relation_changes = changes_before;
	}
	return list_member_oid(keyed.tables, table);
}
