/*
 * connections.c
 *		What a client may cost us: connections, bytes and time.
 *
 * libevent 2.1 neither counts connections nor announces new ones.  It does ask
 * us for each one's bufferevent, and then makes the connection the argument of
 * that bufferevent's callbacks; so we look there once it has finished.
 */
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "service/service.h"

#define MAX_HEADER_BYTES 8192
#define MAX_BODY_BYTES 1024

/* Bounds what a client can pile up by sending without reading. */
#define MAX_UNREAD_BYTES 32768

/* Listeners, registries, and connections that are about to be refused. */
#define SPARE_FILES 64

static const char refusal[] = "HTTP/1.1 503 Service Unavailable\r\n"
							  "Content-Type: application/json\r\n"
							  "Cache-Control: no-store\r\n"
							  "Retry-After: 1\r\n"
							  "Connection: close\r\n"
							  "\r\n"
							  "{\"error\":\"too_many_connections\","
							  "\"message\":\"too many connections\"}\n";

/* libevent passes one argument to each callback, and admit needs two. */
static Service *service;

/* Connections accepted, but not yet admitted or refused. */
static int arrivals;

static void
set_accepting(bool accepting)
{
	for (int i = 0; i < service->listener_count; i++)
	{
		struct evconnlistener *listener =
			evhttp_bound_socket_get_listener(service->listeners[i].socket);

		if (accepting)
			evconnlistener_enable(listener);
		else
			evconnlistener_disable(listener);
	}
}

static void
on_close(struct evhttp_connection *connection, void *argument)
{
	if (--service->connections == 0 && service->draining)
		event_base_loopexit(service->events, NULL);
}

/* Closing with unread input would reset the connection and lose our answer. */
static void
refuse(struct evhttp_connection *connection, int socket)
{
	char request[MAX_HEADER_BYTES];

	recv(socket, request, sizeof(request), MSG_DONTWAIT);
	send(socket, refusal, sizeof(refusal) - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	evhttp_connection_free(connection);
	service->connections_refused++;
}

static void
admit(evutil_socket_t unused, short events, void *argument)
{
	struct bufferevent *stream = argument;
	void *connection;

	/* NULL if the connection has gone already. */
	bufferevent_getcb(stream, NULL, NULL, NULL, &connection);
	if (connection != NULL &&
		service->connections >= service->options.max_connections)
		refuse(connection, bufferevent_getfd(stream));
	else if (connection != NULL)
	{
		service->connections++;
		evhttp_connection_set_closecb(connection, on_close, NULL);
	}
	bufferevent_decref(stream);

	if (arrivals-- == SPARE_FILES / 2)
		set_accepting(true);
}

/* A burst must not use up the files that the registries need. */
static struct bufferevent *
on_accept(struct event_base *events, void *argument)
{
	struct bufferevent *stream = bufferevent_socket_new(events, -1, 0);

	if (stream == NULL)
		return NULL;
	bufferevent_setwatermark(stream, EV_READ, 0, MAX_UNREAD_BYTES);
	if (event_base_once(events, -1, EV_TIMEOUT, admit, stream, NULL) != 0)
		return stream;

	bufferevent_incref(stream);
	if (++arrivals == SPARE_FILES / 2)
		set_accepting(false);
	return stream;
}

static bool
reserve_files(rlim_t needed)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur >= needed)
		return true;
	limit.rlim_cur = needed;
	if (setrlimit(RLIMIT_NOFILE, &limit) == 0)
		return true;

	log_line(
		"error",
		"%llu open files are needed, and the limit is %llu; raise it or lower --max-connections",
		(unsigned long long) needed, (unsigned long long) limit.rlim_max);
	return false;
}

bool
limit_connections(Service *limited)
{
	service = limited;
	evhttp_set_max_headers_size(service->http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(service->http, MAX_BODY_BYTES);
	evhttp_set_timeout(service->http, service->options.idle_timeout_s);
	evhttp_set_bevcb(service->http, on_accept, NULL);
	return reserve_files(service->options.max_connections + SPARE_FILES);
}
