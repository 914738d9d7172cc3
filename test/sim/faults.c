/*
 * faults.c
 *		What goes wrong, and when it stops.
 */
#include <string.h>

#include "sim/world.h"

#define DAY_MS INT64_C(86400000)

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
	if (chance(world, 10) && !world->sites[0].model.embedded)
		return chance(world, 50) ? far_ms : -far_ms;
	if (chance(world, 30))
		return 0;
	return chance(world, 70) ? between(world, -5000, 5000)
							 : between(world, -20000, 20000);
}

static void
copy_model(Model *to, const Model *from)
{
	ModelRow *rows = to->rows;

	*to = *from;
	to->rows = memcpy(rows, from->rows, from->row_count * sizeof(ModelRow));
}

static void
fail_over(World *world, Site *site)
{
	copy_model(&site->model, &site->standby);
	site->model.lineage_changed = true;
	for (int i = 0; i < site->model.row_count; i++)
		site->model.rows[i].locked_by = MODEL_NO_SESSION;
	world->totals->failovers++;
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
			copy_model(&site->standby, &site->model);
			return "lets its standby catch up";
		default:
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
		server->lease.stopping)
		return "is spared";

	switch (between(world, 0, 4))
	{
		case 0:
			server->give_up_at = world->now_at + 1000;
			step_keeper(world, server, &(IdgenEvent){.kind = IDGEN_EVENT_STOP});
			return "restarts cleanly";
		case 1:
			start_server(world, server);
			return "crashes";
		case 2:
			start_keeper(world, server);
			return "loses its keeper";
		case 3:
			reload_registries(world, server, chance(world, 50));
			return "reloads its list";
		default:
			step_keeper(world, server,
						&(IdgenEvent){.kind = IDGEN_EVENT_ACCEPT_CLOCK});
			return "accepts its clock";
	}
}

static const char *
break_server(World *world, Server *server)
{
	switch (between(world, 0, 7))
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
						 12000 / (world->server_count + world->site_count)),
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
