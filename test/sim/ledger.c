/*
 * ledger.c
 *		The checks: grants never overlap, every ID lies in a grant of its maker,
 *		carries the true time, and is above the one before.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/world.h"

void
violate(World *world, const char *format, ...)
{
	va_list arguments;

	if (world->violation[0] != '\0')
		return;
	va_start(arguments, format);
	vsnprintf(world->violation, sizeof(world->violation), format, arguments);
	va_end(arguments);
}

void
trace(const World *world, const char *format, ...)
{
	va_list arguments;

	if (!world->trace)
		return;
	printf("# %8.3f ", idgen_seconds(world->now_at));
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

static void
check_overlap(World *world, const Entry *entry)
{
	const IdgenGrant *grant = &entry->grant;

	for (const Entry *other = world->ledger[grant->worker_id]; other != NULL;
		 other = other->earlier)
		if (other != entry && grant->floor_ms < other->grant.ceiling_ms &&
			other->grant.floor_ms < grant->ceiling_ms)
			violate(world, "grants overlap on worker ID %d", grant->worker_id);
}

static void
record_claim(World *world, int server, const IdgenGrant *grant)
{
	Entry **latest = &world->ledger[grant->worker_id];
	Entry *entry = malloc(sizeof(Entry));

	*entry = (Entry){.grant = *grant, .server = server, .earlier = *latest};
	world->totals->grants++;
	world->totals->reused_workers += *latest != NULL;
	*latest = entry;
	check_overlap(world, entry);
}

/* Called as the registry commits, whether or not its reply will arrive. */
void
record_call(World *world, int server, const IdgenCall *call,
			const IdgenReply *reply)
{
	Entry *entry;

	if (reply->outcome != IDGEN_OUTCOME_OK || call->kind == IDGEN_CALL_PROBE)
		return;
	if (call->kind == IDGEN_CALL_CLAIM)
	{
		record_claim(world, server, &reply->grant);
		return;
	}

	entry = world->ledger[call->grant.worker_id];
	while (strcmp(entry->grant.token, call->grant.token) != 0)
		entry = entry->earlier;
	if (entry->released)
		return;

	if (call->kind == IDGEN_CALL_RELEASE)
	{
		entry->released = true;
		entry->grant.ceiling_ms = call->grant.ceiling_ms;
		if (entry->last_id_ms > entry->grant.ceiling_ms)
			violate(world, "worker ID %d was released below an ID",
					call->grant.worker_id);
	}
	else if (reply->grant.ceiling_ms > entry->grant.ceiling_ms)
	{
		entry->grant.ceiling_ms = reply->grant.ceiling_ms;
		check_overlap(world, entry);
	}
}

void
record_ids(World *world, Server *server, const IdgenDraw *draw,
		   int64_t clock_ms)
{
	int64_t last = draw->first + draw->count - 1;
	int worker_id = idgen_id_worker(draw->first, world->sequence_bits);
	Entry *entry = world->ledger[worker_id];

	if (idgen_id_ms(draw->first) != clock_ms ||
		last >> world->sequence_bits != draw->first >> world->sequence_bits)
		violate(world, "ID %" PRId64 " has the wrong time or worker ID", last);
	if (draw->first <= server->last_id)
		violate(world, "ID %" PRId64 " is out of order", draw->first);
	server->last_id = last;
	world->totals->ids += draw->count;

	while (entry != NULL && (clock_ms <= entry->grant.floor_ms ||
							 clock_ms > entry->grant.ceiling_ms))
		entry = entry->earlier;
	if (entry == NULL || &world->servers[entry->server] != server)
		violate(world, "ID %" PRId64 " lies in no grant of its maker", last);
	else if (clock_ms > entry->last_id_ms)
		entry->last_id_ms = clock_ms;
}
