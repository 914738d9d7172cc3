/*
 * link.c
 *		Calls to one shared registry over libpq, without blocking.
 *
 * A call is one pipelined transaction, so a pooler cannot split it and a frozen
 * client cannot hold it open.  It succeeds only if its COMMIT does, with no
 * WARNING: that is all that a server says when its wait for a synchronous
 * standby is cut short.  For the same reason a late call is never cancelled;
 * we drop the connection.
 */
#include "registry/link.h"

#include <stdio.h>
#include <string.h>

#include "core/notice.h"
#include "registry/clock.h"
#include "registry/statement.h"

/*
 * A timeout costs the session, and a new session's first call is its slowest.
 * So each timeout in a row doubles the next, or a registry under strain might
 * never get to answer.
 */
#define CALL_TIMEOUT_MS 2000
#define MAX_DOUBLINGS 2

/* Only the registry that is being renewed at needs a session. */
#define MAX_IDLE_MS 4000

/* A session that never ends would block the registry's smart shutdown. */
#define MAX_SESSION_MS 60000

#define UNDEFINED_FUNCTION "42883"

/*
 * Overrides the defaults of the role and the database, for one transaction:
 * behind a pooler, the session goes on to other clients.
 */
static const char *const preamble[] = {
	"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE",
	"SET LOCAL statement_timeout = 0",
	"SET LOCAL search_path = pg_catalog, pg_temp",
	"SELECT set_config(name, value, true) FROM (VALUES "
	"('client_min_messages', 'warning'), ('lock_timeout', '1s'), "
	"('transaction_timeout', '0'), "
	"('idle_in_transaction_session_timeout', '5s')) pins (name, value) "
	"WHERE current_setting(name, true) IS NOT NULL",
};

/*
 * A session of our own holds the lease's advisory lock, which an idle timeout
 * frees if we vanish.  A pooler gives itself away by reporting a process ID
 * that is not the server's; the registry then takes no lock.
 */
static const char *const session_setup =
	"SELECT CASE WHEN pg_backend_pid() = $1::int8 "
	"THEN set_config('idle_session_timeout', '15s', false) "
	"ELSE set_config('idgen_registry.pooled', 'true', true) END";

static void
disconnect(IdgenLink *link)
{
	PQfinish(link->connection);
	link->connection = NULL;
}

void
idgen_link_close(IdgenLink *link)
{
	idgen_dial_cancel(&link->dialer);
	disconnect(link);
	link->state = IDGEN_LINK_IDLE;
}

static void
note_trouble(IdgenLink *link, const char *what)
{
	if (link->trouble[0] == '\0')
		idgen_format_line(link->trouble, sizeof(link->trouble), "%s", what);
}

static void
note_result(IdgenLink *link, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	note_trouble(link,
				 message != NULL ? message : PQresultErrorMessage(result));
	note_trouble(link, PQresStatus(PQresultStatus(result)));
}

static void
on_notice(void *argument, const PGresult *notice)
{
	IdgenLink *link = argument;
	const char *severity =
		PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);

	if (link->state == IDGEN_LINK_CALLING && severity != NULL &&
		(strcmp(severity, "WARNING") == 0 || strcmp(severity, "FATAL") == 0))
		note_result(link, notice);
}

static void
fail(IdgenLink *link, const char *why)
{
	idgen_reply_fail(&link->reply, &link->call, why);
	link->state = IDGEN_LINK_ANSWERED;
}

static void
abandon_call(IdgenLink *link, const char *why)
{
	note_trouble(link, why);
	fail(link, link->trouble);
	disconnect(link);
	idgen_dial_leave_host(&link->dialer);
}

static bool
flush(IdgenLink *link)
{
	int unsent = PQflush(link->connection);

	link->awaited_events = unsent > 0 ? POLLIN | POLLOUT : POLLIN;
	return unsent >= 0;
}

static bool
queue(IdgenLink *link, const char *sql, int count, const char *const *values)
{
	return PQsendQueryParams(link->connection, sql, count, NULL, values, NULL,
							 NULL, 0);
}

static void
submit_call(IdgenLink *link)
{
	IdgenStatement statement;
	char pid[16];
	bool sent = PQsetnonblocking(link->connection, true) == 0 &&
				PQenterPipelineMode(link->connection);

	link->state = IDGEN_LINK_CALLING;
	link->deadline_at =
		idgen_monotonic_ms() + (CALL_TIMEOUT_MS << link->doublings);
	link->trouble[0] = '\0';
	idgen_reply_fail(&link->reply, &link->call, "the registry returned no row");

	idgen_statement_build(&statement, &link->call, link->format);
	snprintf(pid, sizeof(pid), "%d", PQbackendPID(link->connection));
	for (size_t i = 0; i < sizeof(preamble) / sizeof(preamble[0]); i++)
		sent = sent && queue(link, preamble[i], 0, NULL);
	if (!sent || !queue(link, session_setup, 1, (const char *[]){pid}) ||
		!queue(link, statement.sql, statement.count, statement.parameters) ||
		!queue(link, "COMMIT", 0, NULL) || !PQpipelineSync(link->connection) ||
		!flush(link))
		abandon_call(link, PQerrorMessage(link->connection));
}

