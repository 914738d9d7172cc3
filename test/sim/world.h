/*
 * world.h
 *		A simulated fleet: the real core, model registries, and a network.
 *
 * A world is either a fleet on shared registries, or a primary with an embedded
 * registry and the standbys that succeed it.  There, server i has site i.
 *
 * Everything follows from the seed.  Times named *_at are simulated time, which
 * is also every machine's monotonic clock.
 */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "core/lease.h"
#include "core/random.h"
#include "core/short_id.h"
#include "sim/model.h"

#define MAX_SITES 4
#define MAX_COPIES 8 /* of one lease; fleets that copy memory are smaller */
#define DAY_MS INT64_C(86400000)
#define FAR_AHEAD_MS (WALL_AT_START_MS + 100 * DAY_MS)
#define WALL_AT_START_MS INT64_C(200000000000)

/* A generator, its keeper, and the machine that they run on. */
typedef struct Server
{
	IdgenGenerator generator;
	IdgenLeaseState state;
	int home;
	int max_lead_ms;
	bool fenced;	 /* an old primary that is gone for good */
	int keeper_life; /* counts starts of the keeper */
	bool came_back;	 /* has accepted a clock after one that was far ahead */
	int64_t last_id;
	int64_t reach_ms; /* as noted in a file, for the next start */
	int64_t tick_at;
	int64_t give_up_at; /* on stopping */
	int sessions[MAX_SITES];

	/* From a restart to the next ID: the clock then, and how the last ID lay */
	int64_t started_ms;
	bool beyond_lead;
	bool beyond_reach;

	int64_t clock_offset_ms;
	int64_t keeper_paused_until_at;
	int64_t callers_paused_until_at;
	int64_t cut_off_until_at[MAX_SITES];
} Server;

/* A registry, the state of its lagging standby, and their machine. */
typedef struct Site
{
	Model model;
	Model standby;
	int promotions;
	int64_t clock_offset_ms;
	int64_t down_until_at;
} Site;

typedef enum EventKind
{
	EVENT_TICK,
	EVENT_DRAW,
	EVENT_REQUEST,
	EVENT_REPLY,
	EVENT_DEADLINE,
	EVENT_SESSION_END,
	EVENT_FAULT
} EventKind;

typedef struct Event
{
	EventKind kind;
	int server;
	int site;
	int session;
	int keeper_life; /* a reply goes to the keeper that asked */
	IdgenRequest request;
	IdgenReply reply;
} Event;

typedef struct Queued
{
	int64_t at;
	uint64_t order;
	Event *event;
} Queued;

/* A lease as it truly is, whatever a failover has made its registry forget. */
typedef struct Entry
{
	IdgenLease lease;
	int server;
	bool released;
	int64_t last_id_ms;
	struct Entry *earlier; /* on the same worker ID */

	/* Once a holder's memory has been copied; the arrays go by server. */
	bool copied;
	int64_t highest_ceiling_ms;
	int failovers_at_copy;
	int renewals[MAX_COPIES]; /* confirmed since the latest copy */
	bool told_to_stop[MAX_COPIES];
} Entry;

/* The IDs of one draw */
typedef struct Run
{
	int64_t first;
	int64_t last;
	const Entry *entry;
} Run;

typedef struct Runs
{
	Run *items;
	size_t count;
	size_t capacity;
} Runs;

/* What the checks let pass, because the manual lists it among the limits */
typedef enum Excuse
{
	EXCUSE_COPIES_REPEAT,
	EXCUSE_COPY_AND_FAILOVER,
	EXCUSE_FALSE_ALARM,
	EXCUSE_SMALL_BANK,
	EXCUSE_SPARE_TAKEN,
	EXCUSE_BEYOND_LEAD,
	EXCUSE_BEYOND_REACH,
	EXCUSE_ACCEPTED_CLOCK,
	EXCUSE_COUNT
} Excuse;

typedef struct Totals
{
	int64_t ids;
	int64_t short_ids;
	int64_t short_refusals; /* of draws outside datacenter 0 */
	int64_t leases;
	int64_t reused_workers;
	int64_t faults;
	int64_t failovers;
	int64_t promotions;
	int64_t copies;
	int64_t restarts_behind;
	int most_servers;
	int64_t excused_seeds[EXCUSE_COUNT];
} Totals;

typedef struct World
{
	uint64_t random;
	bool trace;
	Totals *totals;
	char violation[IDGEN_MESSAGE_SIZE]; /* the first, or empty */

	int64_t now_at;
	Queued *queue; /* a binary heap */
	int queued;
	int queue_size;
	uint64_t counter; /* orders events, and names sessions and tokens */

	bool embedded;
	bool has_short_ids; /* beside the others */
	int sequence_bits;
	int server_count;
	Server *servers;
	int site_count;
	Site sites[MAX_SITES];
	Entry **ledger; /* the latest lease on each worker ID */
	Runs runs;
	Runs short_runs;
	bool excused[EXCUSE_COUNT];

	bool calm;		  /* the faults have stopped */
	bool wild_clocks; /* or else shared registries fail over */
	bool copies_memory;
	bool restarts_often;	   /* as it takes to use up a bank */
	int message_fault_percent; /* of messages */
	int64_t last_refusal_at;
} World;

static inline int64_t
between(World *world, int64_t low, int64_t high)
{
	return idgen_random_between(&world->random, low, high);
}

static inline bool
chance(World *world, int percent)
{
	return between(world, 0, 99) < percent;
}

static inline int
number_of(const World *world, const Server *server)
{
	return (int) (server - world->servers);
}

/* The site of a position in a server's list */
static inline int
site_of(const World *world, const Server *server, int registry)
{
	return (server->home + registry) % world->site_count;
}

/* queue.c */
extern Event *schedule(World *world, int64_t at, EventKind kind, int server);
extern void schedule_copy(World *world, int64_t at, const Event *event);
extern Event *next_event(World *world);

/* server.c */
extern void start_server(World *world, Server *server);
extern void replace_keeper(World *world, Server *server);
extern void resume_copy(World *world, Server *copy, const Server *original);
extern void reload_registries(World *world, Server *server, bool renamed);
extern void step_keeper(World *world, Server *server, const IdgenEvent *event);
extern void drop_session(World *world, Server *server, int site);
extern void handle_server_event(World *world, const Event *event);

/* network.c */
extern void transmit(World *world, const Event *message);
extern void request_registry(World *world, const Event *event,
							 IdgenReply *reply);
extern void handle_request(World *world, const Event *event);

/* faults.c */
extern void inject_fault(World *world);
extern void stop_faults(World *world);

/* ledger.c */
extern void record_request(World *world, int server,
						   const IdgenRequest *request,
						   const IdgenReply *reply);
extern void record_reply(World *world, const Server *server,
						 const IdgenReply *reply);
extern void record_copy(World *world, const Server *copy);
extern void record_ids(World *world, Server *server, const IdgenDraw *draw,
					   int64_t clock_ms);
extern void record_short_ids(World *world, const Server *server,
							 const IdgenDraw *draw);
extern void record_restart(World *world, Server *server, int64_t clock_ms);
extern void check_for_duplicates(World *world, Runs *runs);
extern bool excuse(World *world, Excuse reason);
extern void violate(World *world, const char *format, ...) IDGEN_PRINTF(2, 3);
extern void trace(const World *world, const char *format, ...)
	IDGEN_PRINTF(2, 3);

#endif /* SIM_WORLD_H */
