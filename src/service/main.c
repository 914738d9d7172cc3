/*
 * main.c
 *		The start and the end of idgend.
 */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#include "service/service.h"

/* After SIGTERM, how long open connections have for one last request. */
#define DRAIN_S 2

static void
log_generator(void *argument, idgen_level level, const char *message)
{
	log_line(level == IDGEN_LEVEL_ALERT ? "warning" : "info", "%s", message);
}

static void
start_draining(evutil_socket_t signal_number, short events, void *argument)
{
	Service *service = argument;

	if (service->draining)
		return;
	log_line("info", "stopping");
	service->draining = true;
	close_listeners(service);
	event_base_loopexit(
		service->events,
		&(struct timeval){.tv_sec = service->connections > 0 ? DRAIN_S : 0});
}

/* Batching changes to epoll saves several system calls on every request. */
static struct event_base *
create_event_base(void)
{
	struct event_config *config = event_config_new();
	struct event_base *events;

	if (config == NULL)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK |
									  EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
	events = event_base_new_with_config(config);
	event_config_free(config);
	return events;
}

static bool
serve(Service *service)
{
	struct event *signals[] = {
		evsignal_new(service->events, SIGTERM, start_draining, service),
		evsignal_new(service->events, SIGINT, start_draining, service),
	};
	bool served;

	/* Let every method through, so that a wrong one gets our 405. */
	evhttp_set_allowed_methods(service->http, UINT16_MAX);
	evhttp_set_gencb(service->http, route_request, service);

	served = event_add(signals[0], NULL) == 0 &&
			 event_add(signals[1], NULL) == 0 && limit_connections(service) &&
			 open_listeners(service) &&
			 event_base_dispatch(service->events) == 0;

	close_listeners(service);
	event_free(signals[0]);
	event_free(signals[1]);
	return served;
}

int
main(int argc, char **argv)
{
	static Service service;
	idgen_options *generator_options = &service.options.generator;
	bool served;

	read_options(&service.options, argc, argv);
	signal(SIGPIPE, SIG_IGN);

	/* Each of libevent's 1 kB buffers would make malloc sweep its fast bins. */
	mallopt(M_MXFAST, 0);

	service.events = create_event_base();
	service.http = service.events != NULL ? evhttp_new(service.events) : NULL;
	if (service.http == NULL)
	{
		log_line("error", "could not set up libevent");
		return EXIT_FAILURE;
	}

	/* One request that waited for a lease would stall all the others. */
	generator_options->lease_wait_ms = 0;
	generator_options->log = log_generator;
	if (idgen_open(service.options.registries, generator_options,
				   &service.generator) != IDGEN_OK)
	{
		log_line("error", "%s", idgen_error_message());
		return EXIT_FAILURE;
	}

	served = serve(&service);

	evhttp_free(service.http);
	event_base_free(service.events);
	idgen_close(service.generator);
	free_options(&service.options);
	return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
