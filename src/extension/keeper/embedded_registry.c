/*
 * embedded_registry.c
 *		Requests to the embedded registry, through SPI.
 *
 * The database is not ours alone, so any request can fail.  That costs no ID
 * while the lease lasts, and the error is kept for the callers who come after.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "core/notice.h"
#include "extension/keeper/embedded_registry.h"
#include "client/statement.h"

/* The strongest lock that another process holds or awaits on the registry */
#define DESCRIBE_LOCK_SQL                                                              \
	"SELECT format('Process %s %s a lock on %s in mode %s%s.', l.pid, "                \
	"CASE WHEN l.granted THEN 'holds' ELSE 'waits for' END, c.oid::regclass, l.mode, " \
	"', behind process ' || (pg_blocking_pids(l.pid))[1]) "                            \
	"FROM pg_locks l JOIN pg_class c ON c.oid = l.relation "                           \
	"JOIN pg_database d ON d.oid = l.database AND d.datname = current_database() "     \
	"WHERE c.relnamespace = to_regnamespace('idgen_registry') AND c.relkind = 'r' "    \
	"AND l.mode <> 'AccessShareLock' "                                                 \
	"ORDER BY l.mode LIKE 'Row%', l.granted DESC, c.relname DESC LIMIT 1"

/* The event triggers that fire even for a replica */
#define DESCRIBE_TRIGGERS_SQL                                                  \
	"SELECT 'Event triggers that idgen cannot avoid: ' "                       \
	"|| string_agg(quote_ident(evtname), ', ' ORDER BY evtname) || '.' "       \
	"FROM pg_event_trigger WHERE evtenabled IN ('A', 'R') "                    \
	"AND current_setting('event_triggers', true) IS NULL"

IdgenEmbeddedError idgen_embedded_error;

/* Whether this request has got past creating or upgrading the registry */
static bool installed;

/* Set a parameter, if this server has it. */
static void
set_if_known(const char *name, const char *value, GucAction action)
{
	if (GetConfigOption(name, true, false) != NULL)
		set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, action, true,
						  ERROR, false);
}

/*
 * Keep the defaults of the database and the superuser from our requests.
 *
 * A local commit never waits for a standby that may be dead.  The lock timeout
 * is below the usual deadlock_timeout, so that in a deadlock we give way and a
 * user's command does not.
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
		{"lock_timeout", "250ms"},
		{"transaction_timeout", "0"},
		{"citus.enable_ddl_propagation", "off"},
	};

	StartTransactionCommand();
	for (size_t i = 0; i < lengthof(pins); i++)
		set_if_known(pins[i][0], pins[i][1], GUC_ACTION_SET);
	CommitTransactionCommand();
}

static void
begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit_transaction(void)
{
	SPI_finish();
	PopActiveSnapshot();
	CommitTransactionCommand();
}

/* Return a column of the last query's first row, or "" if there is none. */
static const char *
result_column(int column)
{
	const char *text = NULL;

	if (SPI_processed > 0)
		text = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc,
							column + 1);
	return text != NULL ? text : "";
}

static void
execute_sql(const char *sql)
{
	int result = SPI_execute(sql, false, 0);

	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", sql,
			 SPI_result_code_string(result));
}

/*
 * Create or upgrade the registry, if it needs that.  As an extension it adds
 * one harmless line to a dump.  Event triggers are written for the DDL of
 * users, and may refuse ours or fail under our search_path, so we keep them out
 * of it.
 */
static void
install_registry(void)
{
	long format;

	begin_transaction();
	execute_sql(
		"SELECT extversion FROM pg_extension WHERE extname = 'idgen_registry'");
	format = strtol(result_column(0), NULL, 10);
	if (format < IDGEN_REGISTRY_FORMAT)
	{
		set_if_known("session_replication_role", "replica", GUC_ACTION_LOCAL);
		set_if_known("event_triggers", "off", GUC_ACTION_LOCAL);
		execute_sql(format == 0 ? "CREATE EXTENSION idgen_registry"
								: "ALTER EXTENSION idgen_registry UPDATE");
	}
	commit_transaction();
}

