/*
 * network.c
 *		Carries calls to the registries and replies back: lost, late or twice.
 */
#include <inttypes.h>
#include <stdio.h>

#include "sim/world.h"

static bool
mishap(World *world)
{
	return !world->calm && chance(world, world->mishap_percent);
}

void
transmit(World *world, const Event *message)
{
	const Server *server = &world->servers[message->server];

	if (server->cut_off_until_at[message->site] > world->now_at ||
		mishap(world))
		return;
	schedule_copy(world,
				  world->now_at + between(world, 0, mishap(world) ? 12000 : 20),
				  message);
	if (mishap(world))
		schedule_copy(world, world->now_at + between(world, 0, 12000), message);
}

void
handle_call(World *world, const Event *event)
{
	Site *site = &world->sites[event->site];
	const Server *server = &world->servers[event->server];
	char token[IDGEN_TOKEN_SIZE] = {0};
	Event answer = *event;
	ModelContext context = {
		.session = event->session,
		.clock_ms = WALL_AT_START_MS + world->now_at +
					(site->model.embedded ? server->clock_offset_ms
										  : site->clock_offset_ms),
		.preferred_worker = site->model.first_worker +
							(int) between(world, 0, site->model.row_count - 1),
		.new_token = token,
	};

	if (site->down_until_at > world->now_at)
		return;
	if (event->call.kind == IDGEN_CALL_CLAIM)
		snprintf(token, sizeof(token), "%" PRIu64, ++world->counter);

	model_call(&site->model, &event->call, &context, &answer.reply);
	record_call(world, event->server, &event->call, &answer.reply);

	/* A call that outlived its connection leaves no lock behind. */
	if (event->session != server->sessions[event->site])
		model_end_session(&site->model, event->session);

	answer.kind = EVENT_REPLY;
	transmit(world, &answer);
}
