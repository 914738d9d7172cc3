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
 *	- a released grant is forgotten, so nothing can reopen it.
 *
 * None of this depends on a clock being right or on a reply being timely.
 */
#include "core/lease.h"

#include <string.h>

#include "core/schedule.h"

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
		now.wall_ms > grant->ceiling_ms)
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
	lease->reach_ms = grant->ceiling_ms - grant->floor_ms;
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

static void
on_renewal(IdgenLease *lease, const IdgenCall *call, const IdgenReply *reply,
		   IdgenNotices *notices)
{
	/* The lease may have changed while the call was under way. */
	if (lease->registry != call->registry ||
		strcmp(call->grant.token, lease->grant.token) != 0)
		return;

	if (reply->outcome == IDGEN_OUTCOME_LOST)
	{
		/* What was granted stays ours, so IDs flow while we claim anew. */
		lease->registry = -1;
		idgen_notify(notices, IDGEN_NOTICE_WARNING,
					 "lost the lease on worker ID %d: %s",
					 lease->grant.worker_id, reply->detail);
	}
	if (reply->outcome != IDGEN_OUTCOME_OK)
		return;

	lease->report.renewals++;
	if (reply->grant.ceiling_ms > lease->grant.ceiling_ms)
	{
		lease->grant.ceiling_ms = reply->grant.ceiling_ms;
		lease->reach_ms = reply->grant.ceiling_ms - call->clock_ms;
		lease->alarm = IDGEN_ALARM_NONE;
		idgen_generator_extend(lease->generator, reply->grant.ceiling_ms);
	}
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
		on_renewal(lease, call, reply, notices);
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
	int old_position = lease->registry;

	lease->registry = -1;
	for (int i = change->count - 1; i >= 0 && old_position >= 0; i--)
		if (change->old_position[i] == old_position)
			lease->registry = i;

	idgen_roster_reset(&lease->roster, change->count, change->names, now);
	lease->report.cause = IDGEN_OUTCOME_OK;
	lease->report.hopeless = false;
}

static void
sound_alarm(IdgenLease *lease, IdgenMoment now, IdgenNotices *notices)
{
	int64_t remaining_ms = lease->grant.ceiling_ms - now.wall_ms;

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
					 "lease on worker ID %d runs out in %.3f s",
					 lease->grant.worker_id, idgen_seconds(remaining_ms));
	}
}

void
idgen_lease_step(IdgenLease *lease, const IdgenEvent *event, IdgenMoment now,
				 IdgenWork *work)
{
	IdgenNotices *notices = &work->notices;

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
			if (event->reply->outcome == IDGEN_OUTCOME_CLOCK_BEHIND)
				now.last_id_ms = idgen_generator_last_ms(lease->generator);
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

	sound_alarm(lease, now, notices);
	idgen_schedule_calls(lease, now, work);
}
