/*
 * lease.c
 *		The state machine that keeps a generator supplied with a lease.
 *
 * A registry never lets two leases on one worker ID overlap.  This file
 * keeps the generator inside its lease:
 *
 *	- it opens only on a lease whose commit was confirmed, and its ceiling
 *	  rises only on a confirmed renewal of that same lease;
 *	- it is closed before a release is even queued, and the release carries
 *	  the time of the last ID, not a reading of the clock;
 *	- a released lease is forgotten, so nothing can reopen it;
 *	- a lease that another copy of us holds is closed and forgotten, but not
 *	  released.
 *
 * None of this depends on a clock being right or on a reply being timely.
 */
#include "core/lease.h"

#include <string.h>

#include "core/schedule.h"

/* A ceiling this much further away than it was set shows a step back. */
#define OVERSHOOT_MS 5000

void
idgen_lease_init(IdgenLeaseState *state, IdgenGenerator *generator,
				 uint64_t seed, IdgenTimes now)
{
	*state = (IdgenLeaseState){
		.generator = generator,
		.registries.random = seed,
		.lease.worker_id = -1,
		.registry = -1,
		.accept_clock_until_at = INT64_MIN,
	};
	idgen_clock_watch_init(&state->clock_watch, generator, now);
}

IdgenHandover
idgen_lease_hand_over(const IdgenLeaseState *state)
{
	return (IdgenHandover){state->holding, state->lease, state->term_ms,
						   state->report};
}

/* Go on with the last keeper's lease.  Call this before naming registries. */
void
idgen_lease_take_over(IdgenLeaseState *state, const IdgenHandover *handover)
{
	state->report = handover->report;
	state->holding = handover->holding;
	state->term_ms = handover->term_ms;
	if (handover->holding)
		state->lease = handover->lease;
}

/*
 * Return a time that no ID will pass before the keeper next runs.  The ceiling
 * keeps a clock that no registry has accepted out of it.
 */
int64_t
idgen_lease_reach_ms(const IdgenLeaseState *state, IdgenTimes now)
{
	int64_t ceiling_ms = atomic_load(&state->generator->ceiling_ms);

	return idgen_max(
		now.last_id_ms,
		idgen_min(ceiling_ms, idgen_next_id_ms(now) + IDGEN_REACH_MS));
}

/*
 * Make a new generator's IDs follow those of the one before it, as far as the
 * lead allows, given that one's last idgen_lease_reach_ms.  This is for order
 * alone.  Returns how far IDs will be ahead of the clock.
 */
int64_t
idgen_lease_follow(IdgenLeaseState *state, int64_t reach_ms, IdgenTimes now)
{
	int64_t max_lead_ms = atomic_load(&state->generator->max_lead_ms);
	int64_t ahead_ms;

	/* A time in the recent past counts too: the clock may yet step back. */
	if (now.last_id_ms > 0 || reach_ms < now.wall_ms - max_lead_ms ||
		!idgen_ms_in_range(now.wall_ms) || !idgen_ms_in_range(reach_ms))
		return 0;

	ahead_ms = idgen_min(reach_ms - now.wall_ms, max_lead_ms);
	idgen_generator_set_last_ms(state->generator, now.wall_ms + ahead_ms);

	/* A quick restart alone explains this much, so it is worth no alert. */
	if (ahead_ms > state->clock_watch.max_wait_ms && ahead_ms <= IDGEN_REACH_MS)
		state->clock_watch.reported = IDGEN_LAG_WITHIN_LEAD;
	return idgen_max(ahead_ms, 0);
}

/* Queue the release of a lease in which no ID after last_ms was or will be. */
static void
queue_release(IdgenRegistry *entry, const IdgenLease *lease, int64_t last_ms)
{
	if (entry->release_pending)
		return;
	entry->release_pending = true;
	entry->release = *lease;
	if (last_ms < lease->ceiling_ms)
		entry->release.ceiling_ms = last_ms;
}

/* Close the generator, forget the lease, and queue its release. */
static void
retire_lease(IdgenLeaseState *state, bool replacing)
{
	int64_t last_ms = idgen_generator_close(state->generator, replacing);

	if (state->holding && state->registry >= 0)
		queue_release(&state->registries.entries[state->registry],
					  &state->lease, last_ms);
	state->holding = false;
	state->registry = -1;
	state->report.registry[0] = '\0';
}

