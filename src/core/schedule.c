/*
 * schedule.c
 *		Which calls a lease makes, and when.
 *
 * This is policy: it decides how available a generator is.  It never touches
 * the generator or a grant's span; what keeps IDs unique is in lease.c.
 */
#include "core/schedule.h"

#define RENEW_INTERVAL_MS 3000
#define RENEWALS_PER_REACH 3 /* at least, so short leases renew sooner */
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
 * A lapsed shared grant is never renewed: its worker ID may have been granted
 * again, and a registry that has since failed over might not know.
 */
static bool
renewable(const IdgenLease *lease, IdgenMoment now)
{
	return lease->holding && lease->registry >= 0 &&
		   (lease->embedded || now.wall_ms <= lease->grant.ceiling_ms) &&
		   !idgen_roster_barred(&lease->roster.entries[lease->registry]);
}

/*
 * Is half of the grant gone, with no renewal in sight?  We do not move sooner,
 * since a new grant is short: trading a long one for it would leave us worse
 * off if the next registry failed too.
 */
bool
idgen_schedule_running_low(const IdgenLease *lease, IdgenMoment now)
{
	const IdgenRosterEntry *entry;

	if (lease->grant.ceiling_ms - idgen_next_id_ms(now) >= lease->reach_ms / 2)
		return false;
	if (!renewable(lease, now))
		return true;
	entry = &lease->roster.entries[lease->registry];
	return !entry->ready ||
		   (entry->busy && now.monotonic_ms - entry->sent_at > SLOW_RENEWAL_MS);
}

static bool
accepting_clock(const IdgenLease *lease, IdgenMoment now)
{
	return now.monotonic_ms < lease->accept_clock_until_at &&
		   now.wall_ms < now.last_id_ms;
}

static bool
needs_grant(const IdgenLease *lease, IdgenMoment now)
{
	return !renewable(lease, now) || idgen_schedule_running_low(lease, now) ||
		   accepting_clock(lease, now);
}

static bool
in_flight(const IdgenRoster *roster, IdgenCallKind kind)
{
	for (int i = 0; i < roster->count; i++)
		if (roster->entries[i].busy && roster->entries[i].call.kind == kind)
			return true;
	return false;
}

/* The registry to claim from now, or -1. */
static int
claim_target(const IdgenLease *lease, IdgenMoment now)
{
	const IdgenRoster *roster = &lease->roster;
	int64_t max_lead_ms = atomic_load(&lease->generator->max_lead_ms);
	int best;

	if (in_flight(roster, IDGEN_CALL_CLAIM))
		return -1;
	if (accepting_clock(lease, now))
		return idgen_roster_best(roster, -1, now);

	/* While the clock is too far behind, a new grant would only go to waste. */
	if (!lease->embedded)
		max_lead_ms = idgen_min(max_lead_ms, MAX_SHARED_CLAIM_LEAD_MS);
	if (now.wall_ms + max_lead_ms < now.last_id_ms)
		return -1;
	if (!renewable(lease, now))
		return idgen_roster_best(roster, -1, now);
	if (idgen_schedule_running_low(lease, now))
		return idgen_roster_best(roster, lease->registry, now);

	best = idgen_roster_best(roster, -1, now);
	if (best >= 0 && best < lease->registry &&
		roster->entries[best].answered_at >=
			roster->entries[best].ready_since_at + RETURN_AFTER_MS)
		return best;
	return -1;
}

static void
start_call(IdgenLease *lease, int registry, IdgenCallKind kind, IdgenMoment now,
		   IdgenWork *work)
{
	IdgenRosterEntry *entry = &lease->roster.entries[registry];

	entry->call = (IdgenCall){
		.kind = kind,
		.registry = registry,
		.serial = ++lease->last_serial,
		.clock_ms = now.wall_ms,
		.last_id_ms = now.last_id_ms,
		.max_lead_ms = atomic_load(&lease->generator->max_lead_ms),
		.sequence_bits = lease->generator->sequence_bits,
		.avoid_worker_id = lease->grant.worker_id,
		.accept_clock = accepting_clock(lease, now),
		.grant = kind == IDGEN_CALL_RELEASE ? entry->release : lease->grant,
	};
	entry->busy = true;
	entry->sent_at = now.monotonic_ms;

	/* A release is tried once: an unreleased grant just runs out. */
	if (kind == IDGEN_CALL_RELEASE)
		entry->owed_release = false;
	else
		entry->hurried = false;

	work->calls[work->call_count++] = entry->call;
}

