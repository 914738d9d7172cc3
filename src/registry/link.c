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

#include <string.h>

#include "core/notice.h"
#include "registry/clock.h"
#include "registry/statement.h"

#define CONNECT_TIMEOUT_MS 2000 /* for each host */
#define CALL_TIMEOUT_MS 2000

/* Only the registry that is being renewed at needs a session. */
#define MAX_IDLE_MS 4000

/* A session that never ends would block the registry's smart shutdown. */
#define MAX_SESSION_MS 60000

#define MAX_OPTIONS 128

/*
 * Overrides the defaults of the role and the database.  It is sent with every
 * call because, behind a pooler, each may land in another session.  The idle
 * timeout frees the advisory lock of a holder that vanished without a word.
 */
static const char *const preamble[] = {
	"BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE",
	"SET statement_timeout = 0",
	"SET search_path = pg_catalog, pg_temp",
	"SELECT set_config(name, value, false) FROM (VALUES "
	"('client_min_messages', 'warning'), ('lock_timeout', '1s'), "
	"('idle_session_timeout', '15s'), ('transaction_timeout', '0'), "
	"('idle_in_transaction_session_timeout', '5s')) pins (name, value) "
	"WHERE current_setting(name, true) IS NOT NULL",
};

static void
disconnect(IdgenLink *link)
{
	PQfinish(link->connection);
	link->connection = NULL;
}

