/*
 * service.h
 *		The state of idgend, and its parts.
 *
 * One thread serves every request; the library's thread keeps the lease.
 */
#ifndef IDGEND_SERVICE_H
#define IDGEND_SERVICE_H

#include <event2/event.h>
#include <event2/http.h>
#include <stdbool.h>

#include "core/notice.h"
#include "lib/idgen.h"

#define MAX_LISTENERS 8

typedef struct Options
{
	char *registries;
	int listen_count;
	char *listen[MAX_LISTENERS];
	int max_connections;
	int idle_timeout_s;
	idgen_options generator;
} Options;

typedef struct Listener
{
	struct evhttp_bound_socket *socket;
	const char *unix_path; /* to remove at the end, or NULL */
} Listener;

typedef struct Service
{
	Options options;
	idgen *generator;
	struct event_base *events;
	struct evhttp *http;
	int listener_count;
	Listener listeners[MAX_LISTENERS];
	bool draining;

	int connections;
	int64_t connections_refused;
	int64_t ids_issued;
	int64_t replies[6]; /* by the first digit of the status */
} Service;

extern void log_line(const char *level, const char *format, ...)
	IDGEN_PRINTF(2, 3);

extern void read_options(Options *options, int argc, char **argv);
extern void free_options(Options *options);

extern bool open_listeners(Service *service);
extern void close_listeners(Service *service);

extern bool limit_connections(Service *service);

extern void route_request(struct evhttp_request *request, void *service);

extern void write_metrics(const Service *service, struct evbuffer *body);

#endif /* IDGEND_SERVICE_H */
