/*
 * sim.c
 *		Usage: sim [FIRST_SEED [COUNT]]
 *
 * Runs one world for each seed: a minute or two of faults, then a recovery.  A
 * run of a single seed prints a trace.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "sim/world.h"
#include "unit/tap.h"

#define DEFAULT_SEEDS 5000
#define FAULTY_MS 60000

/* The longest pause, clock error, lease, grace and quarantine, end to end. */
#define RECOVERY_MS 400000
#define STEADY_MS 10000

#define SHORT_EVERY 4
#define HUGE_FLEET 1024
#define HUGE_EVERY 2500

/* Each registry has about twice as many worker IDs as it is home to servers. */
static void
build_sites(World *world)
{
	int homed =
		(world->server_count + world->site_count - 1) / world->site_count;
	int machines = 1 << (IDGEN_DATACENTER_SHIFT - world->sequence_bits);
	int datacenters = (2 * homed + machines - 1) / machines;

	for (int i = 0; i < world->site_count; i++)
	{
		Model *model = &world->sites[i].model;

		model_init(model, i * datacenters, datacenters, world->sequence_bits);
		model->embedded = world->embedded;
		model->lease_ms =
			world->embedded
				? MODEL_EMBEDDED_LEASE_MS
				: between(world, 1000, chance(world, 50) ? 30000 : 120000);
		model->grace_ms =
			world->embedded || (world->wild_clocks && chance(world, 60)) ? 0
																		 : 5000;
		model->lineage_checked_ms = WALL_AT_START_MS;
		model_copy(&world->sites[i].standby, model);
	}
}

static void
choose_shape(World *world, uint64_t seed)
{
	world->site_count = world->server_count = 1;
	world->has_short_ids = seed % SHORT_EVERY == 0;
	if (seed % HUGE_EVERY == 0)
	{
		world->sequence_bits = 8;
		world->site_count = (int) between(world, 2, MAX_SITES);
		world->server_count = HUGE_FLEET;
	}
	else if (chance(world, 25))
	{
		world->embedded = true;
		world->sequence_bits = chance(world, 40) ? IDGEN_DEFAULT_SEQUENCE_BITS
												 : (int) between(world, 13, 16);
		world->restarts_often = chance(world, 30);
	}
	else
	{
		world->sequence_bits = (int) between(world, 15, 16);
		world->site_count =
			(int) between(world, 1, chance(world, 50) ? 2 : MAX_SITES);
		world->server_count = (int) between(world, 1, 6);
		world->copies_memory = chance(world, 30);
	}
	world->wild_clocks = world->embedded || chance(world, 50);
	world->message_fault_percent =
		chance(world, 30) ? 0 : (int) between(world, 1, 25);
}

static int
choose_lead_ms(World *world)
{
	if (chance(world, 60))
		return IDGEN_DEFAULT_CLOCK_LEAD_MS;
	return chance(world, 50) ? 0 : (int) between(world, 1, 30000);
}

static void
build_world(World *world, uint64_t seed)
{
	choose_shape(world, seed);
	if (world->server_count > world->totals->most_servers)
		world->totals->most_servers = world->server_count;

	build_sites(world);
	world->ledger =
		calloc(idgen_max_worker_id(world->sequence_bits) + 1, sizeof(Entry *));
	world->servers = aligned_alloc(alignof(Server),
								   idgen_max(world->server_count, MAX_SITES) *
									   sizeof(Server));
	for (int i = 0; i < world->server_count; i++)
	{
		world->servers[i] = (Server){.home = i % world->site_count,
									 .last_id = -1,
									 .tick_at = INT64_MAX,
									 .max_lead_ms = choose_lead_ms(world)};
		start_server(world, &world->servers[i]);
		schedule(world, 0, EVENT_DRAW, i);
	}
	schedule(world, 0, EVENT_FAULT, 0);
}

static void
destroy_world(World *world)
{
	while (world->queued > 0)
		free(next_event(world));
	for (int worker = 0; worker <= idgen_max_worker_id(world->sequence_bits);
		 worker++)
		while (world->ledger[worker] != NULL)
		{
			Entry *entry = world->ledger[worker];

			world->ledger[worker] = entry->earlier;
			free(entry);
		}
	for (int i = 0; i < world->site_count; i++)
	{
		free(world->sites[i].model.rows);
		free(world->sites[i].standby.rows);
	}
	free(world->queue);
	free(world->runs.items);
	free(world->short_runs.items);
	free(world->ledger);
	free(world->servers);
}

static void
run_until(World *world, int64_t end_at)
{
	while (world->queued > 0 && world->queue[0].at <= end_at &&
		   world->violation[0] == '\0')
	{
		Event *event = next_event(world);

		if (event->kind == EVENT_REQUEST)
			handle_request(world, event);
		else if (event->kind == EVENT_SESSION_END)
			model_end_session(&world->sites[event->site].model, event->session);
		else if (event->kind != EVENT_FAULT)
			handle_server_event(world, event);
		else if (!world->calm)
			inject_fault(world);
		free(event);
	}
	world->now_at = end_at;
}

/*
 * Has a clock that was a year ahead used up a bank that had no spare, because
 * it is too small, or because the server had to accept its clock before?
 * Then no safe worker ID is left, and the server rightly refuses.
 */
