/*
 * embedded.c
 *		Calls to the embedded registry, through SPI.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "extension/embedded.h"
#include "registry/statement.h"

/*
 * The defaults of the database and the superuser must not reach our calls.  A
 * local commit never waits for a standby that may be dead, and the lock timeout
 * bounds the only other wait, so a call cannot hold up a shutdown.
 */
void
idgen_embedded_pin_settings(void)
{
	static const char *const pins[][2] = {
		{"role", "none"},
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"default_tablespace", ""},
		{"session_replication_role", "origin"},
		{"synchronous_commit", "local"},
		{"lock_timeout", "1s"},
		{"transaction_timeout", "0"},
	};

	StartTransactionCommand();
	for (size_t i = 0; i < lengthof(pins); i++)
		if (GetConfigOption(pins[i][0], true, false) != NULL)
			SetConfigOption(pins[i][0], pins[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	CommitTransactionCommand();
}

/* As an extension, the registry adds one harmless line to a dump. */
static void
ensure_registry(void)
{
	if (!OidIsValid(get_extension_oid("idgen_registry", true)) &&
		SPI_execute("CREATE EXTENSION idgen_registry", false, 0) !=
			SPI_OK_UTILITY)
		elog(ERROR, "could not create the embedded registry");
}

static void
execute_statement(const IdgenStatement *statement, const IdgenCall *call,
				  IdgenReply *reply)
{
	Oid types[IDGEN_MAX_PARAMETERS];
	Datum values[IDGEN_MAX_PARAMETERS];
	const char *columns[IDGEN_REPLY_COLUMNS];

	for (int i = 0; i < statement->count; i++)
	{
		types[i] = TEXTOID;
		values[i] = CStringGetTextDatum(statement->parameters[i]);
	}
	if (SPI_execute_with_args(statement->sql, statement->count, types, values,
							  NULL, false, 0) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "the embedded registry returned no row");

	for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
	{
		const char *text =
			SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, i + 1);

		columns[i] = text != NULL ? text : "";
	}
	idgen_reply_parse(reply, call, columns);
}

static void
run_transaction(const IdgenCall *call, IdgenReply *reply)
{
	IdgenStatement statement;

	idgen_statement_build(&statement, call);
	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, statement.sql);
	StartTransactionCommand();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());

	ensure_registry();
	execute_statement(&statement, call, reply);

	SPI_finish();
	PopActiveSnapshot();
	CommitTransactionCommand();
}

/* An error is one failed call: the lease survives it and tries again. */
void
idgen_embedded_call(const IdgenCall *call, IdgenReply *reply)
{
	MemoryContext caller_context = CurrentMemoryContext;

	PG_TRY();
	{
		run_transaction(call, reply);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(caller_context);
		idgen_reply_fail(reply, call, CopyErrorData()->message);
		FlushErrorState();
		AbortCurrentTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(caller_context);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}
