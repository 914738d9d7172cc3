/*
 * lease.c
 *		The state machine that keeps a generator supplied with a grant.
 *
 * A registry never lets two grants on one worker ID overlap.  Our part of the
 * bargain is to keep the generator inside its grant:
 *
 *	- it opens only on a grant whose commit was confirmed, and its ceiling
 *	  rises only on a confirmed renewal of that same grant;
 *	- it is closed before a release is even queued, and the release carries
 *	  the time of the last ID, not a reading of the clock;
 *	- a released grant is forgotten, so nothing can reopen it;
 *	- a grant that another copy of us holds is closed and forgotten, but not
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
idgen_lease_init(IdgenLease *lease, IdgenGenerator *generator, uint64_t seed,
				 IdgenMoment now)
{
	*lease = (IdgenLease){
		.generator = generator,
		.roster.random = seed,
		.grant.worker_id = -1,
		.registry = -1,
		.accept_clock_until_at = INT64_MIN,
	};
	idgen_clock_watch_init(&lease->clock_watch, generator, now);
}

IdgenHandover
idgen_lease_hand_over(const IdgenLease *lease)
{
	return (IdgenHandover){lease->holding, lease->grant, lease->reach_ms,
						   lease->report};
}

/* Go on with the last driver's grant.  Call this before naming registries. */
void
idgen_lease_take_over(IdgenLease *lease, const IdgenHandover *handover)
{
	lease->report = handover->report;
	lease->holding = handover->holding;
	lease->reach_ms = handover->reach_ms;
	if (handover->holding)
		lease->grant = handover->grant;
}

/* Queue the release of a grant in which no ID after last_ms was or will be. */
static void
hand_back(IdgenRosterEntry *entry, const IdgenGrant *grant, int64_t last_ms)
{
	if (entry->owed_release)
		return;
	entry->owed_release = true;
	entry->release = *grant;
	if (last_ms < grant->ceiling_ms)
		entry->release.ceiling_ms = last_ms;
}

static void
retire_grant(IdgenLease *lease, bool replacing)
{
	int64_t last_ms = idgen_generator_close(lease->generator, replacing);

	if (lease->holding && lease->registry >= 0)
		hand_back(&lease->roster.entries[lease->registry], &lease->grant,
				  last_ms);
	lease->holding = false;
	lease->registry = -1;
	lease->report.registry[0] = '\0';
}

static void
on_claimed(IdgenLease *lease, const IdgenReply *reply, IdgenMoment now,
		   IdgenNotices *notices)
{
	IdgenRosterEntry *entry = &lease->roster.entries[reply->registry];
	const IdgenGrant *grant = &reply->grant;
	bool rewind = entry->call.accept_clock && now.wall_ms < now.last_id_ms;

	if (lease->stopping || idgen_roster_barred(entry) ||
		(rewind ? now.wall_ms : idgen_next_id_ms(now)) > grant->ceiling_ms)
	{
		hand_back(entry, grant, grant->floor_ms);
		return;
	}

	retire_grant(lease, true);
	if (rewind)
		idgen_generator_set_last_ms(lease->generator, grant->floor_ms - 1);
	idgen_generator_open(lease->generator, grant->worker_id, grant->floor_ms,
						 grant->ceiling_ms);

	lease->holding = true;
	lease->grant = *grant;
	lease->registry = reply->registry;
	lease->reach_ms =
		grant->ceiling_ms - idgen_max(grant->floor_ms, entry->call.clock_ms);
	lease->recorded_ms = idgen_generator_last_ms(lease->generator);
	lease->alarm = IDGEN_ALARM_NONE;
	lease->report.claims++;
	memcpy(lease->report.registry, entry->name, sizeof(entry->name));

	if (rewind)
	{
		lease->accept_clock_until_at = INT64_MIN;
		idgen_notify(
			notices, IDGEN_NOTICE_WARNING,
			"accepted a system clock that is %.3f s behind the last ID; new IDs sort before some older ones",
			idgen_seconds(now.last_id_ms - now.wall_ms));
	}
	idgen_notify(notices, IDGEN_NOTICE_LEASED,
				 "leased worker ID %d from registry \"%s\"", grant->worker_id,
				 entry->name);
}

