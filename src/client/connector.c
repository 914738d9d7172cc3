/*
 * connector.c
 *		Connects to the primary among a registry's hosts, without blocking.
 *
 * Left to itself, an asynchronous libpq connection blocks to look up a name,
 * and waits for a silent first host forever.  So libpq is given one address at
 * a time, and we keep the deadlines.
 */
#include "client/connector.h"

#include <arpa/inet.h>
#include <string.h>

#include "core/notice.h"
#include "system/clock.h"

#define CONNECT_TIMEOUT_S 2 /* for each lookup and each address */
#define MAX_OPTIONS 128

static void
note_error(IdgenConnector *connector, const char *context, const char *what)
{
	if (connector->error[0] == '\0')
		idgen_format_line(connector->error, sizeof(connector->error), "%s%s",
						  context, what);
}

static void
await(IdgenConnector *connector, int file, short events)
{
	int timeout_s = connector->entry.connect_timeout_s > 0
						? connector->entry.connect_timeout_s
						: CONNECT_TIMEOUT_S;

	connector->awaited = (struct pollfd){.fd = file, .events = events};
	connector->deadline_at = idgen_monotonic_ms() + timeout_s * 1000;
}

static void
ignore_notice(void *argument, const PGresult *notice)
{
}

/* libpq passes over a keyword whose value is empty. */
static PGconn *
start_connection(const IdgenConnector *connector, const char *found_address)
{
	const char *keywords[MAX_OPTIONS] = {"fallback_application_name", "host",
										 "hostaddr", "port"};
	const char *values[MAX_OPTIONS] = {"idgen"};
	PQconninfoOption *options =
		PQconninfoParse(connector->entry.conninfo, NULL);
	IdgenHost host;
	PGconn *connection;
	int count = 4;

	if (options == NULL)
		return NULL;
	idgen_list_host(options, connector->host, &host);
	values[1] = host.name;
	values[2] = found_address != NULL ? found_address : host.address;
	values[3] = host.port;

	for (PQconninfoOption *o = options;
		 o->keyword != NULL && count < MAX_OPTIONS - 2; o++)
		if (o->val != NULL && strcmp(o->keyword, "host") != 0 &&
			strcmp(o->keyword, "hostaddr") != 0 &&
			strcmp(o->keyword, "port") != 0)
		{
			keywords[count] = o->keyword;
			values[count++] = o->val;
		}
	keywords[count] = "target_session_attrs";
	values[count] = "primary";

	connection = PQconnectStartParams(keywords, values, false);
	PQsetNoticeReceiver(connection, ignore_notice, NULL);
	PQconninfoFree(options);
	return connection;
}

/* Not for a socket's directory, an address, or a host left to libpq. */
static bool
needs_lookup(const IdgenHost *host)
{
	struct in6_addr address;

	return host->address[0] == '\0' && strchr("/@", host->name[0]) == NULL &&
		   inet_pton(AF_INET, host->name, &address) != 1 &&
		   inet_pton(AF_INET6, host->name, &address) != 1;
}

static void
begin_host(IdgenConnector *connector)
{
	IdgenLookup **lookup = &connector->lookups[connector->host];
	PQconninfoOption *options =
		PQconninfoParse(connector->entry.conninfo, NULL);
	IdgenHost host = {0};

	if (options != NULL)
		idgen_list_host(options, connector->host, &host);
	PQconninfoFree(options);

	connector->hosts_tried++;
	connector->addresses_tried = 0;
	if (*lookup == NULL && needs_lookup(&host))
		*lookup = idgen_lookup_start(host.name);
	if (*lookup != NULL)
		await(connector, idgen_lookup_file(*lookup), POLLIN);
}

static bool
begin_next_address(IdgenConnector *connector, const IdgenLookup *lookup)
{
	int position = connector->addresses_tried++;
	const char *address =
		lookup != NULL ? idgen_lookup_address(lookup, position) : NULL;

	if (lookup != NULL && address == NULL)
		note_error(connector, "could not look up the host name: ",
				   idgen_lookup_error(lookup));
	if (lookup != NULL ? address == NULL : position > 0)
		return false;

	connector->connection = start_connection(connector, address);
	await(connector, PQsocket(connector->connection), POLLOUT);
	return true;
}

static IdgenConnectResult
continue_address(IdgenConnector *connector)
{
	PGconn *connection = connector->connection;

	if (PQstatus(connection) != CONNECTION_BAD &&
		poll(&connector->awaited, 1, 0) > 0)
	{
		PostgresPollingStatusType status = PQconnectPoll(connection);

		if (status == PGRES_POLLING_OK)
			return IDGEN_CONNECT_CONNECTED;
		connector->awaited.fd = PQsocket(connection);
		connector->awaited.events =
			status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
	}

	if (PQstatus(connection) == CONNECTION_BAD)
		note_error(connector, "", PQerrorMessage(connection));
	else if (idgen_monotonic_ms() >= connector->deadline_at)
		note_error(connector, "", "timed out while connecting");
	else
		return IDGEN_CONNECT_WAITING;

	PQfinish(connection);
	connector->connection = NULL;
	return IDGEN_CONNECT_FAILED;
}

static IdgenConnectResult
continue_host(IdgenConnector *connector)
{
	IdgenLookup **lookup = &connector->lookups[connector->host];
	IdgenConnectResult result = IDGEN_CONNECT_FAILED;

	if (*lookup != NULL && !idgen_lookup_done(*lookup))
	{
		if (idgen_monotonic_ms() < connector->deadline_at)
			return IDGEN_CONNECT_WAITING;
		note_error(connector, "", "timed out looking up the host name");
		return IDGEN_CONNECT_FAILED;
	}

	while (result == IDGEN_CONNECT_FAILED &&
		   (connector->connection != NULL ||
			begin_next_address(connector, *lookup)))
		result = continue_address(connector);

	if (result != IDGEN_CONNECT_WAITING)
	{
		idgen_lookup_end(*lookup);
		*lookup = NULL;
	}
	return result;
}

void
idgen_connector_start(IdgenConnector *connector)
{
	connector->hosts_tried = 0;
	connector->error[0] = '\0';
	begin_host(connector);
}

/* Do whatever is possible at once.  A connection becomes the caller's. */
IdgenConnectResult
idgen_connector_continue(IdgenConnector *connector, PGconn **connection)
{
	IdgenConnectResult result;

	while ((result = continue_host(connector)) == IDGEN_CONNECT_FAILED)
	{
		idgen_connector_leave_host(connector);
		if (connector->hosts_tried == connector->entry.host_count)
			break;
		begin_host(connector);
	}
	if (result == IDGEN_CONNECT_CONNECTED)
	{
		*connection = connector->connection;
		connector->connection = NULL;
	}
	return result;
}

void
idgen_connector_leave_host(IdgenConnector *connector)
{
	connector->host = (connector->host + 1) % connector->entry.host_count;
}

void
idgen_connector_cancel(IdgenConnector *connector)
{
	PQfinish(connector->connection);
	connector->connection = NULL;
	for (int host = 0; host < IDGEN_MAX_HOSTS; host++)
	{
		idgen_lookup_end(connector->lookups[host]);
		connector->lookups[host] = NULL;
	}
}
