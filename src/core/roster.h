/*
 * roster.h
 *		What a generator knows of each registry in its list: whether it would
 *		grant a lease, and when to ask it again.
 *
 * Times named *_at are on the monotonic clock, in milliseconds.
 */
#ifndef IDGEN_ROSTER_H
#define IDGEN_ROSTER_H

#include "core/call.h"
#include "core/clock_watch.h"

typedef struct IdgenRosterEntry
{
	char name[IDGEN_NAME_SIZE];

	/* A registry has at most one call in flight. */
	bool busy;
	IdgenCall call;
	int64_t sent_at;

	/* A grant to hand back as soon as it is not busy. */
	bool owed_release;
	IdgenGrant release;

	/* How the last call other than a release ended. */
	bool answered;
	int64_t answered_at;
	IdgenOutcome outcome;
	char detail[IDGEN_DETAIL_SIZE];
	bool ready; /* nothing says that a claim would fail */
	int64_t ready_since_at;
	int failures;
	int jitter_percent;
	bool hurried;	 /* the next call is due at once */
	int64_t free_at; /* when it said that a worker ID comes free */

	/* Its own last description, and what follows from it. */
	uint32_t datacenters;
	int64_t created_ms;
	int64_t system_identifier;
	int64_t skew_ms;				  /* our clock less its clock */
	char overlap[IDGEN_MESSAGE_SIZE]; /* why it is barred, or empty */
} IdgenRosterEntry;

typedef struct IdgenRoster
{
	int count;
	IdgenRosterEntry entries[IDGEN_MAX_REGISTRIES];
	int64_t survey_ends_at;
	uint64_t random;
} IdgenRoster;

static inline bool
idgen_roster_barred(const IdgenRosterEntry *entry)
{
	return entry->overlap[0] != '\0';
}

extern void idgen_roster_reset(IdgenRoster *roster, int count,
							   const char *const *names, IdgenMoment now);
extern void idgen_roster_record(IdgenRoster *roster, const IdgenReply *reply,
								IdgenMoment now, IdgenNotices *notices);
extern void idgen_roster_hurry(IdgenRoster *roster);
extern int idgen_roster_best(const IdgenRoster *roster, int skip,
							 IdgenMoment now);
extern int64_t idgen_roster_due_at(const IdgenRosterEntry *entry,
								   int64_t interval_ms, int64_t max_backoff_ms);
extern int64_t idgen_roster_common_cluster(const IdgenRoster *roster);
extern bool idgen_roster_hopeless(const IdgenRoster *roster);
extern bool idgen_roster_explain(const IdgenRoster *roster, char *text,
								 size_t size, IdgenOutcome *cause);

#endif /* IDGEN_ROSTER_H */
