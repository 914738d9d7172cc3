/*
 * schedule.c
 *		Which requests a keeper makes, and when.
 *
 * This is policy: it decides how available a generator is.  It never touches
 * the generator or a lease's span; what keeps IDs unique is in lease.c.
 */
#include "core/schedule.h"

#define RENEW_INTERVAL_MS 3000
#define RENEWALS_PER_TERM 3 /* at least, so short leases renew sooner */
#define SLOW_RENEWAL_MS 500

/* How long a registry nearer home must stay well before we go back to it. */
#define RETURN_AFTER_MS 5000
#define IDLE_PROBE_INTERVAL_MS 60000

#define URGENT_BACKOFF_MS 2000
#define IDLE_BACKOFF_MS 10000

#define URGENT_TICK_MS 100
#define IDLE_TICK_MS 1000

/* The first half of a new shared lease: a clock further behind cannot use it */
#define MAX_SHARED_CLAIM_LEAD_MS 5000

/*
 * Can the lease be renewed?  An expired shared lease cannot: its worker ID may
 * have been leased again, and a registry that has since failed over might not
 * know.
 */
static bool
renewable(const IdgenLeaseState *state, IdgenTimes now)
{
	return state->holding && state->registry >= 0 &&
		   (state->embedded || now.wall_ms <= state->lease.ceiling_ms) &&
		   !idgen_registry_overlaps(
			   &state->registries.entries[state->registry]);
}

/*
 * Is half of the lease gone, with no renewal in sight?  We do not move sooner,
 * since a new lease is short: trading a long one for it would leave us worse
 * off if the next registry failed too.
 */
bool
idgen_schedule_running_low(const IdgenLeaseState *state, IdgenTimes now)
{
	const IdgenRegistry *entry;

	if (state->lease.ceiling_ms - idgen_next_id_ms(now) >= state->term_ms / 2)
		return false;
	if (!renewable(state, now))
		return true;
	entry = &state->registries.entries[state->registry];
	return !entry->ready ||
		   (entry->busy && now.monotonic_ms - entry->sent_at > SLOW_RENEWAL_MS);
}

static bool
accepting_clock(const IdgenLeaseState *state, IdgenTimes now)
{
	return now.monotonic_ms < state->accept_clock_until_at &&
		   now.wall_ms < now.last_id_ms;
}

static bool
needs_lease(const IdgenLeaseState *state, IdgenTimes now)
{
	return !renewable(state, now) || idgen_schedule_running_low(state, now) ||
		   accepting_clock(state, now);
}

static bool
in_flight(const IdgenRegistries *registries, IdgenRequestKind kind)
{
	for (int i = 0; i < registries->count; i++)
		if (registries->entries[i].busy &&
			registries->entries[i].request.kind == kind)
			return true;
	return false;
}

/* Return the registry to claim from now, or -1. */
static int
claim_target(const IdgenLeaseState *state, IdgenTimes now)
{
	const IdgenRegistries *registries = &state->registries;
	int64_t max_lead_ms = atomic_load(&state->generator->max_lead_ms);
	int best;

	if (in_flight(registries, IDGEN_REQUEST_CLAIM))
		return -1;
	if (accepting_clock(state, now))
		return idgen_registries_best(registries, -1, now);

	/* While the clock is too far behind, a new lease would only go to waste. */
	if (!state->embedded)
		max_lead_ms = idgen_min(max_lead_ms, MAX_SHARED_CLAIM_LEAD_MS);
	if (now.wall_ms + max_lead_ms < now.last_id_ms)
		return -1;
	if (!renewable(state, now))
		return idgen_registries_best(registries, -1, now);
	if (idgen_schedule_running_low(state, now))
		return idgen_registries_best(registries, state->registry, now);

	best = idgen_registries_best(registries, -1, now);
	if (best >= 0 && best < state->registry &&
		registries->entries[best].answered_at >=
			registries->entries[best].ready_since_at + RETURN_AFTER_MS)
		return best;
	return -1;
}

static void
start_request(IdgenLeaseState *state, int registry, IdgenRequestKind kind,
			  IdgenTimes now, IdgenWork *work)
{
	IdgenRegistry *entry = &state->registries.entries[registry];

	entry->request = (IdgenRequest){
		.kind = kind,
		.registry = registry,
		.serial = ++state->last_serial,
		.clock_ms = now.wall_ms,
		.last_id_ms = now.last_id_ms,
		.max_lead_ms = atomic_load(&state->generator->max_lead_ms),
		.sequence_bits = state->generator->sequence_bits,
		.avoid_worker_id = state->lease.worker_id,
		.accept_clock = accepting_clock(state, now),
		.lease = kind == IDGEN_REQUEST_RELEASE ? entry->release : state->lease,
	};
	entry->busy = true;
	entry->sent_at = now.monotonic_ms;

	/* A release is tried once: an unreleased lease just runs out. */
	if (kind == IDGEN_REQUEST_RELEASE)
		entry->release_pending = false;
	else
		entry->due_now = false;

	work->requests[work->request_count++] = entry->request;
}

