/*
 * protocol.h
 *		The requests that a generator makes to a registry, and their replies.
 *
 * sql/registry implements the registry's side.
 */
#ifndef IDGEN_PROTOCOL_H
#define IDGEN_PROTOCOL_H

#include "core/layout.h"

#define IDGEN_MAX_REGISTRIES 8
#define IDGEN_NAME_SIZE 160
#define IDGEN_DETAIL_SIZE 512
#define IDGEN_TOKEN_SIZE 37 /* a UUID as text */

/* The right to make IDs on one worker ID, at times in (floor, ceiling] */
typedef struct IdgenLease
{
	int worker_id;
	int64_t floor_ms;
	int64_t ceiling_ms;
	char token[IDGEN_TOKEN_SIZE];

	/*
	 * A copy of our memory has the token too, and these tell us from it.  The
	 * counter rises with each confirmed renewal.  Its nonce is 0 until it is
	 * first sent, so that a copy made before then draws another.
	 */
	int64_t counter;
	int64_t nonce;
} IdgenLease;

typedef enum IdgenRequestKind
{
	IDGEN_REQUEST_PROBE, /* a claim that takes nothing: would one succeed? */
	IDGEN_REQUEST_CLAIM,
	IDGEN_REQUEST_RENEW,
	IDGEN_REQUEST_RELEASE
} IdgenRequestKind;

typedef struct IdgenRequest
{
	IdgenRequestKind kind;
	int registry; /* position in the list */
	uint64_t serial;
	int64_t clock_ms;
	int64_t last_id_ms;
	int sequence_bits;

	/* PROBE and CLAIM */
	int avoid_worker_id; /* or -1 */
	int max_lead_ms;
	bool accept_clock;

	/* RENEW and RELEASE; a release carries the lowered ceiling */
	IdgenLease lease;
} IdgenRequest;

typedef enum IdgenOutcome
{
	IDGEN_OUTCOME_OK,
	IDGEN_OUTCOME_LOST,			/* the lease has lapsed, or is unknown */
	IDGEN_OUTCOME_CLOCK_BEHIND, /* of the time in lease.floor_ms */
	IDGEN_OUTCOME_COPIED,		/* a second copy of us holds the lease */
	IDGEN_OUTCOME_FULL,			/* until lease.floor_ms, if that is not 0 */
	IDGEN_OUTCOME_QUARANTINED,
	IDGEN_OUTCOME_SKEWED,
	IDGEN_OUTCOME_MISMATCH, /* the configuration is at fault */
	IDGEN_OUTCOME_FAILED	/* no answer; the request may yet have been made */
} IdgenOutcome;

typedef struct IdgenReply
{
	int registry;
	uint64_t serial; /* the request's */
	IdgenOutcome outcome;
	char detail[IDGEN_DETAIL_SIZE];
	IdgenLease lease; /* a renewal sets only the ceiling */

	/* The registry describes itself; no datacenters means that it did not. */
	uint32_t datacenters; /* one bit for each number */
	int64_t created_ms;
	int64_t clock_ms;
	int64_t system_identifier; /* of its cluster, or 0 */
} IdgenReply;

#endif /* IDGEN_PROTOCOL_H */
