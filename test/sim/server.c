/*
 * server.c
 *		Drives the real generator and lease state machine of one server.
 */
#include "sim/world.h"

#define REQUEST_TIMEOUT_MS 2000
#define HALF_OPEN_MS 15000
#define LOCK_TIMEOUT_MS 250

static int64_t wall_ms;

static IdgenWallTime
read_clock(void)
{
	return (IdgenWallTime){.ms = wall_ms};
}

static IdgenTimes
read_times(const World *world, const Server *server)
{
	return (IdgenTimes){
		.last_id_ms = idgen_generator_last_ms(&server->generator),
		.wall_ms = WALL_AT_START_MS + world->now_at + server->clock_offset_ms,
		.monotonic_ms = world->now_at,
	};
}

static void
tick_by(World *world, Server *server, int64_t at)
{
	if (server->tick_at <= at)
		return;
	server->tick_at = at;
	schedule(world, at, EVENT_TICK, number_of(world, server));
}

static void
draw_ids(World *world, Server *server, bool wake_keeper)
{
	int wanted = chance(world, 80) ? 1 : (int) between(world, 1, 70000);
	bool is_short = world->has_short_ids && chance(world, 70);
	IdgenDrawStatus status;
	IdgenDraw draw;

	if (server->callers_paused_until_at > world->now_at)
		return;

	wall_ms = read_times(world, server).wall_ms;
	status = idgen_generator_draw(&server->generator, read_clock,
								  is_short ? wanted * IDGEN_SHORT_STEP : wanted,
								  IDGEN_DEFAULT_CLOCK_WAIT_MS, &draw);
	if (status == IDGEN_DRAW_READY)
	{
		record_ids(world, server, &draw, wall_ms);
		if (is_short)
			record_short_ids(world, server, &draw);
	}
	else if (status != IDGEN_DRAW_WAIT)
	{
		world->last_refusal_at = world->now_at;
		if (wake_keeper)
			tick_by(world, server, world->now_at);
	}
}

/* The registry notices at once, or only when the session has long been idle. */
void
drop_session(World *world, Server *server, int site)
{
	int64_t delay_ms = chance(world, 50) ? 0 : HALF_OPEN_MS;
	Event *end = schedule(world, world->now_at + delay_ms, EVENT_SESSION_END,
						  number_of(world, server));

	end->site = site;
	end->session = server->sessions[site];
	server->sessions[site] = (int) ++world->counter;
}

/* Describe a request, with the reply that its timeout would bring. */
static Event
request_event(World *world, Server *server, const IdgenRequest *request,
			  EventKind kind)
{
	int site = site_of(world, server, request->registry);

	return (Event){
		.kind = kind,
		.server = number_of(world, server),
		.site = site,
		.session = server->sessions[site],
		.keeper_life = server->keeper_life,
		.request = *request,
		.reply = {.registry = request->registry,
				  .serial = request->serial,
				  .outcome = IDGEN_OUTCOME_FAILED},
	};
}

static void
send_request(World *world, Server *server, const IdgenRequest *request)
{
	Event event = request_event(world, server, request, EVENT_REQUEST);

	transmit(world, &event);
	event.kind = EVENT_DEADLINE;
	schedule_copy(world, world->now_at + REQUEST_TIMEOUT_MS, &event);
}

/* The keeper waits for an embedded registry, which may be locked or slow. */
static void
request_embedded(World *world, Server *server, const IdgenRequest *request)
{
	Event event = request_event(world, server, request, EVENT_REPLY);
	bool stalled = !world->calm && chance(world, world->message_fault_percent);

	server->keeper_paused_until_at =
		world->now_at + between(world, 0, stalled ? 12000 : 20);
	if (world->sites[event.site].down_until_at > world->now_at)
		server->keeper_paused_until_at += LOCK_TIMEOUT_MS;
	else
		request_registry(world, &event, &event.reply);
	schedule_copy(world, server->keeper_paused_until_at, &event);
}

void
step_keeper(World *world, Server *server, const IdgenEvent *event)
{
	static IdgenWork work;
	IdgenEvent with_nonce = *event;
	int64_t last_ms = idgen_generator_last_ms(&server->generator);
	bool may_rewind = event->kind == IDGEN_EVENT_REPLY &&
					  server->state.registries.entries[event->reply->registry]
						  .request.accept_clock;

	if (event->kind == IDGEN_EVENT_REPLY)
		record_reply(world, server, event->reply);
	with_nonce.nonce = (int64_t) ++world->counter;
	idgen_lease_step(&server->state, &with_nonce, read_times(world, server),
					 &work);
	if (may_rewind && idgen_generator_last_ms(&server->generator) < last_ms)
	{
		excuse(world, EXCUSE_ACCEPTED_CLOCK);
		server->came_back |= last_ms > FAR_AHEAD_MS;
		server->last_id = -1;
	}
	server->reach_ms =
		idgen_lease_reach_ms(&server->state, read_times(world, server));

	for (int i = 0; i < work.notices.count; i++)
		trace(world, "server %d: %s", number_of(world, server),
			  work.notices.items[i].message);
	for (int i = 0; i < work.request_count; i++)
		(world->embedded ? request_embedded : send_request)(world, server,
															&work.requests[i]);
	if (work.tick_at <= world->now_at)
		violate(world, "the keeper would spin");
	tick_by(world, server, work.tick_at);

	if (work.stopped || world->now_at >= server->give_up_at)
		start_server(world, server);
}

