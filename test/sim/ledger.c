/*
 * ledger.c
 *		The checks: leases never overlap; every ID lies in a lease of its maker,
 *		carries the true time give or take the lead, and is above the one
 *		before; none comes twice; and of two copies of one lease, one stops.
 *		Short IDs have the time and the worker ID of their draw, and none comes
 *		twice or is backfill's.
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

/* Let something pass, but count it.  Returns true. */
bool
excuse(World *world, Excuse reason)
{
	world->excused[reason] = true;
	return true;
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
	const IdgenLease *lease = &entry->lease;

	for (const Entry *other = world->ledger[lease->worker_id]; other != NULL;
		 other = other->earlier)
		if (other != entry &&
			idgen_max(lease->floor_ms, other->lease.floor_ms) <
				idgen_min(lease->ceiling_ms, other->lease.ceiling_ms))
			violate(world, "leases overlap on worker ID %d", lease->worker_id);
}

static void
record_claim(World *world, int server, const IdgenLease *lease)
{
	Entry **latest = &world->ledger[lease->worker_id];
	Entry *entry = malloc(sizeof(Entry));

	*entry = (Entry){.lease = *lease,
					 .server = server,
					 .highest_ceiling_ms = lease->ceiling_ms,
					 .earlier = *latest};
	trace(world, "server %d claims worker ID %d, from %.3f to %.3f", server,
		  lease->worker_id, idgen_seconds(lease->floor_ms - WALL_AT_START_MS),
		  idgen_seconds(lease->ceiling_ms - WALL_AT_START_MS));
	world->totals->leases++;
	world->totals->reused_workers += *latest != NULL;
	*latest = entry;
	check_overlap(world, entry);
}

static Entry *
find_entry(const World *world, const IdgenLease *lease)
{
	Entry *entry = world->ledger[lease->worker_id];

	while (strcmp(entry->lease.token, lease->token) != 0)
		entry = entry->earlier;
	return entry;
}

static int
count_failovers(const World *world)
{
	int promotions = 0;

	for (int i = 0; i < world->site_count; i++)
		promotions += world->sites[i].promotions;
	return promotions;
}

/*
 * Has another copy surely taken the lease from this server?  Both may confirm a
 * renewal that was under way, and more if a failover forgets the other's.
 */
static bool
is_overtaken(World *world, const Entry *entry, int server)
{
	for (int other = 0; entry->copied && other < world->server_count; other++)
		if (other != server && entry->renewals[other] > 1)
			return count_failovers(world) == entry->failovers_at_copy ||
				   !excuse(world, EXCUSE_COPY_AND_FAILOVER);
	return false;
}

static void
record_release(World *world, Entry *entry, const IdgenRequest *request)
{
	entry->released = true;
	entry->lease.ceiling_ms = request->lease.ceiling_ms;
	if (!entry->copied && entry->last_id_ms > entry->lease.ceiling_ms)
		violate(world, "worker ID %d was released below an ID",
				request->lease.worker_id);
}

/* Called as the registry commits, whether or not its reply will arrive. */
void
record_request(World *world, int server, const IdgenRequest *request,
			   const IdgenReply *reply)
{
	Entry *entry;

	if (request->kind == IDGEN_REQUEST_RENEW ||
		request->kind == IDGEN_REQUEST_RELEASE)
		trace(world,
			  "server %d %s worker ID %d, counter %" PRId64 ", nonce %" PRId64
			  ": outcome %d",
			  server,
			  request->kind == IDGEN_REQUEST_RENEW ? "renews" : "releases",
			  request->lease.worker_id, request->lease.counter,
			  request->lease.nonce, reply->outcome);
	if (reply->outcome == IDGEN_OUTCOME_FAILED)
		violate(world, "an honest request was out of bounds");
	if (reply->outcome == IDGEN_OUTCOME_SKEWED &&
		request->kind == IDGEN_REQUEST_RENEW &&
		world->ledger[request->lease.worker_id] ==
			find_entry(world, &request->lease) &&
		is_overtaken(world, find_entry(world, &request->lease), server))
		violate(world, "a copy with a wrong clock was not told to stop");
	if (reply->outcome != IDGEN_OUTCOME_OK ||
		request->kind == IDGEN_REQUEST_PROBE)
		return;
	if (request->kind == IDGEN_REQUEST_CLAIM)
	{
		record_claim(world, server, &reply->lease);
		return;
	}

	entry = find_entry(world, &request->lease);
	if (is_overtaken(world, entry, server))
		violate(world, "two copies both hold worker ID %d",
				request->lease.worker_id);
	if (request->kind == IDGEN_REQUEST_RELEASE)
	{
		if (!entry->released)
			record_release(world, entry, request);
		return;
	}

	/* Only an embedded lease can shrink, once its holder has trimmed it. */
	entry->highest_ceiling_ms =
		idgen_max(entry->highest_ceiling_ms, reply->lease.ceiling_ms);
	if (!entry->released &&
		(world->embedded || reply->lease.ceiling_ms > entry->lease.ceiling_ms))
	{
		entry->lease.ceiling_ms = reply->lease.ceiling_ms;
		if (entry->last_id_ms > entry->lease.ceiling_ms && !entry->copied)
			violate(world, "worker ID %d was renewed below an ID",
					request->lease.worker_id);
		check_overlap(world, entry);
	}
}

