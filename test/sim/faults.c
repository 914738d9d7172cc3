/*
 * faults.c
 *		What goes wrong, and when it stops.
 */
#include "sim/world.h"

static int64_t
a_while_from_now(World *world)
{
	return world->now_at + between(world, 1, chance(world, 50) ? 2000 : 30000);
}

/* The two sides never agree on a far time, which would use up worker IDs. */
static int64_t
wrong_clock(World *world, int64_t far_ms)
{
	if (!world->wild_clocks)
		return between(world, -2000, 2000);
	if (chance(world, 10))
		return chance(world, 50) ? far_ms : -far_ms;
	if (chance(world, 30))
		return 0;
	return chance(world, 70) ? between(world, -5000, 5000)
							 : between(world, -20000, 20000);
}

static void
fail_over(World *world, Site *site)
{
	model_copy(&site->model, &site->standby);
	site->promotions++;
	for (int i = 0; i < site->model.row_count; i++)
		site->model.rows[i].locked_by = MODEL_NO_SESSION;
	world->totals->failovers++;
}

/*
 * Promote the latest primary's standby, with whatever it has received and a
 * clock of its own.  The old primary may live on.  Each bank is used once.
 */
static const char *
promote_standby(World *world)
{
	int number = world->server_count;
	Site *parent = &world->sites[number - 1];
	Site *site = &world->sites[number];
	Server *server = &world->servers[number];

	if (number ==
		(world->sequence_bits == IDGEN_MAX_SEQUENCE_BITS ? 2 : MAX_SITES))
		return "is spared";

	model_copy(&site->model, &parent->standby);
	model_copy(&site->standby, &parent->standby);
	site->promotions = parent->promotions + 1;
	world->site_count = ++world->server_count;
	world->totals->promotions++;

	server[-1].fenced = chance(world, 50);
	*server = (Server){.home = number,
					   .last_id = -1,
					   .tick_at = INT64_MAX,
					   .max_lead_ms = server[-1].max_lead_ms,
					   .clock_offset_ms = wrong_clock(world, 365 * DAY_MS)};
	start_server(world, server);
	schedule(world, world->now_at, EVENT_DRAW, number);
	return "sees the latest standby promoted";
}

static const char *
break_site(World *world, Site *site)
{
	switch (between(world, 0, 3))
	{
		case 0:
			site->down_until_at = a_while_from_now(world);
			return "goes down";
		case 1:
			site->clock_offset_ms = wrong_clock(world, 200 * DAY_MS);
			return "steps its clock";
		case 2:
			model_copy(&site->standby, &site->model);
			return "lets its standby catch up";
		default:
			if (world->embedded)
				return promote_standby(world);
			if (world->wild_clocks)
				return "is spared";
			fail_over(world, site);
			return "fails over, losing writes";
	}
}

static const char *
disturb_keeper(World *world, Server *server)
{
	if (server->keeper_paused_until_at > world->now_at ||
		server->state.stopping)
		return "is spared";

	switch (world->restarts_often && chance(world, 80) ? 0
													   : between(world, 0, 3))
	{
		case 0:
			server->give_up_at = world->now_at + 1000;
			step_keeper(world, server, &(IdgenEvent){.kind = IDGEN_EVENT_STOP});
			return "restarts cleanly";
		case 1:
			replace_keeper(world, server);
			return "loses its keeper";
		case 2:
			reload_registries(world, server,
							  !world->embedded && chance(world, 50));
			return "reloads its list";
		default:
			if (server->clock_offset_ms > DAY_MS)
				return "has a clock that nobody would accept";
			step_keeper(world, server,
						&(IdgenEvent){.kind = IDGEN_EVENT_ACCEPT_CLOCK});
			return "accepts its clock";
	}
}

/* The copy takes the place of a server that has the same home. */
static const char *
copy_memory(World *world, Server *server)
{
	Server *copy = server + world->site_count;

	if (!world->copies_memory || copy >= world->servers + world->server_count)
		return disturb_keeper(world, server);
	resume_copy(world, copy, server);
	return "has its memory copied";
}

static const char *
crash(World *world, Server *server)
{
	start_server(world, server);
	return "crashes";
}

static const char *
break_server(World *world, Server *server)
{
	if (server->fenced)
		return "is gone";

	if (world->restarts_often && chance(world, 85))
		return chance(world, 50) ? crash(world, server)
								 : disturb_keeper(world, server);

	switch (between(world, 0, 8))
	{
		case 0:
			server->keeper_paused_until_at = a_while_from_now(world);
			if (chance(world, 50))
				server->callers_paused_until_at =
					server->keeper_paused_until_at;
			return "pauses";
		case 1:
			server->cut_off_until_at[between(world, 0, world->site_count - 1)] =
				a_while_from_now(world);
			return "is cut off from a registry";
		case 2:
		case 3:
			server->clock_offset_ms = wrong_clock(world, 365 * DAY_MS);
			return "steps its clock";
		case 4:
			return crash(world, server);
		case 5:
			return copy_memory(world, server);
		default:
			return disturb_keeper(world, server);
	}
}

void
inject_fault(World *world)
{
	int site = (int) between(world, 0, world->site_count - 1);
	int server = (int) between(world, 0, world->server_count - 1);

	if (between(world, 0, world->server_count + world->site_count - 1) <
		world->site_count)
		trace(world, "registry %d %s", site,
			  break_site(world, &world->sites[site]));
	else
		trace(world, "server %d %s", server,
			  break_server(world, &world->servers[server]));

	world->totals->faults++;
	schedule(world,
			 world->now_at +
				 between(world, 0,
						 (world->restarts_often ? 2000 : 12000) /
							 (world->server_count + world->site_count)),
			 EVENT_FAULT, 0);
}

/* Clocks are put right; outages and pauses run their course. */
void
stop_faults(World *world)
{
	trace(world, "the faults stop");
	world->calm = true;
	for (int i = 0; i < world->site_count; i++)
		world->sites[i].clock_offset_ms = 0;
	for (int i = 0; i < world->server_count; i++)
		world->servers[i].clock_offset_ms = 0;
}