/* Move the generator to a new lease, or release one that came too late. */
static void
on_claimed(IdgenLeaseState *state, const IdgenReply *reply, IdgenTimes now,
		   IdgenNotices *notices)
{
	IdgenRegistry *entry = &state->registries.entries[reply->registry];
	const IdgenLease *lease = &reply->lease;
	bool rewind = entry->request.accept_clock && now.wall_ms < now.last_id_ms;

	if (state->stopping || idgen_registry_overlaps(entry) ||
		(rewind ? now.wall_ms : idgen_next_id_ms(now)) > lease->ceiling_ms)
	{
		queue_release(entry, lease, lease->floor_ms);
		return;
	}

	retire_lease(state, true);
	if (rewind)
	{
		/* Who sees the second store must find no horizon from before. */
		idgen_generator_set_last_ms(state->generator, lease->floor_ms - 1);
		atomic_store(&state->generator->rewound_to_ms, lease->floor_ms);
	}
	idgen_generator_open(state->generator, lease->worker_id, lease->floor_ms,
						 lease->ceiling_ms);

	state->holding = true;
	state->lease = *lease;
	state->registry = reply->registry;
	state->term_ms =
		lease->ceiling_ms - idgen_max(lease->floor_ms, entry->request.clock_ms);
	state->recorded_ms = idgen_generator_last_ms(state->generator);
	state->alarm = IDGEN_ALARM_NONE;
	state->report.claims++;
	memcpy(state->report.registry, entry->name, sizeof(entry->name));

	if (rewind)
	{
		state->accept_clock_until_at = INT64_MIN;
		idgen_notify(
			notices, IDGEN_NOTICE_WARNING,
			"accepted a system clock that is %.3f s behind the last ID; new IDs sort before some older ones",
			idgen_seconds(now.last_id_ms - now.wall_ms));
	}
	idgen_notify(notices, IDGEN_NOTICE_LEASED,
				 "leased worker ID %d from registry \"%s\"", lease->worker_id,
				 entry->name);
}

/* Stop using a lease that another copy of this generator has gone on with. */
static void
on_copied(IdgenLeaseState *state, const IdgenReply *reply, IdgenTimes now,
		  IdgenNotices *notices)
{
	state->registry = -1; /* so that it is not released */
	retire_lease(state, false);

	idgen_format_line(
		state->report.last_error, sizeof(state->report.last_error),
		"%s, so some IDs may have been made twice", reply->detail);
	state->report.last_error_ms = now.wall_ms;
	idgen_notify(notices, IDGEN_NOTICE_WARNING, "%s; claiming another",
				 state->report.last_error);
}

static void
on_renewed(IdgenLeaseState *state, const IdgenRequest *request,
		   int64_t ceiling_ms)
{
	bool raised = ceiling_ms > state->lease.ceiling_ms;

	state->report.renewals++;
	state->recorded_ms = request->last_id_ms;
	state->lease.counter++;
	state->lease.nonce = 0;

	/* This follows a lease that shrinks, as its registry fills up. */
	state->term_ms = ceiling_ms - request->clock_ms;
	if (state->embedded)
		state->term_ms =
			idgen_min(state->term_ms, ceiling_ms - request->last_id_ms);

	if (raised)
	{
		state->lease.ceiling_ms = ceiling_ms;
		state->alarm = IDGEN_ALARM_NONE;
		idgen_generator_extend(state->generator, ceiling_ms);
	}
}

static void
on_renewal(IdgenLeaseState *state, const IdgenRequest *request,
		   const IdgenReply *reply, IdgenTimes now, IdgenNotices *notices)
{
	/* The lease may have changed while the request was under way. */
	if (state->registry != request->registry ||
		strcmp(request->lease.token, state->lease.token) != 0)
		return;

	if (reply->outcome == IDGEN_OUTCOME_OK)
		on_renewed(state, request, reply->lease.ceiling_ms);
	else if (reply->outcome == IDGEN_OUTCOME_COPIED)
		on_copied(state, reply, now, notices);
	else if (reply->outcome == IDGEN_OUTCOME_LOST)
	{
		/* IDs flow up to the ceiling while we claim anew. */
		state->registry = -1;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lost the lease on worker ID %d: %s",
					 state->lease.worker_id, reply->detail);
	}
}

/*
 * Give back the far end of an embedded lease that was renewed while the clock
 * was ahead.  After a crash it would tie up its worker ID until that time.
 */
static void
trim_lease(IdgenLeaseState *state, IdgenTimes now)
{
	IdgenLease *lease = &state->lease;
	int64_t last_ms;

	if (!state->embedded || state->registry < 0 ||
		state->registries.entries[state->registry].busy ||
		lease->ceiling_ms - idgen_next_id_ms(now) <=
			state->term_ms + OVERSHOOT_MS)
		return;

	last_ms = idgen_generator_close(state->generator, true);
	lease->ceiling_ms = idgen_min(
		lease->ceiling_ms, idgen_max(last_ms, now.wall_ms) + state->term_ms);
	idgen_generator_open(state->generator, lease->worker_id, lease->floor_ms,
						 lease->ceiling_ms);
	idgen_registries_make_due(&state->registries);
}

/* Adopt a later time that the embedded registry has on record. */
static void
on_clock_behind(IdgenLeaseState *state, int64_t recorded_ms)
{
	retire_lease(state, false);
	if (recorded_ms > idgen_generator_last_ms(state->generator))
		idgen_generator_set_last_ms(state->generator, recorded_ms);
}

