/*
 * session.c
 *		Requests to one shared registry over libpq, without blocking.
 *
 * A request is one pipelined transaction, so a pooler cannot split it and a
 * frozen client cannot hold it open.  It succeeds only if its COMMIT does,
 * with no WARNING: that is all that a server says when its wait for a
 * synchronous standby is cut short.  For the same reason a late request is
 * never cancelled; we drop the connection.
 */
#include "client/session.h"

#include <stdio.h>
#include <string.h>

#include "core/notice.h"
#include "system/clock.h"
#include "client/statement.h"

/*
 * A timeout costs the session, and a new session's first request is its
 * slowest. So each timeout in a row doubles the next, or a registry under
 * strain might never get to answer.
 */
#define REQUEST_TIMEOUT_MS 2000
#define MAX_DOUBLINGS 2

/* Only the registry that is being renewed at needs a session. */
#define MAX_IDLE_MS 4000

/* A session that never ends would block the registry's smart shutdown. */
#define MAX_SESSION_MS 60000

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
disconnect(IdgenSession *session)
{
	PQfinish(session->connection);
	session->connection = NULL;
}

void
idgen_session_close(IdgenSession *session)
{
	idgen_connector_cancel(&session->connector);
	disconnect(session);
	session->state = IDGEN_SESSION_IDLE;
}

static void
note_error(IdgenSession *session, const char *what)
{
	if (session->error[0] == '\0')
		idgen_format_line(session->error, sizeof(session->error), "%s", what);
}

static void
note_result(IdgenSession *session, const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	note_error(session,
			   message != NULL ? message : PQresultErrorMessage(result));
	note_error(session, PQresStatus(PQresultStatus(result)));
}

static void
on_notice(void *argument, const PGresult *notice)
{
	IdgenSession *session = argument;
	const char *severity =
		PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);

	if (session->state == IDGEN_SESSION_WAITING && severity != NULL &&
		(strcmp(severity, "WARNING") == 0 || strcmp(severity, "FATAL") == 0))
		note_result(session, notice);
}

static void
fail(IdgenSession *session, const char *why)
{
	idgen_reply_fail(&session->reply, &session->request, why);
	session->state = IDGEN_SESSION_ANSWERED;
}

static void
abandon_request(IdgenSession *session, const char *why)
{
	note_error(session, why);
	fail(session, session->error);
	disconnect(session);
	idgen_connector_leave_host(&session->connector);
}

static bool
flush(IdgenSession *session)
{
	int unsent = PQflush(session->connection);

	session->awaited_events = unsent > 0 ? POLLIN | POLLOUT : POLLIN;
	return unsent >= 0;
}

static bool
queue(IdgenSession *session, const char *sql, int count,
	  const char *const *values)
{
	return PQsendQueryParams(session->connection, sql, count, NULL, values,
							 NULL, NULL, 0);
}

static void
submit_request(IdgenSession *session)
{
	IdgenStatement statement;
	char pid[16];
	bool sent = PQsetnonblocking(session->connection, true) == 0 &&
				PQenterPipelineMode(session->connection);

	session->state = IDGEN_SESSION_WAITING;
	session->deadline_at =
		idgen_monotonic_ms() + (REQUEST_TIMEOUT_MS << session->doublings);
	session->error[0] = '\0';
	idgen_reply_fail(&session->reply, &session->request,
					 "the registry returned no row");

	idgen_statement_build(&statement, &session->request);
	snprintf(pid, sizeof(pid), "%d", PQbackendPID(session->connection));
	for (size_t i = 0; i < sizeof(preamble) / sizeof(preamble[0]); i++)
		sent = sent && queue(session, preamble[i], 0, NULL);
	if (!sent || !queue(session, session_setup, 1, (const char *[]){pid}) ||
		!queue(session, statement.sql, statement.count, statement.parameters) ||
		!queue(session, "COMMIT", 0, NULL) ||
		!PQpipelineSync(session->connection) || !flush(session))
		abandon_request(session, PQerrorMessage(session->connection));
}

