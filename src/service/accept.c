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

/* Half are for our own start, and half stay free for the registries. */
#define SPARE_FILES 64

/* A flood of new connections must leave time for the open ones. */
#define ACCEPTS_PER_TURN 32

#define PAUSE_MS 100
#define WARNING_INTERVAL_MS 60000

static const char refusal[] = "HTTP/1.1 503 Service Unavailable\r\n"
							  "Content-Type: application/json\r\n"
							  "Cache-Control: no-store\r\n"
							  "Retry-After: 1\r\n"
							  "Connection: close\r\n"
							  "\r\n"
							  "{\"error\":\"too_many_connections\","
							  "\"message\":\"too many connections\"}\n";

/* Takes all the files that we may have, since some may be inherited. */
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
	service->first_kept_file = files - SPARE_FILES / 2;
	if (files < needed)
		log_line(
			"error",
			"%d open files are needed, and the limit is %d; raise it or lower --max-connections",
			needed, files);
	return files >= needed;
}

/* Closing with unread input would reset the connection and lose our answer. */
static void
refuse(Service *service, int socket)
{
	char request[MAX_HEADER_BYTES];

	send(socket, refusal, sizeof(refusal) - 1, MSG_NOSIGNAL);
	shutdown(socket, SHUT_WR);
	recv(socket, request, sizeof(request), 0);
	close(socket);
	service->connections_refused++;
}

static void
warn_seldom(Service *service, int error)
{
	if (service->now_at < service->warn_again_at)
		return;
	service->warn_again_at = service->now_at + WARNING_INTERVAL_MS;
	log_line("warning", "could not accept a connection: %s", strerror(error));
}

void
accept_clients(Service *service, int listener)
{
	for (int i = 0; i < ACCEPTS_PER_TURN; i++)
	{
		struct sockaddr_storage peer;
		socklen_t length = sizeof(peer);
		int socket = accept4(listener, (struct sockaddr *) &peer, &length,
							 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (socket < 0)
		{
			/* The listener stays readable, so trying again at once would spin.
			 */
			if (errno != EAGAIN && errno != ECONNABORTED)
			{
				warn_seldom(service, errno);
				service->accept_again_at = service->now_at + PAUSE_MS;
			}
			return;
		}

		if (service->connections >= service->options.max_connections)
			refuse(service, socket);
		else if (socket >= service->first_kept_file)
		{
			/* The kernel gives out the lowest free number, so few are left. */
			warn_seldom(service, EMFILE);
			refuse(service, socket);
		}
		else if (MHD_add_connection(service->http, socket,
									(struct sockaddr *) &peer,
									length) != MHD_YES)
			warn_seldom(service, errno);
	}
}
