/*
 * connections.c
 *		The HTTP server, and the limits on each connection's time and memory.
 *
 * libmicrohttpd's own timeout starts again with every byte, so a client that
 * trickles would never meet it.  Here the time runs from one reply to the next.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "service/query.h"
#include "service/service.h"

/* Room for a request's text, for its parsed headers, and for the reply's. */
#define CONNECTION_MEMORY ((size_t) 2 * MAX_HEADER_BYTES)

#define HANGUP_BATCH_SIZE 64

typedef struct Connection
{
	TAILQ_ENTRY(Connection) link;
	int socket;
	int64_t deadline_at;
	bool timed_out; /* it is being closed, and has left by_deadline */
	bool hung_up;	/* the client will send no more */
} Connection;

/* Starts a connection's timeout.  All are equal, so the queue stays sorted. */
static void
set_deadline(Service *service, Connection *connection)
{
	connection->deadline_at =
		service->now_at + service->options.idle_timeout_s * INT64_C(1000);
	TAILQ_INSERT_TAIL(&service->by_deadline, connection, link);
}

static Connection *
track_connection(Service *service, int socket)
{
	Connection *connection = calloc(1, sizeof(*connection));

	if (connection == NULL)
	{
		shutdown(socket, SHUT_RDWR);
		return NULL;
	}
	connection->socket = socket;
	set_deadline(service, connection);

	/* Should this fail, the deadline still ends the connection. */
	epoll_ctl(service->hangups, EPOLL_CTL_ADD, socket,
			  &(struct epoll_event){.events = EPOLLRDHUP | EPOLLONESHOT,
									.data.ptr = connection});
	return connection;
}

static void
on_connection(void *argument, struct MHD_Connection *http, void **context,
			  enum MHD_ConnectionNotificationCode event)
{
	Service *service = argument;
	Connection *connection = *context;

	if (event == MHD_CONNECTION_NOTIFY_STARTED)
	{
		service->connections++;
		*context = track_connection(
			service,
			MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd);
		return;
	}

	service->connections--;
	if (connection != NULL && !connection->timed_out)
		TAILQ_REMOVE(&service->by_deadline, connection, link);
	free(connection);
}

/*
 * Makes libmicrohttpd read the socket once more.  Its epoll is edge-triggered
 * and it stops at a short read, so it misses a hang-up that arrives together
 * with the last bytes.  This raises a new edge, and discards nothing.
 */
static void
repeat_hangup(const Connection *connection)
{
	shutdown(connection->socket, SHUT_RD);
}

/* Restarts a connection's timeout after each reply. */
static void
on_request_end(void *argument, struct MHD_Connection *http, void **started,
			   enum MHD_RequestTerminationCode reason)
{
	Service *service = argument;
	Connection *connection =
		MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	if (connection == NULL || connection->timed_out)
		return;
	TAILQ_REMOVE(&service->by_deadline, connection, link);
	set_deadline(service, connection);
	if (connection->hung_up)
		repeat_hangup(connection);
}

/*
 * Tells libmicrohttpd which clients have hung up.  Call it after MHD_run() has
 * read what they sent before that.
 */
void
forward_hangups(Service *service)
{
	struct epoll_event events[HANGUP_BATCH_SIZE];
	int count = epoll_wait(service->hangups, events, HANGUP_BATCH_SIZE, 0);

	for (int i = 0; i < count; i++)
	{
		Connection *connection = events[i].data.ptr;

		connection->hung_up = true;
		repeat_hangup(connection);
	}
}

/* Closes the connections that have timed out.  Returns the next deadline. */
int64_t
close_expired_connections(Service *service)
{
	Connection *first;

	while ((first = TAILQ_FIRST(&service->by_deadline)) != NULL &&
		   first->deadline_at <= service->now_at)
	{
		TAILQ_REMOVE(&service->by_deadline, first, link);
		first->timed_out = true;
		service->connections_timed_out++;

		/* The socket is libmicrohttpd's, which sees this and closes it. */
		shutdown(first->socket, SHUT_RDWR);
	}
	return first != NULL ? first->deadline_at : INT64_MAX;
}

static size_t
unescape(void *argument, struct MHD_Connection *http, char *text)
{
	return unescape_url(text);
}

bool
start_http(Service *service)
{
	TAILQ_INIT(&service->by_deadline);
	service->hangups = epoll_create1(EPOLL_CLOEXEC);
	if (service->hangups >= 0)
		service->http = MHD_start_daemon(
			MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
			answer_request, service,			   /* every request */
			MHD_OPTION_CONNECTION_LIMIT, UINT_MAX, /* accept.c has ours */
			MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
			MHD_OPTION_NOTIFY_CONNECTION, on_connection, service,
			MHD_OPTION_NOTIFY_COMPLETED, on_request_end, service,
			MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL, MHD_OPTION_END);
	if (service->http == NULL)
		log_line("error", "could not start the HTTP server: %s",
				 strerror(errno));
	return service->http != NULL;
}

void
stop_http(Service *service)
{
	MHD_stop_daemon(service->http);
	close(service->hangups);
}