/* Stop using a grant that another copy of this generator has gone on with. */
static void
on_copied(IdgenLease *lease, const IdgenReply *reply, IdgenMoment now,
		  IdgenNotices *notices)
{
	lease->registry = -1; /* so that it is not released */
	retire_grant(lease, false);

	idgen_format_line(
		lease->report.last_error, sizeof(lease->report.last_error),
		"%s, so some IDs may have been made twice", reply->detail);
	lease->report.last_error_ms = now.wall_ms;
	idgen_notify(notices, IDGEN_NOTICE_WARNING, "%s; claiming another",
				 lease->report.last_error);
}

static void
on_renewed(IdgenLease *lease, const IdgenCall *call, int64_t ceiling_ms)
{
	bool raised = ceiling_ms > lease->grant.ceiling_ms;

	lease->report.renewals++;
	lease->recorded_ms = call->last_id_ms;
	lease->grant.counter++;
	lease->grant.nonce = 0;

	/* Embedded renewals are timed by this, so it follows a shrinking lease. */
	if (lease->embedded)
		lease->reach_ms =
			ceiling_ms - idgen_max(call->clock_ms, call->last_id_ms);
	else if (raised)
		lease->reach_ms = ceiling_ms - call->clock_ms;

	if (raised)
	{
		lease->grant.ceiling_ms = ceiling_ms;
		lease->alarm = IDGEN_ALARM_NONE;
		idgen_generator_extend(lease->generator, ceiling_ms);
	}
}

static void
on_renewal(IdgenLease *lease, const IdgenCall *call, const IdgenReply *reply,
		   IdgenMoment now, IdgenNotices *notices)
{
	/* The lease may have changed while the call was under way. */
	if (lease->registry != call->registry ||
		strcmp(call->grant.token, lease->grant.token) != 0)
		return;

	if (reply->outcome == IDGEN_OUTCOME_OK)
		on_renewed(lease, call, reply->grant.ceiling_ms);
	else if (reply->outcome == IDGEN_OUTCOME_COPIED)
		on_copied(lease, reply, now, notices);
	else if (reply->outcome == IDGEN_OUTCOME_LOST)
	{
		/* What was granted stays ours, so IDs flow while we claim anew. */
		lease->registry = -1;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lost the lease on worker ID %d: %s",
					 lease->grant.worker_id, reply->detail);
	}
}

/*
 * Give back the far end of an embedded grant that was renewed while the clock
 * was ahead.  After a crash it would tie up its worker ID until that time.
 */
static void
trim_grant(IdgenLease *lease, IdgenMoment now)
{
	IdgenGrant *grant = &lease->grant;
	int64_t last_ms;

	if (!lease->embedded || lease->registry < 0 ||
		lease->roster.entries[lease->registry].busy ||
		grant->ceiling_ms - idgen_next_id_ms(now) <=
			lease->reach_ms + OVERSHOOT_MS)
		return;

	last_ms = idgen_generator_close(lease->generator, true);
	grant->ceiling_ms = idgen_min(
		grant->ceiling_ms, idgen_max(last_ms, now.wall_ms) + lease->reach_ms);
	idgen_generator_open(lease->generator, grant->worker_id, grant->floor_ms,
						 grant->ceiling_ms);
	idgen_roster_hurry(&lease->roster);
}

/* The embedded registry has seen a later time, perhaps before a restart. */
static void
on_clock_behind(IdgenLease *lease, int64_t recorded_ms)
{
	retire_grant(lease, false);
	if (recorded_ms > idgen_generator_last_ms(lease->generator))
		idgen_generator_set_last_ms(lease->generator, recorded_ms);
}

static void
update_report(IdgenLease *lease, const IdgenReply *reply, IdgenMoment now)
{
	IdgenLeaseReport *report = &lease->report;
	const IdgenRosterEntry *entry = &lease->roster.entries[reply->registry];

	if (reply->datacenters != 0 &&
		(lease->registry < 0 || lease->registry == reply->registry))
	{
		report->skew_known = true;
		report->skew_ms = entry->skew_ms;
	}
	if (!entry->ready)
		report->failures++;

	report->cause = IDGEN_OUTCOME_OK;
	report->hopeless = idgen_roster_hopeless(&lease->roster);
	report->common_cluster = idgen_roster_common_cluster(&lease->roster);
	if (idgen_roster_explain(&lease->roster, report->last_error,
							 sizeof(report->last_error), &report->cause))
		report->last_error_ms = now.wall_ms;
}

