/*
 * service.h
 *		The state of idgend, and its parts.
 *
 * One thread serves every request; the library's thread keeps the lease.
 * libmicrohttpd speaks HTTP.  We accept the connections, so that they can come
 * from several listeners and be refused with a reply, and we time them.
 */
#ifndef IDGEND_SERVICE_H
#define IDGEND_SERVICE_H

#include <microhttpd.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/queue.h>

#include "lib/idgen.h"

#define MAX_LISTENERS 8
#define MAX_HEADER_BYTES 8192
#define MAX_BODY_BYTES 1024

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
	int socket;
	const char *unix_path; /* to remove at the end, or NULL */
} Listener;

typedef struct Service
{
	Options options;
	idgen *generator;
	struct MHD_Daemon *http;
	int listener_count;
	Listener listeners[MAX_LISTENERS];
	bool draining;

	/* Times named *_at are milliseconds on the monotonic clock. */
	int64_t now_at;			 /* when the event loop last woke */
	int64_t accept_again_at; /* the end of a pause after accept() failed */
	int64_t warn_again_at;	 /* until then, such failures are not logged */

	TAILQ_HEAD(, Connection) by_deadline;
	int hangups;		   /* an epoll set of the connections */
	int first_reserved_fd; /* descriptors from here up are not for clients */

	int connections;
	int64_t connections_refused;
	int64_t connections_timed_out;
	int64_t ids_issued;
	int64_t replies[6]; /* by the first digit of the status */
} Service;

/* log.c */
extern void log_line(const char *level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* options.c */
extern void read_options(Options *options, int argc, char **argv);
extern void free_options(Options *options);

/* listeners.c */
extern bool open_listeners(Service *service);
extern void close_listeners(Service *service);

/* accept.c */
extern bool reserve_files(Service *service);
extern void accept_clients(Service *service, int listener);

/* connections.c */
extern bool start_http(Service *service);
extern void stop_http(Service *service);
extern void forward_hangups(Service *service);
extern int64_t close_expired_connections(Service *service);

/* routes.c; the arguments are those of an MHD_AccessHandlerCallback */
extern enum MHD_Result answer_request(void *service,
									  struct MHD_Connection *connection,
									  const char *target, const char *method,
									  const char *version, const char *body,
									  size_t *body_size, void **started);

/* metrics.c */
extern void write_metrics(const Service *service, FILE *body);

#endif /* IDGEND_SERVICE_H */