static void
update_report(IdgenLeaseState *state, const IdgenReply *reply, IdgenTimes now)
{
	IdgenLeaseReport *report = &state->report;
	const IdgenRegistry *entry = &state->registries.entries[reply->registry];

	if (reply->datacenters != 0 &&
		(state->registry < 0 || state->registry == reply->registry))
	{
		report->skew_known = true;
		report->skew_ms = entry->skew_ms;
	}
	if (!entry->ready)
		report->failures++;

	report->cause = IDGEN_OUTCOME_OK;
	report->misconfigured = idgen_registries_misconfigured(&state->registries);
	report->common_cluster =
		idgen_registries_common_cluster(&state->registries);
	if (idgen_registries_explain(&state->registries, report->last_error,
								 sizeof(report->last_error), &report->cause))
		report->last_error_ms = now.wall_ms;
}

static void
on_reply(IdgenLeaseState *state, const IdgenReply *reply, IdgenTimes now,
		 IdgenNotices *notices)
{
	IdgenRegistry *entry = &state->registries.entries[reply->registry];
	const IdgenRequest *request = &entry->request;

	if (reply->registry >= state->registries.count || !entry->busy ||
		reply->serial != request->serial)
		return;
	entry->busy = false;

	if (request->kind == IDGEN_REQUEST_RELEASE)
	{
		if (reply->outcome == IDGEN_OUTCOME_OK)
			idgen_notify(notices, IDGEN_NOTICE_INFO, "released worker ID %d",
						 request->lease.worker_id);
		return;
	}

	idgen_registries_record(&state->registries, reply, now, notices);
	if (request->kind == IDGEN_REQUEST_RENEW)
		on_renewal(state, request, reply, now, notices);
	else if (reply->outcome == IDGEN_OUTCOME_CLOCK_BEHIND)
		on_clock_behind(state, reply->lease.floor_ms);
	else if (request->kind == IDGEN_REQUEST_CLAIM &&
			 reply->outcome == IDGEN_OUTCOME_OK)
		on_claimed(state, reply, now, notices);
	update_report(state, reply, now);
}

/* Take a new list.  A lease from an unlisted registry serves until replaced. */
static void
on_registries(IdgenLeaseState *state, const IdgenRegistryChange *change,
			  IdgenTimes now)
{
	idgen_registries_reset(&state->registries, change->count, change->names,
						   now);
	state->embedded = change->embedded;

	/* By name, so that a new password does not cost the lease. */
	state->registry = -1;
	for (int i = change->count - 1; i >= 0 && state->holding; i--)
		if (strcmp(state->registries.entries[i].name, state->report.registry) ==
			0)
			state->registry = i;

	state->report.common_cluster = 0;
	state->report.cause = IDGEN_OUTCOME_OK;
	state->report.misconfigured = false;
}

static void
warn_if_running_low(IdgenLeaseState *state, IdgenTimes now,
					IdgenNotices *notices)
{
	int64_t remaining_ms = state->lease.ceiling_ms - idgen_next_id_ms(now);
	bool failing = state->report.cause != IDGEN_OUTCOME_OK;

	if (!state->holding || state->alarm == IDGEN_ALARM_LAPSED)
		return;
	if (remaining_ms < 0)
	{
		state->alarm = IDGEN_ALARM_LAPSED;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lease on worker ID %d has run out",
					 state->lease.worker_id);
	}
	else if (state->alarm == IDGEN_ALARM_NONE &&
			 idgen_schedule_running_low(state, now))
	{
		state->alarm = IDGEN_ALARM_LOW;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lease on worker ID %d runs out in %.3f s%s%s",
					 state->lease.worker_id, idgen_seconds(remaining_ms),
					 failing ? ": " : "",
					 failing ? state->report.last_error : "");
	}
}

/* Apply one event, and return the requests to send and the lines to log. */
void
idgen_lease_step(IdgenLeaseState *state, const IdgenEvent *event,
				 IdgenTimes now, IdgenWork *work)
{
	IdgenNotices *notices = &work->notices;
	int64_t claims = state->report.claims;

	notices->count = 0;
	atomic_store(&state->generator->seed, (uint64_t) event->nonce);
	if (idgen_clock_watch_step(&state->clock_watch, now, notices))
		idgen_registries_make_due(&state->registries);
	idgen_clock_watch_lag(&state->clock_watch, state->generator, now, notices);

	switch (event->kind)
	{
		case IDGEN_EVENT_TICK:
			break;
		case IDGEN_EVENT_REPLY:
			on_reply(state, event->reply, now, notices);

			/* A refusal can raise the last ID's time, and a claim lower it. */
			if (event->reply->outcome == IDGEN_OUTCOME_CLOCK_BEHIND)
				now.last_id_ms = idgen_generator_last_ms(state->generator);
			else if (state->report.claims != claims)
				now.last_id_ms = idgen_min(now.last_id_ms, state->recorded_ms);
			break;
		case IDGEN_EVENT_REGISTRIES:
			on_registries(state, event->registries, now);
			break;
		case IDGEN_EVENT_ACCEPT_CLOCK:
			state->accept_clock_until_at =
				now.monotonic_ms + IDGEN_ACCEPT_WINDOW_MS;
			idgen_registries_make_due(&state->registries);
			break;
		case IDGEN_EVENT_STOP:
			state->stopping = true;
			retire_lease(state, false);
			break;
	}

	trim_lease(state, now);
	warn_if_running_low(state, now, notices);
	idgen_schedule_requests(state, now, event->nonce, work);
}