void
idgen_link_close(IdgenLink *link)
{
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
leave_host(IdgenLink *link, const char *why)
{
	note_trouble(link, why);
	disconnect(link);
	link->host = (link->host + 1) % link->entry.host_count;
}

static void
fail(IdgenLink *link)
{
	idgen_reply_fail(&link->reply, &link->call, link->trouble);
	link->state = IDGEN_LINK_ANSWERED;
}

static void
abandon_call(IdgenLink *link, const char *why)
{
	leave_host(link, why);
	fail(link);
}

/*
 * Left to itself, an asynchronous connection waits for a silent first host
 * forever.  So libpq is given one host at a time, and we keep the deadline.
 */
static PGconn *
start_connection(const IdgenListEntry *entry, int host)
{
	static const char *const per_host[] = {"host", "hostaddr", "port"};
	char items[3][IDGEN_CONNINFO_SIZE];
	const char *keywords[MAX_OPTIONS] = {"fallback_application_name"};
	const char *values[MAX_OPTIONS] = {"idgen"};
	int count = 1;
	PQconninfoOption *options = PQconninfoParse(entry->conninfo, NULL);
	PGconn *connection;

	if (options == NULL)
		return NULL;
	for (PQconninfoOption *o = options;
		 o->keyword != NULL && count < MAX_OPTIONS - 2; o++)
	{
		if (o->val == NULL)
			continue;
		keywords[count] = o->keyword;
		values[count] = o->val;
		for (int i = 0; i < 3; i++)
			if (strcmp(o->keyword, per_host[i]) == 0)
			{
				idgen_list_item(o->val, host, items[i], sizeof(items[i]));
				values[count] = items[i];
			}
		count++;
	}
	keywords[count] = "target_session_attrs";
	values[count] = "primary";

	connection = PQconnectStartParams(keywords, values, false);
	PQconninfoFree(options);
	return connection;
}

static void
try_next_host(IdgenLink *link)
{
	int timeout_ms = link->entry.connect_timeout_s > 0
						 ? link->entry.connect_timeout_s * 1000
						 : CONNECT_TIMEOUT_MS;

	while (link->hosts_tried++ < link->entry.host_count)
	{
		link->connection = start_connection(&link->entry, link->host);
		if (PQstatus(link->connection) != CONNECTION_BAD)
		{
			PQsetNoticeReceiver(link->connection, on_notice, link);
			link->state = IDGEN_LINK_CONNECTING;
			link->awaited_events = POLLOUT;
			link->connected_at = idgen_monotonic_ms();
			link->deadline_at = link->connected_at + timeout_ms;
			return;
		}
		leave_host(link, PQerrorMessage(link->connection));
	}
	fail(link);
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
	bool sent = PQsetnonblocking(link->connection, true) == 0 &&
				PQenterPipelineMode(link->connection);

	link->state = IDGEN_LINK_CALLING;
	link->deadline_at = idgen_monotonic_ms() + CALL_TIMEOUT_MS;
	link->trouble[0] = '\0';
	idgen_reply_fail(&link->reply, &link->call, "the registry returned no row");

	idgen_statement_build(&statement, &link->call);
	for (size_t i = 0; i < sizeof(preamble) / sizeof(preamble[0]); i++)
		sent = sent && queue(link, preamble[i], 0, NULL);
	if (!sent ||
		!queue(link, statement.sql, statement.count, statement.parameters) ||
		!queue(link, "COMMIT", 0, NULL) || !PQpipelineSync(link->connection) ||
		!flush(link))
		abandon_call(link, PQerrorMessage(link->connection));
}

static void
continue_connecting(IdgenLink *link)
{
	switch (PQconnectPoll(link->connection))
	{
		case PGRES_POLLING_OK:
			submit_call(link);
			break;
		case PGRES_POLLING_READING:
			link->awaited_events = POLLIN;
			break;
		case PGRES_POLLING_WRITING:
			link->awaited_events = POLLOUT;
			break;
		default:
			leave_host(link, PQerrorMessage(link->connection));
			try_next_host(link);
			break;
	}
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
	}
	else if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
		note_result(link, result);
	else if (PQntuples(result) == 1 && PQnfields(result) == IDGEN_REPLY_COLUMNS)
	{
		for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
			columns[i] = PQgetvalue(result, 0, i);
		idgen_reply_parse(&link->reply, &link->call, columns);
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

static bool
socket_ready(const IdgenLink *link, short events)
{
	struct pollfd socket = {.fd = PQsocket(link->connection), .events = events};

	return poll(&socket, 1, 0) > 0;
}

void
idgen_link_send(IdgenLink *link, const IdgenCall *call)
{
	link->call = *call;
	link->hosts_tried = 0;
	link->trouble[0] = '\0';

	/* An idle session has nothing to say but goodbye. */
	if (link->connection != NULL &&
		(socket_ready(link, POLLIN) ||
		 idgen_monotonic_ms() - link->connected_at > MAX_SESSION_MS))
		disconnect(link);

	if (link->connection != NULL)
		submit_call(link);
	else
		try_next_host(link);
}

/* Is a call under way, and if so, what socket is it waiting on? */
bool
idgen_link_awaits(const IdgenLink *link, struct pollfd *socket)
{
	*socket = (struct pollfd){.fd = PQsocket(link->connection),
							  .events = link->awaited_events};
	return link->state == IDGEN_LINK_CONNECTING ||
		   link->state == IDGEN_LINK_CALLING;
}

/* Do whatever is possible at once.  True if that completed the call. */
bool
idgen_link_receive(IdgenLink *link, IdgenReply *reply)
{
	int64_t now_at = idgen_monotonic_ms();

	if (link->state == IDGEN_LINK_IDLE && now_at - link->used_at > MAX_IDLE_MS)
		disconnect(link);
	if (link->state == IDGEN_LINK_CONNECTING &&
		socket_ready(link, link->awaited_events))
		continue_connecting(link);
	else if (link->state == IDGEN_LINK_CALLING)
		continue_call(link);

	if (link->state == IDGEN_LINK_CONNECTING && now_at >= link->deadline_at)
	{
		leave_host(link, "timed out while connecting");
		try_next_host(link);
	}
	if (link->state == IDGEN_LINK_CALLING && now_at >= link->deadline_at)
		abandon_call(link, "timed out waiting for an answer");

	if (link->state != IDGEN_LINK_ANSWERED)
		return false;
	*reply = link->reply;
	link->state = IDGEN_LINK_IDLE;
	return true;
}
