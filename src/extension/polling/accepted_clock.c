/*
 * accepted_clock.c
 *		Telling each database's consumers that the generator has gone back.
 *
 * The generator is the server's, and remembers that only until a restart.
 * Consumers need a record in their own database; see sql/common/consumers.  So
 * idgen_accept_clock() visits every database, each but its own through a
 * background worker.  IDs flow meanwhile, so the first use of a consumer or of
 * a guard makes the record too, before a row can commit below a position.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "extension/id_time.h"
#include "extension/polling/accepted_clock.h"
#include "extension/polling/as_owner.h"
#include "extension/shared_memory.h"

PG_FUNCTION_INFO_V1(idgen_copy_accepted_clock);

static int64 recorded_ms = 0;

static int64
accepted_ms(void)
{
	return atomic_load(&idgen_shared->generator.rewound_to_ms);
}

/*
 * Run a query with the rights of idgen's owner, and the accepted time as $1.
 * Before version 1.3 of the extension, there are no consumers.
 */
static void
query_if_installed(const char *query, int64 ms)
{
	Oid sequence = get_relname_relid("latest_accepted_position",
									 get_namespace_oid("idgen_internal", true));

	if (OidIsValid(sequence))
		idgen_query_as_owner(sequence, query, TIMESTAMPTZOID,
							 TimestampTzGetDatum(idgen_ms_to_timestamp(ms)));
}

static void
record_accepted_clock(void)
{
	int64 ms = accepted_ms();

	if (ms == 0 || XactReadOnly)
		return;
	query_if_installed("SELECT idgen_internal.note_accepted_clock($1)", ms);
	recorded_ms = ms;
}

void
idgen_record_new_accepted_clock(void)
{
	if (recorded_ms != accepted_ms())
		record_accepted_clock();
}

Datum
idgen_copy_accepted_clock(PG_FUNCTION_ARGS)
{
	idgen_require_preload();
	record_accepted_clock();
	PG_RETURN_VOID();
}

/* The function makes the record first. */
static void
set_back_this_database(void)
{
	query_if_installed("SELECT idgen_internal.set_back_consumers()",
					   accepted_ms());
}

void
idgen_set_back_main(Datum database)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database),
											  InvalidOid, 0);

	/* The database's settings may ask for other transactions. */
	StartTransactionCommand();
	XactReadOnly = false;
	XactIsoLevel = XACT_READ_COMMITTED;
	PushActiveSnapshot(GetTransactionSnapshot());
	set_back_this_database();
	PopActiveSnapshot();
	CommitTransactionCommand();
	atomic_fetch_add(&idgen_shared->databases_set_back, 1);
}

/* A worker has no exit status for us to read, so it counts its success. */
static bool
set_back_through_worker(Oid database)
{
	int64 done_before = atomic_load(&idgen_shared->databases_set_back);
	BackgroundWorkerHandle *handle;
	BackgroundWorker worker = {.bgw_name = "idgen accepted clock",
							   .bgw_type = "idgen accepted clock",
							   .bgw_flags =
								   BGWORKER_SHMEM_ACCESS |
								   BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "idgen",
							   .bgw_function_name = "idgen_set_back_main",
							   .bgw_main_arg = ObjectIdGetDatum(database),
							   .bgw_notify_pid = MyProcPid};

	return RegisterDynamicBackgroundWorker(&worker, &handle) &&
		   WaitForBackgroundWorkerShutdown(handle) == BGWH_STOPPED &&
		   atomic_load(&idgen_shared->databases_set_back) != done_before;
}

/* Return copies of the rows of pg_database that need a worker. */
static List *
databases_for_workers(void)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *databases = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database->datallowconn &&
			(database->oid != MyDatabaseId || XactReadOnly))
			databases = lappend(databases, heap_copytuple(tuple));
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return databases;
}

void
idgen_set_back_consumers(void)
{
	List *databases;
	ListCell *cell;

	if (RecoveryInProgress())
		return;

	/* This database may have a record from before the last restart. */
	set_back_this_database();
	if (accepted_ms() == 0)
		return;

	databases = databases_for_workers();
	foreach(cell, databases)
	{
		Form_pg_database database =
			(Form_pg_database) GETSTRUCT((HeapTuple) lfirst(cell));

		if (!set_back_through_worker(database->oid))
			ereport(
				WARNING,
				errmsg("could not set back the consumers of database \"%s\"",
					   NameStr(database->datname)),
				errdetail(
					"No background worker was free, or the server's log has its error."),
				errhint(
					"If that database has consumers, call idgen_accept_clock() there before you restart the server."));
	}
}
