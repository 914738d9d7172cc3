/*
 * main.c
 *		idgend's startup, event loop and shutdown.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <time.h>

#include "service/service.h"

/* After SIGTERM, how long open connections have for one last request. */
#define DRAIN_MS 2000

/* Positions in the array for poll() */
enum
{
	POLL_SIGNALS,
	POLL_HTTP,
	POLL_HANGUPS,
	POLL_LISTENERS
};

static void
log_generator(void *argument, idgen_level level, const char *message)
{
	log_line(level == IDGEN_LEVEL_ALERT ? "warning" : "info", "%s", message);
}

static int64_t
monotonic_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* Returns a file that is readable once we are asked to stop, or -1. */
static int
catch_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* Sleeps until there is work, or until wake_at at the latest. */
static void
wait_for_work(Service *service, struct pollfd *files, int64_t wake_at)
{
	bool paused = service->now_at < service->accept_again_at;
	MHD_UNSIGNED_LONG_LONG http_ms;

	for (int i = 0; i < service->listener_count; i++)
		files[POLL_LISTENERS + i] = (struct pollfd){
			paused ? -1 : service->listeners[i].socket, POLLIN, 0};
	if (paused)
		wake_at = MIN(wake_at, service->accept_again_at);
	if (MHD_get_timeout(service->http, &http_ms) == MHD_YES)
		wake_at = MIN(wake_at, service->now_at + (int64_t) http_ms);

	poll(files, POLL_LISTENERS + service->listener_count,
		 wake_at == INT64_MAX ? -1 : (int) (wake_at - service->now_at));
	service->now_at = monotonic_ms();
}

/* Serves requests until a signal has come and the connections have drained. */
static void
serve(Service *service, int signals)
{
	struct pollfd files[POLL_LISTENERS + MAX_LISTENERS] = {
		[POLL_SIGNALS] = {signals, POLLIN, 0},
		[POLL_HTTP] = {MHD_get_daemon_info(service->http,
										   MHD_DAEMON_INFO_EPOLL_FD)
						   ->epoll_fd,
					   POLLIN, 0},
		[POLL_HANGUPS] = {service->hangups, POLLIN, 0},
	};
	int64_t stop_at = INT64_MAX;

	service->now_at = monotonic_ms();
	while (!service->draining ||
		   (service->connections > 0 && service->now_at < stop_at))
	{
		int64_t deadline_at = close_expired_connections(service);

		wait_for_work(service, files, MIN(deadline_at, stop_at));
		MHD_run(service->http);
		if (files[POLL_HANGUPS].revents != 0)
			forward_hangups(service);
		for (int i = 0; i < service->listener_count; i++)
			if (files[POLL_LISTENERS + i].revents != 0)
				accept_clients(service, service->listeners[i].socket);

		if (files[POLL_SIGNALS].revents != 0)
		{
			log_line("info", "stopping");
			files[POLL_SIGNALS] = (struct pollfd){.fd = -1};
			close_listeners(service);
			service->draining = true;
			stop_at = service->now_at + DRAIN_MS;
		}
	}
}

static bool
open_generator(Service *service)
{
	idgen_options *options = &service->options.generator;

	/* One request that waited for a lease would stall all the others. */
	options->lease_wait_ms = 0;
	options->log = log_generator;
	if (idgen_open(service->options.registries, options, &service->generator) ==
		IDGEN_OK)
		return true;
	log_line("error", "%s", idgen_error_message());
	return false;
}

int
main(int argc, char **argv)
{
	static Service service;
	int status = EXIT_FAILURE;
	int signals;

	read_options(&service.options, argc, argv);
	signals = catch_signals();
	if (signals < 0)
		log_line("error", "could not catch signals: %s", strerror(errno));
	else if (reserve_files(&service) && start_http(&service))
	{
		if (open_generator(&service) && open_listeners(&service))
		{
			serve(&service, signals);
			status = EXIT_SUCCESS;
		}
		close_listeners(&service);
		stop_http(&service);
		idgen_close(service.generator);
	}
	free_options(&service.options);
	return status;
}
