/*
 * accept.c
 *		Taking new connections, within the limits on connections and files.
 */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "service/service.h"

/* Files beyond the connections: half for startup, half for the registries. */
#define SPARE_FILES 64

/* A flood of new connections must leave time for the open ones. */
#define ACCEPT_BATCH_SIZE 32

#define PAUSE_MS 100
#define WARNING_INTERVAL_MS 60000

static const char too_many_connections[] =
	"HTTP/1.1 503 Service Unavailable\r\n"
	"Content-Type: application/json\r\n"
	"Cache-Control: no-store\r\n"
	"Retry-After: 1\r\n"
	"Connection: close\r\n"
	"\r\n"
	"{\"error\":\"too_many_connections\","
	"\"message\":\"too many connections\"}\n";

/*
 * Raises the limit on open files as far as it goes, because inherited files
 * count against it too.  Returns false if that is not enough.
 */
bool
reserve_files(Service *service)
{
	int needed = service->options.max_connections + SPARE_FILES;
	struct rlimit limit = {0};
	int files;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	getrlimit(RLIMIT_NOFILE, &limit);

	files = limit.rlim_cur < INT_MAX ? (int) limit.rlim_cur : INT_MAX;
	service->first_reserved_fd = files - SPARE_FILES / 2;
	if (files < needed)
		log_line(
			"error",
			"%d open files are needed, and the limit is %d; raise it or lower --max-connections",
			needed, files);
	return files >= needed;
}

/*
 * Answers with 503 and closes.  It reads the request first, because closing
 * with unread input would reset the connection and lose the answer.
 */
static void
refuse(Service *service, int socket)
{
	char request[MAX_HEADER_BYTES];

	send(socket, too_many_connections, sizeof(too_many_connections) - 1,
		 MSG_NOSIGNAL);
	shutdown(socket, SHUT_WR);
	recv(socket, request, sizeof(request), 0);
	close(socket);
	service->connections_refused++;
}

static void
warn_rate_limited(Service *service, int error)
{
	if (service->now_at < service->warn_again_at)
		return;
	service->warn_again_at = service->now_at + WARNING_INTERVAL_MS;
	log_line("warning", "could not accept a connection: %s", strerror(error));
}

/* Accepts waiting connections, and serves or refuses each. */
void
accept_clients(Service *service, int listener)
{
	for (int i = 0; i < ACCEPT_BATCH_SIZE; i++)
	{
		struct sockaddr_storage peer;
		socklen_t length = sizeof(peer);
		int socket = accept4(listener, (struct sockaddr *) &peer, &length,
							 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (socket < 0)
		{
			/* Pause: the listener stays readable, so a retry would spin. */
			if (errno != EAGAIN && errno != ECONNABORTED)
			{
				warn_rate_limited(service, errno);
				service->accept_again_at = service->now_at + PAUSE_MS;
			}
			return;
		}

		if (service->connections >= service->options.max_connections)
			refuse(service, socket);
		else if (socket >= service->first_reserved_fd)
		{
			/* The kernel gives out the lowest free number, so few are left. */
			warn_rate_limited(service, EMFILE);
			refuse(service, socket);
		}
		else if (MHD_add_connection(service->http, socket,
									(struct sockaddr *) &peer,
									length) != MHD_YES)
			warn_rate_limited(service, errno);
	}
}