/* Give the keeper its list.  Under other names, it takes them for new ones. */
void
reload_registries(World *world, Server *server, bool renamed)
{
	static const char *const names[2][MAX_SITES] = {{"0", "1", "2", "3"},
													{"a", "b", "c", "d"}};
	IdgenRegistryChange change = {.count =
									  world->embedded ? 1 : world->site_count,
								  .embedded = world->embedded};

	for (int i = 0; i < change.count; i++)
	{
		change.names[i] = names[renamed][site_of(world, server, i)];
		drop_session(world, server, site_of(world, server, i));
	}
	step_keeper(
		world, server,
		&(IdgenEvent){.kind = IDGEN_EVENT_REGISTRIES, .registries = &change});
}

static void
start_keeper(World *world, Server *server, const IdgenHandover *handover)
{
	server->keeper_life++;
	server->give_up_at = INT64_MAX;
	idgen_lease_init(&server->state, &server->generator,
					 idgen_random_next(&world->random),
					 read_times(world, server));
	idgen_lease_take_over(&server->state, handover);
	idgen_lease_follow(&server->state, server->reach_ms,
					   read_times(world, server));
	reload_registries(world, server, false);
}

/* A new keeper finds the generator as the last one left it. */
void
replace_keeper(World *world, Server *server)
{
	IdgenHandover handover = idgen_lease_hand_over(&server->state);

	start_keeper(world, server, &handover);
}

void
start_server(World *world, Server *server)
{
	record_restart(world, server, read_times(world, server).wall_ms);
	idgen_generator_init(&server->generator, world->sequence_bits);
	atomic_store(&server->generator.max_lead_ms, server->max_lead_ms);
	start_keeper(world, server, &(IdgenHandover){0});
}

/* Replace a server with a snapshot of another, less its connections. */
void
resume_copy(World *world, Server *copy, const Server *original)
{
	copy->generator = original->generator;
	copy->state = original->state;
	copy->state.generator = &copy->generator;
	copy->max_lead_ms = original->max_lead_ms;
	copy->last_id = original->last_id;
	copy->started_ms = original->started_ms;
	copy->beyond_lead = original->beyond_lead;
	copy->beyond_reach = original->beyond_reach;
	copy->reach_ms = original->reach_ms;
	copy->give_up_at = original->give_up_at;
	copy->keeper_life++;
	record_copy(world, copy);

	for (int i = 0; i < world->site_count; i++)
	{
		const IdgenRegistry *entry = &copy->state.registries.entries[i];
		Event timeout =
			request_event(world, copy, &entry->request, EVENT_DEADLINE);

		drop_session(world, copy, i);
		if (entry->busy)
			schedule_copy(world, world->now_at, &timeout);
	}
}

static void
handle_keeper_event(World *world, Server *server, const Event *event)
{
	const IdgenRegistry *entry;

	if (event->kind == EVENT_TICK)
	{
		if (server->tick_at > world->now_at)
			return;
		server->tick_at = INT64_MAX;
		step_keeper(world, server, &(IdgenEvent){.kind = IDGEN_EVENT_TICK});
		return;
	}
	if (event->keeper_life != server->keeper_life)
		return;

	entry = &server->state.registries.entries[event->request.registry];
	if (event->kind == EVENT_DEADLINE)
	{
		if (!entry->busy || entry->request.serial != event->request.serial)
			return;
		drop_session(world, server, event->site);
	}
	step_keeper(
		world, server,
		&(IdgenEvent){.kind = IDGEN_EVENT_REPLY, .reply = &event->reply});
}

void
handle_server_event(World *world, const Event *event)
{
	Server *server = &world->servers[event->server];

	if (server->fenced)
		return;
	if (event->kind == EVENT_DRAW)
	{
		/* The edges of a lease are where a mistake would show. */
		int64_t edge_ms = atomic_load(&server->generator.ceiling_ms) -
						  read_times(world, server).wall_ms +
						  between(world, 0, 1);
		int64_t delay_ms = between(world, 1, chance(world, 30) ? 3 : 1500);

		schedule_copy(world,
					  world->now_at + (edge_ms > 0 && edge_ms < delay_ms
										   ? edge_ms
										   : delay_ms),
					  event);
	}
	else if (server->keeper_paused_until_at > world->now_at)
		schedule_copy(world, server->keeper_paused_until_at, event);
	else
		handle_keeper_event(world, server, event);

	/* Callers look in after every step, to see each state that it leaves. */
	draw_ids(world, server, event->kind == EVENT_DRAW);
}
