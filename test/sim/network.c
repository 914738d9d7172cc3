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

/* Run a request at its registry, and enter what was committed in the ledger. */
void
call_registry(World *world, const Event *event, IdgenReply *reply)
{
	Site *site = &world->sites[event->site];
	const Server *server = &world->servers[event->server];
	char token[IDGEN_TOKEN_SIZE] = {0};
	ModelContext context = {
		.session = event->session,
		.clock_ms =
			WALL_AT_START_MS + world->now_at +
			(world->embedded ? server->clock_offset_ms : site->clock_offset_ms),
		.promotions = site->promotions,
		.preferred_worker = site->model.first_worker +
							(int) between(world, 0, site->model.row_count - 1),
		.new_token = token,
	};

	if (event->call.kind == IDGEN_CALL_CLAIM)
		snprintf(token, sizeof(token), "%" PRIu64, ++world->counter);
	model_call(&site->model, &event->call, &context, reply);
	record_call(world, event->server, &event->call, reply);

	/* A request that outlived its connection leaves no lock behind. */
	if (event->session != server->sessions[event->site])
		model_end_session(&site->model, event->session);
}

void
handle_call(World *world, const Event *event)
{
	Event answer = *event;

	if (world->sites[event->site].down_until_at > world->now_at)
		return;
	call_registry(world, event, &answer.reply);
	answer.kind = EVENT_REPLY;
	transmit(world, &answer);
}
