/*
 * model.h
 *		sql/registry.sql, restated in C for the simulation.  conform.c checks
 *		that the two agree.
 */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "core/call.h"

#define MODEL_NO_SESSION 0
#define MODEL_NEVER_SEEN INT64_MIN

typedef struct ModelRow
{
	int64_t floor_ms;
	int64_t ceiling_ms;
	int64_t seen_ms;
	char token[IDGEN_TOKEN_SIZE]; /* empty once released */
	int locked_by;				  /* a session */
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
	bool lineage_changed;
	int first_worker;
	int row_count;
	ModelRow *rows;
} Model;

/* What the real registry takes from its surroundings. */
typedef struct ModelContext
{
	int session;
	int64_t clock_ms;
	int preferred_worker; /* the search for a free worker ID starts here */
	const char *new_token;
} ModelContext;

extern void model_init(Model *model, int first_datacenter, int datacenter_count,
					   int sequence_bits);
extern void model_call(Model *model, const IdgenCall *call,
					   const ModelContext *context, IdgenReply *reply);
extern void model_end_session(Model *model, int session);

#endif /* SIM_MODEL_H */