/*
 * Count the promotions that led to this server's timeline.  Timeline numbers
 * skip, but a promoted standby's history is always one longer than its
 * primary's.  If a history file is missing, the oldest number stands in for it.
 */
static int
count_promotions(void)
{
	List *history = readTimeLineHistory(GetWALInsertionTimeLine());
	const TimeLineHistoryEntry *oldest = llast(history);

	return (int) ((oldest->tli - 1 + list_length(history) - 1) & INT_MAX);
}

static void
run_request(const IdgenRequest *request, IdgenReply *reply)
{
	IdgenStatement statement;
	Oid types[IDGEN_MAX_PARAMETERS];
	Datum values[IDGEN_MAX_PARAMETERS];
	const char *columns[IDGEN_REPLY_COLUMNS];

	installed = false;
	install_registry();
	installed = true;

	begin_transaction();
	idgen_statement_build_embedded(&statement, request, count_promotions());
	pgstat_report_activity(STATE_RUNNING, statement.sql);
	for (int i = 0; i < statement.count; i++)
	{
		types[i] = TEXTOID;
		values[i] = CStringGetTextDatum(statement.parameters[i]);
	}
	if (SPI_execute_with_args(statement.sql, statement.count, types, values,
							  NULL, false, 0) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "the embedded registry returned no row");

	for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
		columns[i] = result_column(i);
	idgen_reply_parse(reply, request, columns);
	commit_transaction();
}

/* In a PG_CATCH block: abort the transaction, and return the error. */
static ErrorData *
recover_from_error(MemoryContext context)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	AbortCurrentTransaction();
	RESUME_INTERRUPTS();
	MemoryContextSwitchTo(context);
	return error;
}

/* Make any sentence from the query the error's detail, with this hint. */
static void
add_cause(ErrorData *error, const char *sql, const char *hint)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		begin_transaction();
		execute_sql(sql);
		if (result_column(0)[0] != '\0')
		{
			error->detail = MemoryContextStrdup(context, result_column(0));
			error->hint = MemoryContextStrdup(context, hint);
		}
		commit_transaction();
	}
	PG_CATCH();
	{
		recover_from_error(context);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
}

/* Turn an error into a failed reply, naming what PostgreSQL's message omits. */
static void
report_error(ErrorData *error, const IdgenRequest *request, IdgenReply *reply)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		add_cause(
			error, DESCRIBE_LOCK_SQL,
			"Let that transaction finish, or end it with pg_terminate_backend().");
	else if (!installed && error->sqlerrcode != ERRCODE_DUPLICATE_SCHEMA)
		add_cause(
			error, DESCRIBE_TRIGGERS_SQL,
			"Disable the trigger until idgen has set its registry up, or name another database in \"idgen.database\".");

	idgen_reply_fail(reply, request,
					 psprintf("%s (SQLSTATE %s). %s", error->message,
							  unpack_sql_state(error->sqlerrcode),
							  error->detail != NULL ? error->detail : ""));
	idgen_embedded_error.sqlerrcode = error->sqlerrcode;
	idgen_format_line(idgen_embedded_error.hint,
					  sizeof(idgen_embedded_error.hint), "%s",
					  error->hint != NULL ? error->hint : "");
}

/* Make one request.  An error fails the request, not the process. */
void
idgen_embedded_request(const IdgenRequest *request, IdgenReply *reply)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	idgen_embedded_error = (IdgenEmbeddedError){0};
	PG_TRY();
	{
		run_request(request, reply);
	}
	PG_CATCH();
	{
		error = recover_from_error(context);
	}
	PG_END_TRY();

	MemoryContextSwitchTo(context);
	if (error != NULL)
		report_error(error, request, reply);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}