static void
continue_connecting(IdgenLink *link)
{
	IdgenDialResult result =
		idgen_dial_continue(&link->dialer, &link->connection);

	if (result == IDGEN_DIAL_FAILED)
		fail(link, link->dialer.trouble);
	if (result != IDGEN_DIAL_CONNECTED)
		return;

	link->connected_at = idgen_monotonic_ms();
	PQsetNoticeReceiver(link->connection, on_notice, link);
	submit_call(link);
}

static void
take_result(IdgenLink *link, const PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);
	const char *columns[IDGEN_REPLY_COLUMNS];

	if (status == PGRES_PIPELINE_SYNC)
	{
		link->state = IDGEN_LINK_ANSWERED;
		link->used_at = idgen_monotonic_ms();
		link->doublings = 0;
	}
	else if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
	{
		const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

		/* It has gone back to format 1, or has not told us its format yet. */
		if (sqlstate != NULL && strcmp(sqlstate, UNDEFINED_FUNCTION) == 0)
			link->format = 1;
		note_result(link, result);
	}
	else if (PQntuples(result) == 1 && PQnfields(result) == IDGEN_REPLY_COLUMNS)
	{
		for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
			columns[i] = PQgetvalue(result, 0, i);
		idgen_reply_parse(&link->reply, &link->call, columns);
		link->format = link->reply.format;
	}
}

static void
continue_call(IdgenLink *link)
{
	bool alive = PQconsumeInput(link->connection) && flush(link);
	int nulls = 0;

	/* One NULL follows each statement; two in a row mean nothing is queued. */
	while (alive && link->state == IDGEN_LINK_CALLING &&
		   link->trouble[0] == '\0' && !PQisBusy(link->connection) && nulls < 2)
	{
		PGresult *result = PQgetResult(link->connection);

		nulls = result == NULL ? nulls + 1 : 0;
		if (result != NULL)
			take_result(link, result);
		PQclear(result);
	}

	if (!alive || link->trouble[0] != '\0')
		abandon_call(link, PQerrorMessage(link->connection));
}

/* An idle session has nothing to say but goodbye. */
static bool
session_is_spent(const IdgenLink *link)
{
	struct pollfd socket = {.fd = PQsocket(link->connection), .events = POLLIN};

	return poll(&socket, 1, 0) > 0 ||
		   idgen_monotonic_ms() - link->connected_at > MAX_SESSION_MS;
}

void
idgen_link_send(IdgenLink *link, const IdgenCall *call)
{
	link->call = *call;
	if (link->connection != NULL && !session_is_spent(link))
	{
		submit_call(link);
		return;
	}
	disconnect(link);
	link->state = IDGEN_LINK_CONNECTING;
	idgen_dial_start(&link->dialer);
}

/* Is a call under way, and if so, what is it waiting on and until when? */
bool
idgen_link_awaits(const IdgenLink *link, struct pollfd *socket,
				  int64_t *deadline_at)
{
	if (link->state == IDGEN_LINK_CONNECTING)
	{
		*socket = link->dialer.awaited;
		*deadline_at = link->dialer.deadline_at;
		return true;
	}
	*socket = (struct pollfd){.fd = PQsocket(link->connection),
							  .events = link->awaited_events};
	*deadline_at = link->deadline_at;
	return link->state == IDGEN_LINK_CALLING;
}

/* Do whatever is possible at once.  True if that completed the call. */
bool
idgen_link_receive(IdgenLink *link, IdgenReply *reply)
{
	int64_t now_at = idgen_monotonic_ms();

	if (link->state == IDGEN_LINK_IDLE && now_at - link->used_at > MAX_IDLE_MS)
		disconnect(link);
	else if (link->state == IDGEN_LINK_CONNECTING)
		continue_connecting(link);
	else if (link->state == IDGEN_LINK_CALLING)
		continue_call(link);

	if (link->state == IDGEN_LINK_CALLING && now_at >= link->deadline_at)
	{
		abandon_call(link, "timed out waiting for an answer");
		if (link->doublings < MAX_DOUBLINGS)
			link->doublings++;
	}

	if (link->state != IDGEN_LINK_ANSWERED)
		return false;
	*reply = link->reply;
	link->state = IDGEN_LINK_IDLE;
	return true;
}
