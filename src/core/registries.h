/*
 * registries.h
 *		What a generator knows of each registry in its list: whether it would
 *		give a lease, and when to ask it again.
 *
 * Times named *_at are on the monotonic clock, in milliseconds.
 */
#ifndef IDGEN_REGISTRIES_H
#define IDGEN_REGISTRIES_H

#include "core/protocol.h"
#include "core/clock_watch.h"

typedef struct IdgenRegistry
{
	char name[IDGEN_NAME_SIZE];

	/* A registry has at most one request in flight. */
	bool busy;
	IdgenRequest request;
	int64_t sent_at;

	/* A lease to release as soon as it is not busy. */
	bool release_pending;
	IdgenLease release;

	/* How the last request other than a release ended. */
	bool answered;
	bool ready;	  /* nothing says that a claim would fail */
	bool due_now; /* the next request is due at once */
	int64_t answered_at;
	IdgenOutcome outcome;
	char detail[IDGEN_DETAIL_SIZE];
	int64_t ready_since_at;
	int failures;
	int jitter_percent;
	int64_t free_at; /* when it said that a worker ID comes free */

	/* Its own last description, and what follows from it. */
	uint32_t datacenters;
	int64_t created_ms;
	int64_t system_identifier;
	int64_t skew_ms;				  /* our clock less its clock */
	char overlap[IDGEN_MESSAGE_SIZE]; /* with another, or empty */
} IdgenRegistry;

typedef struct IdgenRegistries
{
	int count;
	IdgenRegistry entries[IDGEN_MAX_REGISTRIES];
	int64_t first_reply_deadline_at;
	uint64_t random;
} IdgenRegistries;

static inline bool
idgen_registry_overlaps(const IdgenRegistry *entry)
{
	return entry->overlap[0] != '\0';
}

extern void idgen_registries_reset(IdgenRegistries *registries, int count,
								   const char *const *names, IdgenTimes now);
extern void idgen_registries_record(IdgenRegistries *registries,
									const IdgenReply *reply, IdgenTimes now,
									IdgenNotices *notices);
extern void idgen_registries_make_due(IdgenRegistries *registries);
extern int idgen_registries_best(const IdgenRegistries *registries, int skip,
								 IdgenTimes now);
extern int64_t idgen_registry_due_at(const IdgenRegistry *entry,
									 int64_t interval_ms,
									 int64_t max_backoff_ms);
extern int64_t
idgen_registries_common_cluster(const IdgenRegistries *registries);
extern bool idgen_registries_misconfigured(const IdgenRegistries *registries);
extern bool idgen_registries_explain(const IdgenRegistries *registries,
									 char *text, size_t size,
									 IdgenOutcome *cause);

#endif /* IDGEN_REGISTRIES_H */