/*
 * When to renew an embedded grant: once a quarter of it is gone, and to record
 * the time of new IDs.  So a server that makes none hardly writes.
 */
static int64_t
embedded_renewal_due_at(const IdgenLease *lease, IdgenMoment now)
{
	const IdgenRosterEntry *entry = &lease->roster.entries[lease->registry];
	int64_t quarter_ms = lease->reach_ms / 4;
	int64_t due_at = now.monotonic_ms + lease->grant.ceiling_ms -
					 idgen_next_id_ms(now) - 3 * quarter_ms;

	if (entry->hurried || !entry->ready)
		return idgen_roster_due_at(entry, 0,
								   idgen_min(quarter_ms, URGENT_BACKOFF_MS));
	if (now.last_id_ms > lease->recorded_ms)
		return idgen_min(due_at, entry->answered_at + RENEW_INTERVAL_MS);
	return due_at;
}

static int64_t
shared_renewal_due_at(const IdgenLease *lease)
{
	int64_t interval_ms =
		idgen_min(RENEW_INTERVAL_MS, lease->reach_ms / RENEWALS_PER_REACH);

	return idgen_roster_due_at(&lease->roster.entries[lease->registry],
							   interval_ms,
							   idgen_min(interval_ms, URGENT_BACKOFF_MS));
}

/* Renew at the registry that granted our lease, and probe any other. */
static void
keep_in_touch(IdgenLease *lease, int registry, IdgenMoment now, IdgenWork *work)
{
	const IdgenRosterEntry *entry = &lease->roster.entries[registry];
	IdgenCallKind kind = IDGEN_CALL_PROBE;
	int64_t due_at;

	if (registry == lease->registry && renewable(lease, now))
	{
		kind = IDGEN_CALL_RENEW;
		due_at = lease->embedded ? embedded_renewal_due_at(lease, now)
								 : shared_renewal_due_at(lease);
	}
	else if (needs_grant(lease, now))
		due_at =
			idgen_roster_due_at(entry, URGENT_BACKOFF_MS, URGENT_BACKOFF_MS);
	else
		due_at = idgen_roster_due_at(entry,
									 registry < lease->registry
										 ? RETURN_AFTER_MS
										 : IDLE_PROBE_INTERVAL_MS,
									 IDLE_BACKOFF_MS);

	if (due_at <= now.monotonic_ms)
		start_call(lease, registry, kind, now, work);
	else
		work->tick_at = idgen_min(work->tick_at, due_at);
}

/* Give each counter its nonce as late as can be: when it is first sent. */
static void
add_nonces(IdgenLease *lease, int64_t nonce, IdgenWork *work)
{
	for (IdgenCall *call = work->calls; call < work->calls + work->call_count;
		 call++)
	{
		if (call->grant.nonce != 0)
			continue;
		call->grant.nonce = nonce;
		if (call->kind == IDGEN_CALL_RENEW)
			lease->grant.nonce = nonce;
	}
}

void
idgen_schedule_calls(IdgenLease *lease, IdgenMoment now, int64_t nonce,
					 IdgenWork *work)
{
	IdgenRoster *roster = &lease->roster;
	bool active = !lease->stopping && idgen_ms_in_range(now.wall_ms);
	int target = active ? claim_target(lease, now) : -1;
	bool owing = false;

	work->call_count = 0;
	work->tick_at = now.monotonic_ms + IDLE_TICK_MS;

	for (int i = 0; i < roster->count; i++)
	{
		const IdgenRosterEntry *entry = &roster->entries[i];

		owing |= entry->owed_release;
		if (entry->busy)
			continue;
		if (entry->owed_release)
			start_call(lease, i, IDGEN_CALL_RELEASE, now, work);
		else if (i == target)
			start_call(lease, i, IDGEN_CALL_CLAIM, now, work);
		else if (active)
			keep_in_touch(lease, i, now, work);
	}

	add_nonces(lease, nonce, work);

	if (needs_grant(lease, now) || in_flight(roster, IDGEN_CALL_RENEW) ||
		!roster->entries[lease->registry].ready)
		work->tick_at =
			idgen_min(work->tick_at, now.monotonic_ms + URGENT_TICK_MS);

	work->stopped = lease->stopping && !owing &&
					!in_flight(roster, IDGEN_CALL_CLAIM) &&
					!in_flight(roster, IDGEN_CALL_RELEASE);
}