/*
 * May a lease's only holder be told to stop?  After a failover that lost a
 * nonce, a late request with it looks like a copy's, and a holder that is
 * skewed at its next renewal cannot be given the benefit of the doubt.
 */
static bool
may_be_mistaken_for_copy(World *world, const IdgenRequest *request,
						 const IdgenReply *reply)
{
	return count_failovers(world) > 0 &&
		   llabs(request->clock_ms - reply->clock_ms) > MODEL_MAX_SKEW_MS &&
		   excuse(world, EXCUSE_FALSE_ALARM);
}

/* Called as a keeper is about to see a reply. */
void
record_reply(World *world, const Server *server, const IdgenReply *reply)
{
	const IdgenRegistry *registry =
		&server->state.registries.entries[reply->registry];
	const IdgenRequest *request = &registry->request;
	Entry *entry;

	if (!registry->busy || reply->serial != request->serial ||
		request->kind != IDGEN_REQUEST_RENEW)
		return;
	entry = find_entry(world, &request->lease);
	if (!entry->copied && reply->outcome == IDGEN_OUTCOME_COPIED &&
		!may_be_mistaken_for_copy(world, request, reply))
		violate(world, "the only holder of worker ID %d was taken for a copy",
				request->lease.worker_id);
	if (!entry->copied)
		return;
	entry->renewals[number_of(world, server)] +=
		reply->outcome == IDGEN_OUTCOME_OK;
	entry->told_to_stop[number_of(world, server)] |=
		reply->outcome == IDGEN_OUTCOME_COPIED;
}

static void
mark_copied(World *world, const IdgenLease *lease, int server)
{
	Entry *entry = find_entry(world, lease);

	entry->copied = true;
	entry->failovers_at_copy = count_failovers(world);
	entry->told_to_stop[server] = false;
	memset(entry->renewals, 0, sizeof(entry->renewals));
}

/* Called when a server has become a copy of another. */
void
record_copy(World *world, const Server *copy)
{
	const IdgenRegistries *registries = &copy->state.registries;

	world->totals->copies++;
	for (int i = 0; i < registries->count; i++)
		if (registries->entries[i].release_pending)
			mark_copied(world, &registries->entries[i].release,
						number_of(world, copy));
	if (copy->state.holding)
		mark_copied(world, &copy->state.lease, number_of(world, copy));
}

/* A copy may run on to the ceiling that it knows, until it is told to stop. */
static bool
may_use(const Entry *entry, int server, int64_t ms)
{
	if (ms <= entry->lease.floor_ms)
		return false;
	if (entry->copied)
		return ms <= entry->highest_ceiling_ms && !entry->told_to_stop[server];
	return entry->server == server && ms <= entry->lease.ceiling_ms;
}

/* Called as a server starts. */
void
record_restart(World *world, Server *server, int64_t clock_ms)
{
	int64_t last_ms = idgen_id_ms(server->last_id);

	server->started_ms = clock_ms;
	server->beyond_reach |= last_ms > server->reach_ms;
	server->beyond_lead |= last_ms > clock_ms + server->max_lead_ms;
	world->totals->restarts_behind += last_ms >= clock_ms;
}

