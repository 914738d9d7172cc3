/*
 * dialer.c
 *		Connects to the primary among a registry's hosts, without blocking.
 *
 * Left to itself, an asynchronous libpq connection blocks to look up a name,
 * and waits for a silent first host forever.  So libpq is given one address at
 * a time, and we keep the deadlines.
 */
#include "registry/dialer.h"

#include <arpa/inet.h>
#include <string.h>

#include "core/notice.h"
#include "registry/clock.h"

#define CONNECT_TIMEOUT_S 2 /* for each lookup and each address */
#define MAX_OPTIONS 128

static void
note_trouble(IdgenDialer *dialer, const char *context, const char *what)
{
	if (dialer->trouble[0] == '\0')
		idgen_format_line(dialer->trouble, sizeof(dialer->trouble), "%s%s",
						  context, what);
}

static void
await(IdgenDialer *dialer, int file, short events)
{
	int timeout_s = dialer->entry.connect_timeout_s > 0
						? dialer->entry.connect_timeout_s
						: CONNECT_TIMEOUT_S;

	dialer->awaited = (struct pollfd){.fd = file, .events = events};
	dialer->deadline_at = idgen_monotonic_ms() + timeout_s * 1000;
}

static void
ignore_notice(void *argument, const PGresult *notice)
{
}

/* libpq passes over a keyword whose value is empty. */
static PGconn *
start_connection(const IdgenDialer *dialer, const char *found_address)
{
	const char *keywords[MAX_OPTIONS] = {"fallback_application_name", "host",
										 "hostaddr", "port"};
	const char *values[MAX_OPTIONS] = {"idgen"};
	PQconninfoOption *options = PQconninfoParse(dialer->entry.conninfo, NULL);
	IdgenHost host;
	PGconn *connection;
	int count = 4;

	if (options == NULL)
		return NULL;
	idgen_list_host(options, dialer->host, &host);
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
begin_host(IdgenDialer *dialer)
{
	IdgenLookup **lookup = &dialer->lookups[dialer->host];
	PQconninfoOption *options = PQconninfoParse(dialer->entry.conninfo, NULL);
	IdgenHost host = {0};

	if (options != NULL)
		idgen_list_host(options, dialer->host, &host);
	PQconninfoFree(options);

	dialer->hosts_tried++;
	dialer->addresses_tried = 0;
	if (*lookup == NULL && needs_lookup(&host))
		*lookup = idgen_lookup_start(host.name);
	if (*lookup != NULL)
		await(dialer, idgen_lookup_file(*lookup), POLLIN);
}

static bool
begin_next_address(IdgenDialer *dialer, const IdgenLookup *lookup)
{
	int position = dialer->addresses_tried++;
	const char *address =
		lookup != NULL ? idgen_lookup_address(lookup, position) : NULL;

	if (lookup != NULL && address == NULL)
		note_trouble(dialer, "could not look up the host name: ",
					 idgen_lookup_error(lookup));
	if (lookup != NULL ? address == NULL : position > 0)
		return false;

	dialer->connection = start_connection(dialer, address);
	await(dialer, PQsocket(dialer->connection), POLLOUT);
	return true;
}

static IdgenDialResult
continue_address(IdgenDialer *dialer)
{
	PGconn *connection = dialer->connection;

	if (PQstatus(connection) != CONNECTION_BAD &&
		poll(&dialer->awaited, 1, 0) > 0)
	{
		PostgresPollingStatusType status = PQconnectPoll(connection);

		if (status == PGRES_POLLING_OK)
			return IDGEN_DIAL_CONNECTED;
		dialer->awaited.fd = PQsocket(connection);
		dialer->awaited.events =
			status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
	}

	if (PQstatus(connection) == CONNECTION_BAD)
		note_trouble(dialer, "", PQerrorMessage(connection));
	else if (idgen_monotonic_ms() >= dialer->deadline_at)
		note_trouble(dialer, "", "timed out while connecting");
	else
		return IDGEN_DIAL_WAITING;

	PQfinish(connection);
	dialer->connection = NULL;
	return IDGEN_DIAL_FAILED;
}

static IdgenDialResult
continue_host(IdgenDialer *dialer)
{
	IdgenLookup **lookup = &dialer->lookups[dialer->host];
	IdgenDialResult result = IDGEN_DIAL_FAILED;

	if (*lookup != NULL && !idgen_lookup_done(*lookup))
	{
		if (idgen_monotonic_ms() < dialer->deadline_at)
			return IDGEN_DIAL_WAITING;
		note_trouble(dialer, "", "timed out looking up the host name");
		return IDGEN_DIAL_FAILED;
	}

	while (result == IDGEN_DIAL_FAILED &&
		   (dialer->connection != NULL || begin_next_address(dialer, *lookup)))
		result = continue_address(dialer);

	if (result != IDGEN_DIAL_WAITING)
	{
		idgen_lookup_end(*lookup);
		*lookup = NULL;
	}
	return result;
}

void
idgen_dial_start(IdgenDialer *dialer)
{
	dialer->hosts_tried = 0;
	dialer->trouble[0] = '\0';
	begin_host(dialer);
}

/* Do whatever is possible at once.  A connection becomes the caller's. */
IdgenDialResult
idgen_dial_continue(IdgenDialer *dialer, PGconn **connection)
{
	IdgenDialResult result;

	while ((result = continue_host(dialer)) == IDGEN_DIAL_FAILED)
	{
		idgen_dial_leave_host(dialer);
		if (dialer->hosts_tried == dialer->entry.host_count)
			break;
		begin_host(dialer);
	}
	if (result == IDGEN_DIAL_CONNECTED)
	{
		*connection = dialer->connection;
		dialer->connection = NULL;
	}
	return result;
}

void
idgen_dial_leave_host(IdgenDialer *dialer)
{
	dialer->host = (dialer->host + 1) % dialer->entry.host_count;
}

void
idgen_dial_cancel(IdgenDialer *dialer)
{
	PQfinish(dialer->connection);
	dialer->connection = NULL;
	for (int host = 0; host < IDGEN_MAX_HOSTS; host++)
	{
		idgen_lookup_end(dialer->lookups[host]);
		dialer->lookups[host] = NULL;
	}
}
