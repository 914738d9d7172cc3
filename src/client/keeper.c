/*
 * keeper.c
 *		Drives the lease state machine with real clocks and real registries.
 */
#include "client/keeper.h"

#include <string.h>
#include <unistd.h>

#include "system/clock.h"

/* A shutdown must be prompt, and an unreleased lease just runs out. */
#define RELEASE_TIMEOUT_MS 1000

/* Read both clocks.  Retry if preempted, which would look like a step. */
IdgenTimes
idgen_read_times(const IdgenGenerator *generator)
{
	IdgenTimes now = {.last_id_ms = idgen_generator_last_ms(generator)};

	for (int attempt = 0; attempt < 10; attempt++)
	{
		now.monotonic_ms = idgen_monotonic_ms();
		now.wall_ms = idgen_wall_clock().ms;
		if (idgen_monotonic_ms() - now.monotonic_ms <= 1)
			break;
	}
	return now;
}

/* Draw from the kernel, since a copy of our memory has any seed in it. */
static int64_t
draw_nonce(void)
{
	int64_t nonce = 0;

	if (getentropy(&nonce, sizeof(nonce)) != 0)
		nonce = idgen_wall_clock().ns;
	return nonce | 1;
}

static void
step(IdgenKeeper *keeper, IdgenEvent *event)
{
	IdgenWork *work = &keeper->work;

	event->nonce = draw_nonce();
	idgen_lease_step(&keeper->state, event,
					 idgen_read_times(keeper->state.generator), work);

	for (int i = 0; i < work->notices.count; i++)
		keeper->sink(keeper->sink_argument, &work->notices.items[i]);

	for (int i = 0; i < work->request_count; i++)
	{
		const IdgenRequest *request = &work->requests[i];

		if (keeper->embedded == NULL)
			idgen_session_send(&keeper->sessions[request->registry], request);
		else
		{
			keeper->embedded(request, &keeper->embedded_reply);
			keeper->embedded_answered = true;
		}
	}
}

static bool
receive(IdgenKeeper *keeper, IdgenReply *reply)
{
	if (keeper->embedded_answered)
	{
		keeper->embedded_answered = false;
		*reply = keeper->embedded_reply;
		return true;
	}
	for (int i = 0; i < keeper->session_count; i++)
		if (idgen_session_receive(&keeper->sessions[i], reply))
			return true;
	return false;
}

static void
close_sessions(IdgenKeeper *keeper)
{
	for (int i = 0; i < keeper->session_count; i++)
		idgen_session_close(&keeper->sessions[i]);
}

void
idgen_keeper_init(IdgenKeeper *keeper, IdgenGenerator *generator,
				  IdgenNoticeSink sink, void *sink_argument)
{
	/* The seed need only differ between generators, to spread their retries. */
	uint64_t seed =
		(uint64_t) getpid() << 32 | (uint32_t) idgen_wall_clock().ns;

	memset(keeper, 0, sizeof(*keeper));
	keeper->sink = sink;
	keeper->sink_argument = sink_argument;
	keeper->give_up_at = INT64_MAX;
	idgen_lease_init(&keeper->state, generator, seed,
					 idgen_read_times(generator));
}

/* Set how far behind a clock is waited for, and how far IDs may lead it. */
void
idgen_keeper_set_clock_limits(IdgenKeeper *keeper, int max_wait_ms,
							  int max_lead_ms)
{
	keeper->state.clock_watch.max_wait_ms = max_wait_ms;
	atomic_store(&keeper->state.generator->max_lead_ms, max_lead_ms);
}

void
idgen_keeper_use_embedded(IdgenKeeper *keeper, const char *name,
						  IdgenEmbeddedRegistry embedded)
{
	IdgenRegistryChange change = {
		.count = 1, .names = {name}, .embedded = true};

	keeper->embedded = embedded;
	step(keeper,
		 &(IdgenEvent){.kind = IDGEN_EVENT_REGISTRIES, .registries = &change});
}

/* Use these shared registries.  Returns false if they are already in use. */
bool
idgen_keeper_use_list(IdgenKeeper *keeper, const IdgenRegistryList *list)
{
	IdgenRegistryChange change = {.count = list->count};
	bool same = list->count == keeper->session_count;

	for (int i = 0; i < list->count; i++)
	{
		change.names[i] = list->entries[i].name;
		same = same && strcmp(keeper->sessions[i].connector.entry.conninfo,
							  list->entries[i].conninfo) == 0;
	}
	if (same)
		return false;

	close_sessions(keeper);
	keeper->session_count = list->count;
	for (int i = 0; i < list->count; i++)
		keeper->sessions[i] =
			(IdgenSession){.connector.entry = list->entries[i]};

	step(keeper,
		 &(IdgenEvent){.kind = IDGEN_EVENT_REGISTRIES, .registries = &change});
	return true;
}

static void
plan_wait(const IdgenKeeper *keeper, IdgenWait *wait)
{
	int64_t wake_at = keeper->work.tick_at;
	int64_t now_at = idgen_monotonic_ms();

	wait->socket_count = 0;
	for (int i = 0; i < keeper->session_count; i++)
	{
		int64_t deadline_at;

		if (!idgen_session_awaits(&keeper->sessions[i],
								  &wait->sockets[wait->socket_count],
								  &deadline_at))
			continue;
		wait->socket_count++;
		if (deadline_at < wake_at)
			wake_at = deadline_at;
	}
	wait->timeout_ms = wake_at > now_at ? (int) (wake_at - now_at) : 0;
}

/*
 * Apply a TICK, ACCEPT_CLOCK or STOP, and all that follows from it without
 * waiting.  Returns false once a STOP is complete and no connection is left.
 */
bool
idgen_keeper_run(IdgenKeeper *keeper, IdgenEventKind event, IdgenWait *wait)
{
	IdgenReply reply;

	if (event == IDGEN_EVENT_STOP && !keeper->state.stopping)
		keeper->give_up_at = idgen_monotonic_ms() + RELEASE_TIMEOUT_MS;

	step(keeper, &(IdgenEvent){.kind = event});
	while (receive(keeper, &reply))
		step(keeper, &(IdgenEvent){.kind = IDGEN_EVENT_REPLY, .reply = &reply});

	if (keeper->work.stopped || idgen_monotonic_ms() >= keeper->give_up_at)
	{
		close_sessions(keeper);
		return false;
	}
	plan_wait(keeper, wait);
	return true;
}
