/*
 * registries.c
 *		The health of the registries, back-off, and the check that no two of
 *		them own one datacenter number.
 */
#include "core/registries.h"

#include <string.h>

#include "core/random.h"

/*
 * How long a first claim waits to hear from every registry.  An overlap
 * between live registries then shows before any ID is made, yet a silent one
 * delays the start only this much.
 */
#define FIRST_REPLY_WAIT_MS 500

#define FIRST_BACKOFF_MS 100
#define SHORTEST_RETRY_MS 10
#define MAX_FAILURES 10 /* bounds the doubling */

void
idgen_registries_reset(IdgenRegistries *registries, int count,
					   const char *const *names, IdgenTimes now)
{
	registries->count = count;
	registries->first_reply_deadline_at =
		now.monotonic_ms + FIRST_REPLY_WAIT_MS;
	for (int i = 0; i < count; i++)
	{
		IdgenRegistry *entry = &registries->entries[i];

		*entry = (IdgenRegistry){.due_now = true};
		idgen_format_line(entry->name, sizeof(entry->name), "%s", names[i]);
	}
}

/* Make the next request to every registry due at once. */
void
idgen_registries_make_due(IdgenRegistries *registries)
{
	for (int i = 0; i < registries->count; i++)
		registries->entries[i].due_now = true;
}

/*
 * Must this registry yield to the other?  Of two that share a datacenter
 * number, the younger gives way. Every generator that sees the two agrees on
 * that, whatever the order of its list, and a mistake in a new registry does
 * not stop the fleet that runs on the old one.  Two of one age are copies: both
 * give way while both answer, but one that outlives the other is its promoted
 * standby.
 */
static bool
yields_to(const IdgenRegistry *entry, const IdgenRegistry *other)
{
	if (entry->created_ms == other->created_ms)
		return other != entry && other->outcome != IDGEN_OUTCOME_FAILED;
	return entry->created_ms > other->created_ms;
}

static void
check_overlap(const IdgenRegistries *registries, IdgenRegistry *entry,
			  IdgenNotices *notices)
{
	bool overlapped = idgen_registry_overlaps(entry);

	entry->overlap[0] = '\0';
	for (int i = 0; i < registries->count; i++)
	{
		const IdgenRegistry *other = &registries->entries[i];
		uint32_t common = entry->datacenters & other->datacenters;

		if (common == 0 || !yields_to(entry, other))
			continue;

		idgen_format_line(
			entry->overlap, sizeof(entry->overlap),
			"refusing registry \"%s\": it and registry \"%s\" both own datacenter %d",
			entry->name, other->name, __builtin_ctz(common));
		if (!overlapped)
			idgen_notify(notices, IDGEN_NOTICE_WARNING, "%s", entry->overlap);
		return;
	}
}

static void
record_description(IdgenRegistries *registries, const IdgenReply *reply,
				   IdgenTimes now, IdgenNotices *notices)
{
	IdgenRegistry *entry = &registries->entries[reply->registry];
	int64_t sent_ms = now.wall_ms - (now.monotonic_ms - entry->sent_at);

	/* It read its clock during the request, so report only the excess. */
	if (reply->clock_ms < sent_ms)
		entry->skew_ms = sent_ms - reply->clock_ms;
	else if (reply->clock_ms > now.wall_ms)
		entry->skew_ms = now.wall_ms - reply->clock_ms;
	else
		entry->skew_ms = 0;

	entry->datacenters = reply->datacenters;
	entry->created_ms = reply->created_ms;
	entry->system_identifier = reply->system_identifier;
	for (int i = 0; i < registries->count; i++)
		check_overlap(registries, &registries->entries[i], notices);
}

/* Log a failure when it starts or changes, and when it ends. */
static void
log_change(const IdgenRegistry *entry, const IdgenReply *reply, bool ready,
		   IdgenNotices *notices)
{
	if (!ready && reply->outcome != entry->outcome)
		idgen_notify(notices, IDGEN_NOTICE_REGISTRY_FAILED,
					 "could not %s registry \"%s\": %s",
					 entry->request.kind == IDGEN_REQUEST_RENEW
						 ? "renew the lease at"
						 : "lease from",
					 entry->name, reply->detail);
	else if (ready && entry->answered && !entry->ready)
		idgen_notify(notices, IDGEN_NOTICE_INFO,
					 "registry \"%s\" is usable again", entry->name);
}