static void
on_reply(IdgenLease *lease, const IdgenReply *reply, IdgenMoment now,
		 IdgenNotices *notices)
{
	IdgenRosterEntry *entry = &lease->roster.entries[reply->registry];
	const IdgenCall *call = &entry->call;

	if (reply->registry >= lease->roster.count || !entry->busy ||
		reply->serial != call->serial)
		return;
	entry->busy = false;

	if (call->kind == IDGEN_CALL_RELEASE)
	{
		if (reply->outcome == IDGEN_OUTCOME_OK)
			idgen_notify(notices, IDGEN_NOTICE_INFO, "released worker ID %d",
						 call->grant.worker_id);
		return;
	}

	idgen_roster_record(&lease->roster, reply, now, notices);
	if (call->kind == IDGEN_CALL_RENEW)
		on_renewal(lease, call, reply, now, notices);
	else if (reply->outcome == IDGEN_OUTCOME_CLOCK_BEHIND)
		on_clock_behind(lease, reply->grant.floor_ms);
	else if (call->kind == IDGEN_CALL_CLAIM &&
			 reply->outcome == IDGEN_OUTCOME_OK)
		on_claimed(lease, reply, now, notices);
	update_report(lease, reply, now);
}

/* A grant whose registry has left the list is used until it is replaced. */
static void
on_registries(IdgenLease *lease, const IdgenRegistryChange *change,
			  IdgenMoment now)
{
	idgen_roster_reset(&lease->roster, change->count, change->names, now);
	lease->embedded = change->embedded;

	/* By name, so that a new password does not cost the lease. */
	lease->registry = -1;
	for (int i = change->count - 1; i >= 0 && lease->holding; i--)
		if (strcmp(lease->roster.entries[i].name, lease->report.registry) == 0)
			lease->registry = i;

	lease->report.common_cluster = 0;
	lease->report.cause = IDGEN_OUTCOME_OK;
	lease->report.hopeless = false;
}

static void
sound_alarm(IdgenLease *lease, IdgenMoment now, IdgenNotices *notices)
{
	int64_t remaining_ms = lease->grant.ceiling_ms - idgen_next_id_ms(now);
	bool failing = lease->report.cause != IDGEN_OUTCOME_OK;

	if (!lease->holding || lease->alarm == IDGEN_ALARM_LAPSED)
		return;
	if (remaining_ms < 0)
	{
		lease->alarm = IDGEN_ALARM_LAPSED;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lease on worker ID %d has run out",
					 lease->grant.worker_id);
	}
	else if (lease->alarm == IDGEN_ALARM_NONE &&
			 idgen_schedule_running_low(lease, now))
	{
		lease->alarm = IDGEN_ALARM_LOW;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lease on worker ID %d runs out in %.3f s%s%s",
					 lease->grant.worker_id, idgen_seconds(remaining_ms),
					 failing ? ": " : "",
					 failing ? lease->report.last_error : "");
	}
}

void
idgen_lease_step(IdgenLease *lease, const IdgenEvent *event, IdgenMoment now,
				 IdgenWork *work)
{
	IdgenNotices *notices = &work->notices;
	int64_t claims = lease->report.claims;

	notices->count = 0;
	if (idgen_clock_watch_step(&lease->clock_watch, now, notices))
		idgen_roster_hurry(&lease->roster);
	idgen_clock_watch_lag(&lease->clock_watch, lease->generator, now, notices);

	switch (event->kind)
	{
		case IDGEN_EVENT_TICK:
			break;
		case IDGEN_EVENT_REPLY:
			on_reply(lease, event->reply, now, notices);

			/* The registry can raise the last ID's time, and a claim lower it.
			 */
			if (event->reply->outcome == IDGEN_OUTCOME_CLOCK_BEHIND)
				now.last_id_ms = idgen_generator_last_ms(lease->generator);
			else if (lease->report.claims != claims)
				now.last_id_ms = idgen_min(now.last_id_ms, lease->recorded_ms);
			break;
		case IDGEN_EVENT_REGISTRIES:
			on_registries(lease, event->registries, now);
			break;
		case IDGEN_EVENT_ACCEPT_CLOCK:
			lease->accept_clock_until_at =
				now.monotonic_ms + IDGEN_ACCEPT_WINDOW_MS;
			idgen_roster_hurry(&lease->roster);
			break;
		case IDGEN_EVENT_STOP:
			lease->stopping = true;
			retire_grant(lease, false);
			break;
	}

	trim_grant(lease, now);
	sound_alarm(lease, now, notices);
	idgen_schedule_calls(lease, now, event->nonce, work);
}