static void
continue_connecting(IdgenSession *session)
{
	IdgenConnectResult result =
		idgen_connector_continue(&session->connector, &session->connection);

	if (result == IDGEN_CONNECT_FAILED)
		fail(session, session->connector.error);
	if (result != IDGEN_CONNECT_CONNECTED)
		return;

	session->connected_at = idgen_monotonic_ms();
	PQsetNoticeReceiver(session->connection, on_notice, session);
	submit_request(session);
}

static void
take_result(IdgenSession *session, const PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);
	const char *columns[IDGEN_REPLY_COLUMNS];

	if (status == PGRES_PIPELINE_SYNC)
	{
		session->state = IDGEN_SESSION_ANSWERED;
		session->used_at = idgen_monotonic_ms();
		session->doublings = 0;
	}
	else if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
		note_result(session, result);
	else if (PQntuples(result) == 1 && PQnfields(result) == IDGEN_REPLY_COLUMNS)
	{
		for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
			columns[i] = PQgetvalue(result, 0, i);
		idgen_reply_parse(&session->reply, &session->request, columns);
	}
}

static void
continue_request(IdgenSession *session)
{
	bool alive = PQconsumeInput(session->connection) && flush(session);
	int nulls = 0;

	/* One NULL follows each statement; two in a row mean nothing is queued. */
	while (alive && session->state == IDGEN_SESSION_WAITING &&
		   session->error[0] == '\0' && !PQisBusy(session->connection) &&
		   nulls < 2)
	{
		PGresult *result = PQgetResult(session->connection);

		nulls = result == NULL ? nulls + 1 : 0;
		if (result != NULL)
			take_result(session, result);
		PQclear(result);
	}

	if (!alive || session->error[0] != '\0')
		abandon_request(session, PQerrorMessage(session->connection));
}

/* Is the connection too old, or closed?  Input on an idle one means closed. */
static bool
needs_new_connection(const IdgenSession *session)
{
	struct pollfd socket = {.fd = PQsocket(session->connection),
							.events = POLLIN};

	return poll(&socket, 1, 0) > 0 ||
		   idgen_monotonic_ms() - session->connected_at > MAX_SESSION_MS;
}

void
idgen_session_send(IdgenSession *session, const IdgenRequest *request)
{
	session->request = *request;
	if (session->connection != NULL && !needs_new_connection(session))
	{
		submit_request(session);
		return;
	}
	disconnect(session);
	session->state = IDGEN_SESSION_CONNECTING;
	idgen_connector_start(&session->connector);
}

/* Is a request under way, and if so, what is it waiting on and until when? */
bool
idgen_session_awaits(const IdgenSession *session, struct pollfd *socket,
					 int64_t *deadline_at)
{
	if (session->state == IDGEN_SESSION_CONNECTING)
	{
		*socket = session->connector.awaited;
		*deadline_at = session->connector.deadline_at;
		return true;
	}
	*socket = (struct pollfd){.fd = PQsocket(session->connection),
							  .events = session->awaited_events};
	*deadline_at = session->deadline_at;
	return session->state == IDGEN_SESSION_WAITING;
}

/* Do whatever is possible at once.  True if that completed the request. */
bool
idgen_session_receive(IdgenSession *session, IdgenReply *reply)
{
	int64_t now_at = idgen_monotonic_ms();

	if (session->state == IDGEN_SESSION_IDLE &&
		now_at - session->used_at > MAX_IDLE_MS)
		disconnect(session);
	else if (session->state == IDGEN_SESSION_CONNECTING)
		continue_connecting(session);
	else if (session->state == IDGEN_SESSION_WAITING)
		continue_request(session);

	if (session->state == IDGEN_SESSION_WAITING &&
		now_at >= session->deadline_at)
	{
		abandon_request(session, "timed out waiting for an answer");
		if (session->doublings < MAX_DOUBLINGS)
			session->doublings++;
	}

	if (session->state != IDGEN_SESSION_ANSWERED)
		return false;
	*reply = session->reply;
	session->state = IDGEN_SESSION_IDLE;
	return true;
}
