/*
 * model.h
 *		sql/registry, restated in C for the simulation.  conform.c checks that
 *		the two agree.
 */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "core/protocol.h"

#define MODEL_NO_SESSION 0
#define MODEL_NONCES 32
#define MODEL_NULL INT64_MIN
#define MODEL_MAX_SKEW_MS INT64_C(5000)
#define MODEL_EMBEDDED_LEASE_MS INT64_C(86400000)

/* A row of idgen_registry.workers; a null token is empty. */
typedef struct ModelRow
{
	int64_t floor_ms;
	int64_t ceiling_ms;
	int64_t seen_ms;
	char token[IDGEN_TOKEN_SIZE];
	int64_t claimed_ms;
	int64_t written_ms;
	int64_t held_until_ms;
	int64_t copy_detected_ms;
	int64_t counter;
	int64_t nonces[MODEL_NONCES]; /* newest first */
	bool contested;
	char released_token[IDGEN_TOKEN_SIZE];
	int locked_by; /* the session that has its advisory lock */
} ModelRow;

/* Owns a run of datacenter numbers; row i is worker ID first_worker + i. */
typedef struct Model
{
	bool embedded;
	int64_t lease_ms;
	int64_t grace_ms;
	uint32_t datacenters;
	int64_t created_ms;
	int64_t quarantine_until_ms;
	int lineage;
	int64_t lineage_checked_ms;
	int first_worker;
	int row_count;
	ModelRow *rows;
} Model;

/* What the real registry takes from its surroundings */
typedef struct ModelContext
{
	int session;
	int64_t clock_ms;
	int promotions; /* of the registry's server; also stands for its lineage */
	int preferred_worker; /* the search for a free worker ID starts here */
	const char *new_token;
} ModelContext;

/* model.c */
extern void model_init(Model *model, int first_datacenter, int datacenter_count,
					   int sequence_bits);
extern void model_empty_rows(Model *model);
extern void model_copy(Model *to, const Model *from);
extern void model_request(Model *model, const IdgenRequest *request,
						  const ModelContext *context, IdgenReply *reply);
extern void model_end_session(Model *model, int session);
extern void model_set_lock(ModelRow *row, int session, bool wanted);
extern void model_start_lease(ModelRow *row, const ModelContext *context,
							  IdgenLease *lease);

/* model_embedded.c */
extern int model_bank_size(int sequence_bits);
extern int model_bank_start(int promotions, int sequence_bits);
extern IdgenOutcome model_claim_embedded(Model *model,
										 const IdgenRequest *request,
										 const ModelContext *context,
										 IdgenLease *lease);
extern IdgenOutcome model_renew_embedded(Model *model,
										 const IdgenRequest *request,
										 const ModelContext *context,
										 IdgenLease *lease);

#endif /* SIM_MODEL_H */