/* Take note of the reply to a probe, a claim or a renewal. */
void
idgen_registries_record(IdgenRegistries *registries, const IdgenReply *reply,
						IdgenTimes now, IdgenNotices *notices)
{
	IdgenRegistry *entry = &registries->entries[reply->registry];

	/* A lost lease and a slow clock are no fault of the registry's. */
	bool ready = reply->outcome == IDGEN_OUTCOME_OK ||
				 reply->outcome == IDGEN_OUTCOME_LOST ||
				 reply->outcome == IDGEN_OUTCOME_COPIED ||
				 reply->outcome == IDGEN_OUTCOME_CLOCK_BEHIND;

	log_change(entry, reply, ready, notices);

	/*
	 * One good probe does not clear the count, so a registry that can read but
	 * not write is still asked less and less often.
	 */
	if (!ready && entry->failures < MAX_FAILURES)
		entry->failures++;
	else if (ready &&
			 (entry->ready || entry->request.kind != IDGEN_REQUEST_PROBE))
		entry->failures = 0;

	if (ready && !entry->ready)
		entry->ready_since_at = now.monotonic_ms;
	entry->ready = ready;
	entry->answered = true;
	entry->answered_at = now.monotonic_ms;
	entry->outcome = reply->outcome;
	memcpy(entry->detail, reply->detail, sizeof(entry->detail));
	entry->jitter_percent =
		(int) idgen_random_between(&registries->random, 50, 100);

	entry->free_at = INT64_MAX;
	if (reply->outcome == IDGEN_OUTCOME_FULL && reply->lease.floor_ms > 0)
		entry->free_at =
			now.monotonic_ms +
			idgen_max(SHORTEST_RETRY_MS, reply->lease.floor_ms - now.wall_ms);

	if (reply->datacenters != 0)
		record_description(registries, reply, now, notices);
}

/* Return the first registry other than "skip" that a claim may go to, or -1. */
int
idgen_registries_best(const IdgenRegistries *registries, int skip,
					  IdgenTimes now)
{
	int best = -1;

	for (int i = registries->count - 1; i >= 0; i--)
	{
		const IdgenRegistry *entry = &registries->entries[i];

		if (!entry->answered &&
			now.monotonic_ms < registries->first_reply_deadline_at)
			return -1;
		if (i != skip && entry->ready && !idgen_registry_overlaps(entry))
			best = i;
	}
	return best;
}

/* Return when to ask next: after interval_ms, or after a back-off. */
int64_t
idgen_registry_due_at(const IdgenRegistry *entry, int64_t interval_ms,
					  int64_t max_backoff_ms)
{
	int64_t backoff_ms = (int64_t) FIRST_BACKOFF_MS << entry->failures;

	if (entry->due_now)
		return INT64_MIN;
	if (entry->ready)
		return entry->answered_at + interval_ms;
	backoff_ms = idgen_min(backoff_ms, max_backoff_ms);
	return idgen_min(entry->free_at,
					 entry->answered_at +
						 backoff_ms * entry->jitter_percent / 100);
}

/* Return the identifier of the cluster that holds every registry, or 0. */
int64_t
idgen_registries_common_cluster(const IdgenRegistries *registries)
{
	for (int i = 1; i < registries->count; i++)
		if (registries->entries[i].system_identifier !=
			registries->entries[0].system_identifier)
			return 0;
	return registries->count > 0 ? registries->entries[0].system_identifier : 0;
}

/* Does every registry refuse for a reason that waiting will not cure? */
bool
idgen_registries_misconfigured(const IdgenRegistries *registries)
{
	for (int i = 0; i < registries->count; i++)
	{
		const IdgenRegistry *entry = &registries->entries[i];

		if (entry->outcome != IDGEN_OUTCOME_MISMATCH &&
			!idgen_registry_overlaps(entry))
			return false;
	}
	return true;
}

/*
 * Describe each registry that is failing, and give the first one's cause.
 * If none is, return false and leave the outputs alone.
 */
bool
idgen_registries_explain(const IdgenRegistries *registries, char *text,
						 size_t size, IdgenOutcome *cause)
{
	size_t length = 0;

	for (int i = 0; i < registries->count; i++)
	{
		const IdgenRegistry *entry = &registries->entries[i];
		bool overlaps = idgen_registry_overlaps(entry);
		const char *separator = length > 0 ? "; " : "";

		if (!overlaps && (entry->ready || !entry->answered))
			continue;
		if (length == 0)
			*cause = overlaps ? IDGEN_OUTCOME_MISMATCH : entry->outcome;

		if (overlaps)
			idgen_format_line(text + length, size - length, "%s%s", separator,
							  entry->overlap);
		else
			idgen_format_line(text + length, size - length,
							  "%sregistry \"%s\": %s", separator, entry->name,
							  entry->detail);
		length = strlen(text);
	}
	return length > 0;
}