/* May a server's first ID since a restart be out of order? */
static bool
may_slip(World *world, const Server *server, int64_t clock_ms)
{
	if (server->beyond_lead ||
		clock_ms < server->started_ms - server->max_lead_ms)
		return excuse(world, EXCUSE_BEYOND_LEAD);
	return server->beyond_reach && excuse(world, EXCUSE_BEYOND_REACH);
}

static void
record_run(Runs *runs, Run run)
{
	if (runs->count == runs->capacity)
	{
		runs->capacity = 2 * runs->capacity + 1024;
		runs->items = realloc(runs->items, runs->capacity * sizeof(Run));
	}
	runs->items[runs->count++] = run;
}

static int
compare_runs(const void *a, const void *b)
{
	int64_t first_a = ((const Run *) a)->first;
	int64_t first_b = ((const Run *) b)->first;

	return (first_a > first_b) - (first_a < first_b);
}

/* This follows from the other checks, but rests on none of their reasoning. */
void
check_for_duplicates(World *world, Runs *runs)
{
	const Run *highest = runs->items;

	if (runs->count > 0)
		qsort(runs->items, runs->count, sizeof(Run), compare_runs);
	for (size_t i = 1; i < runs->count; i++)
	{
		const Run *run = &runs->items[i];

		/* A copy can also outlast a release, and meet the next holder. */
		if (run->first <= highest->last &&
			(run->entry->copied || highest->entry->copied))
			excuse(world, EXCUSE_COPIES_REPEAT);
		else if (run->first <= highest->last)
			violate(world, "ID %" PRId64 " was made twice", run->first);
		if (run->last > highest->last)
			highest = run;
	}
}

void
record_ids(World *world, Server *server, const IdgenDraw *draw,
		   int64_t clock_ms)
{
	int64_t last = draw->first + draw->count - 1;
	int64_t ms = idgen_id_ms(last);
	Entry *entry =
		server->state.holding ? find_entry(world, &server->state.lease) : NULL;

	if (ms < clock_ms || ms > clock_ms + server->max_lead_ms ||
		last >> world->sequence_bits != draw->first >> world->sequence_bits)
		violate(world, "ID %" PRId64 " has the wrong time or worker ID", last);
	if (draw->first <= server->last_id && !may_slip(world, server, clock_ms))
		violate(world, "ID %" PRId64 " is out of order", draw->first);
	server->started_ms = 0;
	server->beyond_lead = server->beyond_reach = false;
	server->last_id = last;
	world->totals->ids += draw->count;

	if (entry == NULL ||
		entry->lease.worker_id !=
			idgen_id_worker_id(last, world->sequence_bits) ||
		!may_use(entry, number_of(world, server), ms))
		violate(world, "ID %" PRId64 " lies in no lease of its maker", last);
	else
	{
		entry->last_id_ms = idgen_max(entry->last_id_ms, ms);
		record_run(&world->runs, (Run){draw->first, last, entry});
	}
}

/* Called after record_ids, for a draw whose caller wants short IDs. */
void
record_short_ids(World *world, const Server *server, const IdgenDraw *draw)
{
	int kept_bits = world->sequence_bits - IDGEN_SHORT_DROPPED_BITS;
	int64_t ms = idgen_id_ms(draw->first);
	int64_t lowest = ms << IDGEN_SHORT_TIME_SHIFT |
					 server->state.lease.worker_id << kept_bits;
	IdgenShortIds drawn = idgen_short_ids_of(draw->first, draw->count);
	Run run = {.first = -1};
	int64_t id;

	if (world->violation[0] != '\0')
		return;
	if (!idgen_short_datacenter_fits(idgen_id_datacenter(draw->first)))
	{
		world->totals->short_refusals++;
		return;
	}
	while (idgen_short_take(&drawn, &id))
	{
		if (id >> kept_bits != lowest >> kept_bits ||
			id >> IDGEN_SHORT_TIME_SHIFT != ms)
			violate(world,
					"short ID %" PRId64 " has the wrong time or worker ID", id);
		if (id % 128 == 127)
			violate(world, "short ID %" PRId64 " is backfill's", id);
		run.first = run.first < 0 ? id : run.first;
		run.last = id;
		world->totals->short_ids++;
	}
	run.entry = find_entry(world, &server->state.lease);
	if (run.first >= 0)
		record_run(&world->short_runs, run);
}