static bool
bank_is_used_up(const World *world, const Server *server)
{
	const Site *site = &world->sites[server->home];
	const ModelRow *bank =
		&site->model
			 .rows[model_bank_start(site->promotions, world->sequence_bits)];
	bool far_ahead = false;

	if (world->sequence_bits <= IDGEN_DEFAULT_SEQUENCE_BITS &&
		!server->came_back)
		return false;
	for (int i = 0; i < model_bank_size(world->sequence_bits); i++)
	{
		if (bank[i].ceiling_ms < WALL_AT_START_MS + DAY_MS / 2)
			return false;
		far_ahead |= bank[i].ceiling_ms > FAR_AHEAD_MS;
	}
	return far_ahead;
}

/* Do as an operator would for servers that made IDs with a clock far ahead. */
static void
attend_to_servers(World *world)
{
	for (int i = 0; world->embedded && i < world->server_count; i++)
	{
		Server *server = &world->servers[i];

		if (server->fenced || server->keeper_paused_until_at > world->now_at)
			continue;
		if (world->now_at > 2 * FAULTY_MS && bank_is_used_up(world, server))
			server->fenced =
				excuse(world, world->sequence_bits > IDGEN_DEFAULT_SEQUENCE_BITS
								  ? EXCUSE_SMALL_BANK
								  : EXCUSE_SPARE_TAKEN);
		else if (idgen_generator_last_ms(&server->generator) >
				 WALL_AT_START_MS + DAY_MS)
			step_keeper(world, server,
						&(IdgenEvent){.kind = IDGEN_EVENT_ACCEPT_CLOCK});
	}
}

/* Is every server running on a lease from its home, and refusing nobody? */
static bool
recovered(const World *world)
{
	for (int i = 0; i < world->server_count; i++)
	{
		const Server *server = &world->servers[i];

		if (!server->fenced &&
			(server->state.registry != 0 ||
			 idgen_id_ms(server->last_id) <
				 WALL_AT_START_MS + world->now_at - STEADY_MS / 2))
			return false;
	}
	return world->now_at - world->last_refusal_at >= STEADY_MS;
}

static bool
run_seed(uint64_t seed, bool traced, Totals *totals)
{
	World world = {.random = seed, .trace = traced, .totals = totals};

	build_world(&world, seed);

	/* Leases must grow long before a failover can lose much of one. */
	run_until(&world, world.wild_clocks ? FAULTY_MS : 2 * FAULTY_MS);
	stop_faults(&world);
	do
	{
		attend_to_servers(&world);
		run_until(&world, world.now_at + STEADY_MS);
	} while (!recovered(&world) && world.now_at < FAULTY_MS + RECOVERY_MS);
	if (!recovered(&world))
		violate(&world, "the fleet did not recover");
	check_for_duplicates(&world, &world.runs);
	check_for_duplicates(&world, &world.short_runs);
	for (int reason = 0; reason < EXCUSE_COUNT; reason++)
		totals->excused_seeds[reason] += world.excused[reason];

	if (world.violation[0] != '\0')
		printf("# seed %" PRIu64 ": %s\n", seed, world.violation);
	destroy_world(&world);
	return world.violation[0] == '\0';
}

static void
print_excuses(const Totals *totals)
{
	static const char *const descriptions[EXCUSE_COUNT] = {
		[EXCUSE_COPIES_REPEAT] =
			"copies of a generator's memory repeated IDs before one stopped",
		[EXCUSE_COPY_AND_FAILOVER] = "a failover let a copy go on for longer",
		[EXCUSE_FALSE_ALARM] =
			"after a failover, a holder with a wrong clock was taken for a copy",
		[EXCUSE_SMALL_BANK] =
			"with over 12 sequence bits, a clock a year ahead used up a bank",
		[EXCUSE_SPARE_TAKEN] =
			"a clock went a year ahead again, and used up the spare worker ID",
		[EXCUSE_BEYOND_LEAD] =
			"order slipped across a restart, since the clock stepped back beyond the lead",
		[EXCUSE_BEYOND_REACH] =
			"order slipped across a crash, since the keeper had stalled or missed a step forward",
		[EXCUSE_ACCEPTED_CLOCK] =
			"an operator accepted a clock, giving up order",
	};

	for (int reason = 0; reason < EXCUSE_COUNT; reason++)
		printf("# excused in %" PRId64 " seeds: %s\n",
			   totals->excused_seeds[reason], descriptions[reason]);
}

int
main(int argc, char **argv)
{
	uint64_t first = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
	uint64_t count = argc > 2	? strtoull(argv[2], NULL, 10)
					 : argc > 1 ? 1
								: DEFAULT_SEEDS;
	uint64_t passed = 0;
	Totals totals = {0};

	while (passed < count && run_seed(first + passed, count == 1, &totals))
		passed++;

	printf("# %" PRIu64 " seeds, up to %d generators: %" PRId64
		   " faults, %" PRId64 " failovers, %" PRId64 " promotions, %" PRId64
		   " copies, %" PRId64 " leases (%" PRId64
		   " on a used worker ID), %" PRId64
		   " restarts behind the last ID, %" PRId64 " IDs\n",
		   passed, totals.most_servers, totals.faults, totals.failovers,
		   totals.promotions, totals.copies, totals.leases,
		   totals.reused_workers, totals.restarts_behind, totals.ids);
	printf("# %" PRId64 " short IDs; %" PRId64
		   " draws of them were refused outside datacenter 0\n",
		   totals.short_ids, totals.short_refusals);
	print_excuses(&totals);
	CHECK(count > 0 && passed == count);
	CHECK(totals.ids > 0);
	return tap_finish();
}