/*
 * Return when to renew an embedded lease: once a quarter of it is gone, and to
 * record the time of new IDs.  So a server that makes none hardly writes.
 */
static int64_t
embedded_renewal_due_at(const IdgenLeaseState *state, IdgenTimes now)
{
	const IdgenRegistry *entry = &state->registries.entries[state->registry];
	int64_t quarter_ms = state->term_ms / 4;
	int64_t due_at = now.monotonic_ms + state->lease.ceiling_ms -
					 idgen_next_id_ms(now) - 3 * quarter_ms;

	if (entry->due_now || !entry->ready)
		return idgen_registry_due_at(entry, 0,
									 idgen_min(quarter_ms, URGENT_BACKOFF_MS));
	if (now.last_id_ms > state->recorded_ms)
		return idgen_min(due_at, entry->answered_at + RENEW_INTERVAL_MS);
	return due_at;
}

static int64_t
shared_renewal_due_at(const IdgenLeaseState *state)
{
	int64_t interval_ms =
		idgen_min(RENEW_INTERVAL_MS, state->term_ms / RENEWALS_PER_TERM);

	return idgen_registry_due_at(&state->registries.entries[state->registry],
								 interval_ms,
								 idgen_min(interval_ms, URGENT_BACKOFF_MS));
}

/* Renew at the registry that our lease is from, and probe any other. */
static void
renew_or_probe(IdgenLeaseState *state, int registry, IdgenTimes now,
			   IdgenWork *work)
{
	const IdgenRegistry *entry = &state->registries.entries[registry];
	IdgenRequestKind kind = IDGEN_REQUEST_PROBE;
	int64_t due_at;

	if (registry == state->registry && renewable(state, now))
	{
		kind = IDGEN_REQUEST_RENEW;
		due_at = state->embedded ? embedded_renewal_due_at(state, now)
								 : shared_renewal_due_at(state);
	}
	else if (needs_lease(state, now))
		due_at =
			idgen_registry_due_at(entry, URGENT_BACKOFF_MS, URGENT_BACKOFF_MS);
	else
		due_at = idgen_registry_due_at(entry,
									   registry < state->registry
										   ? RETURN_AFTER_MS
										   : IDLE_PROBE_INTERVAL_MS,
									   IDLE_BACKOFF_MS);

	if (due_at <= now.monotonic_ms)
		start_request(state, registry, kind, now, work);
	else
		work->tick_at = idgen_min(work->tick_at, due_at);
}

/* Give each counter its nonce as late as can be: when it is first sent. */
static void
add_nonces(IdgenLeaseState *state, int64_t nonce, IdgenWork *work)
{
	for (IdgenRequest *request = work->requests;
		 request < work->requests + work->request_count; request++)
	{
		if (request->lease.nonce != 0)
			continue;
		request->lease.nonce = nonce;
		if (request->kind == IDGEN_REQUEST_RENEW)
			state->lease.nonce = nonce;
	}
}

/* Fill in the requests that are due, and the time of the next tick. */
void
idgen_schedule_requests(IdgenLeaseState *state, IdgenTimes now, int64_t nonce,
						IdgenWork *work)
{
	IdgenRegistries *registries = &state->registries;
	bool active = !state->stopping && idgen_ms_in_range(now.wall_ms);
	int target = active ? claim_target(state, now) : -1;
	bool release_pending = false;

	work->request_count = 0;
	work->tick_at = now.monotonic_ms + IDLE_TICK_MS;

	for (int i = 0; i < registries->count; i++)
	{
		const IdgenRegistry *entry = &registries->entries[i];

		release_pending |= entry->release_pending;
		if (entry->busy)
			continue;
		if (entry->release_pending)
			start_request(state, i, IDGEN_REQUEST_RELEASE, now, work);
		else if (i == target)
			start_request(state, i, IDGEN_REQUEST_CLAIM, now, work);
		else if (active)
			renew_or_probe(state, i, now, work);
	}

	add_nonces(state, nonce, work);

	if (needs_lease(state, now) || in_flight(registries, IDGEN_REQUEST_RENEW) ||
		!registries->entries[state->registry].ready)
		work->tick_at =
			idgen_min(work->tick_at, now.monotonic_ms + URGENT_TICK_MS);

	work->stopped = state->stopping && !release_pending &&
					!in_flight(registries, IDGEN_REQUEST_CLAIM) &&
					!in_flight(registries, IDGEN_REQUEST_RELEASE);
}
