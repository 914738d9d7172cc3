/*
 * model.c
 *		sql/registry.sql, restated in C for the simulation.
 */
#include "sim/model.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SKEW_MS 5000

static int64_t
least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static int64_t
greatest(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

void
model_init(Model *model, int first_datacenter, int datacenter_count,
		   int sequence_bits)
{
	int machines = 1 << (IDGEN_DATACENTER_SHIFT - sequence_bits);

	*model = (Model){
		.datacenters = (uint32_t) ((UINT64_C(1) << datacenter_count) - 1)
					   << first_datacenter,
		.quarantine_until_ms = -1,
		.first_worker = first_datacenter * machines,
		.row_count = datacenter_count * machines,
	};
	model->rows = calloc(model->row_count, sizeof(ModelRow));
	for (int i = 0; i < model->row_count; i++)
		model->rows[i] = (ModelRow){
			.floor_ms = -1, .ceiling_ms = -1, .seen_ms = MODEL_NEVER_SEEN};
}

void
model_end_session(Model *model, int session)
{
	for (int i = 0; i < model->row_count; i++)
		if (model->rows[i].locked_by == session)
			model->rows[i].locked_by = MODEL_NO_SESSION;
}

static void
set_lock(ModelRow *row, int session, bool wanted)
{
	if (wanted && row->locked_by == MODEL_NO_SESSION)
		row->locked_by = session;
	else if (!wanted && row->locked_by == session)
		row->locked_by = MODEL_NO_SESSION;
}

static int64_t
reach_ms(const Model *model, int64_t age_ms)
{
	return least(greatest(10000, 4 * age_ms), model->lease_ms);
}

static const ModelRow *
latest_seen(const Model *model)
{
	const ModelRow *latest = &model->rows[0];

	for (const ModelRow *row = latest; row < model->rows + model->row_count;
		 row++)
		if (row->seen_ms > latest->seen_ms ||
			(row->seen_ms == latest->seen_ms &&
			 row->floor_ms > latest->floor_ms))
			latest = row;
	return latest;
}

static ModelRow *
pick_row(Model *model, const IdgenCall *call, const ModelContext *context)
{
	int64_t free_before_ms =
		least(call->clock_ms, context->clock_ms) - model->grace_ms;
	int avoided = model->embedded ? (int) (latest_seen(model) - model->rows)
								  : call->avoid_worker_id - model->first_worker;
	ModelRow *last_resort = NULL;

	for (int step = 0; step < model->row_count; step++)
	{
		int i = (context->preferred_worker - model->first_worker + step) %
				model->row_count;
		ModelRow *row = &model->rows[i];

		if (row->ceiling_ms >= free_before_ms ||
			(call->kind == IDGEN_CALL_CLAIM && !model->embedded &&
			 row->locked_by != context->session &&
			 row->locked_by != MODEL_NO_SESSION))
			continue;
		if (i != avoided)
			return row;
		last_resort = row;
	}
	return last_resort;
}

static IdgenOutcome
claim(Model *model, const IdgenCall *call, const ModelContext *context,
	  IdgenGrant *grant)
{
	ModelRow *row;

	if (least(call->clock_ms, context->clock_ms) <= model->quarantine_until_ms)
		return IDGEN_OUTCOME_QUARANTINED;
	if (model->embedded && !call->accept_clock &&
		call->clock_ms < latest_seen(model)->seen_ms)
	{
		grant->floor_ms = latest_seen(model)->seen_ms;
		return IDGEN_OUTCOME_CLOCK_BEHIND;
	}

	row = pick_row(model, call, context);
	if (row == NULL)
		return IDGEN_OUTCOME_FULL;
	if (call->kind == IDGEN_CALL_PROBE)
		return IDGEN_OUTCOME_OK;

	for (int i = 0;
		 model->embedded && call->accept_clock && i < model->row_count; i++)
		model->rows[i].seen_ms = MODEL_NEVER_SEEN;

	row->floor_ms = row->seen_ms = call->clock_ms;
	row->ceiling_ms = call->clock_ms + reach_ms(model, 0);
	memcpy(row->token, context->new_token, IDGEN_TOKEN_SIZE);
	set_lock(row, context->session, true);

	*grant = (IdgenGrant){.worker_id =
							  model->first_worker + (int) (row - model->rows),
						  .floor_ms = row->floor_ms,
						  .ceiling_ms = row->ceiling_ms};
	memcpy(grant->token, row->token, IDGEN_TOKEN_SIZE);
	return IDGEN_OUTCOME_OK;
}

static IdgenOutcome
renew(Model *model, const IdgenCall *call, const ModelContext *context,
	  IdgenGrant *grant)
{
	ModelRow *row = &model->rows[call->grant.worker_id - model->first_worker];
	int64_t held_ms = greatest(row->ceiling_ms, call->grant.ceiling_ms);
	int64_t wanted_ms =
		call->clock_ms + reach_ms(model, call->clock_ms - row->floor_ms);
	bool valid = strcmp(row->token, call->grant.token) == 0 &&
				 call->clock_ms <= call->grant.ceiling_ms &&
				 context->clock_ms <= call->grant.ceiling_ms + model->grace_ms;

	set_lock(row, context->session, valid);
	if (!valid)
		return IDGEN_OUTCOME_LOST;

	row->ceiling_ms = greatest(held_ms, wanted_ms);
	row->seen_ms = greatest(row->seen_ms, call->clock_ms);
	grant->worker_id = call->grant.worker_id;
	grant->ceiling_ms = row->ceiling_ms;
	return IDGEN_OUTCOME_OK;
}

static IdgenOutcome
release(Model *model, const IdgenCall *call, const ModelContext *context)
{
	ModelRow *row = &model->rows[call->grant.worker_id - model->first_worker];

	if (strcmp(row->token, call->grant.token) != 0)
		return IDGEN_OUTCOME_LOST;

	row->ceiling_ms = greatest(row->floor_ms, call->grant.ceiling_ms);
	if (row->seen_ms != MODEL_NEVER_SEEN)
		row->seen_ms = greatest(row->seen_ms, call->grant.ceiling_ms);
	row->token[0] = '\0';
	set_lock(row, context->session, false);
	return IDGEN_OUTCOME_OK;
}

static IdgenOutcome
dispatch(Model *model, const IdgenCall *call, const ModelContext *context,
		 IdgenGrant *grant)
{
	if (call->kind == IDGEN_CALL_RELEASE)
		return release(model, call, context);
	if (!model->embedded &&
		llabs(call->clock_ms - context->clock_ms) > MAX_SKEW_MS)
		return IDGEN_OUTCOME_SKEWED;

	if (!model->embedded && model->lineage_changed)
	{
		model->lineage_changed = false;
		model->quarantine_until_ms =
			greatest(model->quarantine_until_ms,
					 greatest(call->clock_ms, context->clock_ms) +
						 model->lease_ms + MAX_SKEW_MS);
	}
	return call->kind == IDGEN_CALL_RENEW ? renew(model, call, context, grant)
										  : claim(model, call, context, grant);
}

void
model_call(Model *model, const IdgenCall *call, const ModelContext *context,
		   IdgenReply *reply)
{
	*reply = (IdgenReply){.registry = call->registry, .serial = call->serial};
	reply->outcome = dispatch(model, call, context, &reply->grant);
	reply->datacenters = model->datacenters;
	reply->created_ms = model->created_ms;
	reply->clock_ms = context->clock_ms;
}
