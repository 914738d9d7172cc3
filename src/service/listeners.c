/*
 * listeners.c
 *		The listening sockets.
 */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "service/query.h"
#include "service/service.h"

#define UNIX_PREFIX "unix:"

/* Binds and listens.  Like the listen_* functions, returns an error or NULL. */
static const char *
bind_listener(Listener *listener, const void *address, socklen_t length)
{
	int family = ((const struct sockaddr *) address)->sa_family;
	int bound = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const char *error;

	if (bound < 0)
		return strerror(errno);
	if (setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ==
			0 &&
		bind(bound, address, length) == 0 && listen(bound, SOMAXCONN) == 0)
	{
		listener->socket = bound;
		return NULL;
	}
	error = strerror(errno);
	close(bound);
	return error;
}

/* Removes a socket file that nobody listens on, as a crash leaves behind. */
static void
remove_stale_socket(const struct sockaddr_un *address)
{
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct stat file;

	if (probe < 0)
		return;
	if (lstat(address->sun_path, &file) == 0 && S_ISSOCK(file.st_mode) &&
		connect(probe, (const struct sockaddr *) address, sizeof(*address)) !=
			0 &&
		errno == ECONNREFUSED)
		unlink(address->sun_path);
	close(probe);
}

static const char *
listen_unix(Listener *listener, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const char *error;

	if (path[0] == '\0' || strlen(path) >= sizeof(address.sun_path))
		return "the path must be 1 to 107 bytes long";
	memcpy(address.sun_path, path, strlen(path) + 1);
	remove_stale_socket(&address);

	error = bind_listener(listener, &address, sizeof(address));
	if (error != NULL)
		return error;
	listener->unix_path = path;
	log_line("info", "listening on " UNIX_PREFIX "%s", path);
	return NULL;
}

/* Logs a socket's address, with the port that the kernel chose for port 0. */
static void
log_address(int socket)
{
	struct sockaddr_storage address = {0};
	socklen_t length = sizeof(address);
	char host[NI_MAXHOST] = "";
	char port[NI_MAXSERV] = "";

	getsockname(socket, (struct sockaddr *) &address, &length);
	getnameinfo((struct sockaddr *) &address, length, host, sizeof(host), port,
				sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	log_line("info", "listening on %s%s%s:%s",
			 address.ss_family == AF_INET6 ? "[" : "", host,
			 address.ss_family == AF_INET6 ? "]" : "", port);
}

/* Listens on HOST:PORT or [ADDRESS]:PORT.  The host defaults to loopback. */
static const char *
listen_tcp(Listener *listener, const char *text)
{
	const char *colon = strrchr(text, ':');
	const char *port = colon != NULL ? colon + 1 : text;
	int bracket = text[0] == '[' && colon != NULL && colon[-1] == ']';
	char host[NI_MAXHOST] = "127.0.0.1";
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	const char *error;
	int64_t number;
	int lookup_result;

	if (!parse_number(port, 65535, &number) || strchr(text, '/') != NULL)
		return "expected HOST:PORT, with a port up to 65535, or unix:PATH";
	if (colon != NULL && colon > text)
		snprintf(host, sizeof(host), "%.*s", (int) (colon - text) - 2 * bracket,
				 text + bracket);

	lookup_result = getaddrinfo(host, port, &hints, &found);
	if (lookup_result != 0)
		return gai_strerror(lookup_result);
	error = bind_listener(listener, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	if (error != NULL)
		return error;
	log_address(listener->socket);
	return NULL;
}

bool
open_listeners(Service *service)
{
	for (int i = 0; i < service->options.listen_count; i++)
	{
		const char *text = service->options.listen[i];
		Listener *listener = &service->listeners[i];
		const char *error =
			strncasecmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0
				? listen_unix(listener, text + strlen(UNIX_PREFIX))
				: listen_tcp(listener, text);

		if (error != NULL)
		{
			log_line("error", "could not listen on \"%s\": %s", text, error);
			return false;
		}
		service->listener_count++;
	}
	return true;
}

void
close_listeners(Service *service)
{
	while (service->listener_count > 0)
	{
		const Listener *listener =
			&service->listeners[--service->listener_count];

		if (listener->unix_path != NULL)
			unlink(listener->unix_path);
		close(listener->socket);
	}
}
