/*
 * network.c
 *		Carries requests and replies, and loses, delays or repeats them.
 */
#include <inttypes.h>
#include <stdio.h>

#include "sim/world.h"

static bool
message_fault(World *world)
{
	return !world->calm && chance(world, world->message_fault_percent);
}

void
transmit(World *world, const Event *message)
{
	const Server *server = &world->servers[message->server];

	if (server->cut_off_until_at[message->site] > world->now_at ||
		message_fault(world))
		return;
	schedule_copy(world,
				  world->now_at +
					  between(world, 0, message_fault(world) ? 12000 : 20),
				  message);
	if (message_fault(world))
		schedule_copy(world, world->now_at + between(world, 0, 12000), message);
}

/* Run a request at its registry, and enter what was committed in the ledger. */
void
request_registry(World *world, const Event *event, IdgenReply *reply)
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

	if (event->request.kind == IDGEN_REQUEST_CLAIM)
		snprintf(token, sizeof(token), "%" PRIu64, ++world->counter);
	model_request(&site->model, &event->request, &context, reply);
	record_request(world, event->server, &event->request, reply);

	/* A request that outlived its connection leaves no lock behind. */
	if (event->session != server->sessions[event->site])
		model_end_session(&site->model, event->session);
}

void
handle_request(World *world, const Event *event)
{
	Event answer = *event;

	if (world->sites[event->site].down_until_at > world->now_at)
		return;
	request_registry(world, event, &answer.reply);
	answer.kind = EVENT_REPLY;
	transmit(world, &answer);
}
