/*
 * as_owner.c
 *		Running a query of idgen's own with the rights of a relation's owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "extension/polling/as_owner.h"

Oid
idgen_relation_owner(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

/*
 * As in ANALYZE, the owner's code can leave nothing behind for the caller.
 * After an error, the transaction's abort restores the user and the settings.
 */
char *
idgen_query_as_owner(Oid relation, const char *query, Oid type, Datum parameter)
{
	MemoryContext caller_context = CurrentMemoryContext;
	Oid caller;
	int security_context;
	int settings_level;
	char *result;

	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(idgen_relation_owner(relation),
						   security_context | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	settings_level = NewGUCNestLevel();

	SPI_connect();
	if (SPI_execute_with_args(query, 1, &type, &parameter, NULL, false, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query);
	result = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	if (result != NULL)
		result = MemoryContextStrdup(caller_context, result);
	SPI_finish();

	AtEOXact_GUC(false, settings_level);
	SetUserIdAndSecContext(caller, security_context);
	return result;
}
