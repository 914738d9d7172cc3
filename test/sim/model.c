/*
 * model.c
 *		The shared registry, restated in C.  Each function follows the SQL
 *		routine of the same name.
 */
#include "sim/model.h"

#include <stdlib.h>
#include <string.h>

void
model_empty_rows(Model *model)
{
	for (int i = 0; i < model->row_count; i++)
		model->rows[i] = (ModelRow){.floor_ms = -1,
									.ceiling_ms = -1,
									.seen_ms = MODEL_NULL,
									.claimed_ms = -1,
									.written_ms = -1,
									.held_until_ms = -1,
									.copy_detected_ms = MODEL_NULL,
									.locked_by = model->rows[i].locked_by};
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
	model_empty_rows(model);
}

/* Copy a model into another, which has its own rows or none yet. */
void
model_copy(Model *to, const Model *from)
{
	ModelRow *rows =
		to->rows != NULL ? to->rows : calloc(from->row_count, sizeof(ModelRow));

	*to = *from;
	to->rows = memcpy(rows, from->rows, from->row_count * sizeof(ModelRow));
}

void
model_end_session(Model *model, int session)
{
	for (int i = 0; i < model->row_count; i++)
		if (model->rows[i].locked_by == session)
			model->rows[i].locked_by = MODEL_NO_SESSION;
}

void
model_set_lock(ModelRow *row, int session, bool wanted)
{
	if (wanted && row->locked_by == MODEL_NO_SESSION)
		row->locked_by = session;
	else if (!wanted && row->locked_by == session)
		row->locked_by = MODEL_NO_SESSION;
}

/* Record a lease whose worker ID and span are set, and give it its token. */
void
model_start_lease(ModelRow *row, const ModelContext *context, IdgenLease *lease)
{
	row->floor_ms = lease->floor_ms;
	row->ceiling_ms = lease->ceiling_ms;
	row->claimed_ms = row->written_ms = context->clock_ms;
	row->counter = 0;
	row->contested = false;
	memcpy(row->token, context->new_token, IDGEN_TOKEN_SIZE);
	memcpy(lease->token, context->new_token, IDGEN_TOKEN_SIZE);
	model_set_lock(row, context->session, true);
}

static int64_t
term_ms(const Model *model, int64_t age_ms)
{
	return idgen_min(
		idgen_max(idgen_max(10000, age_ms - 10000), 4 * (age_ms - 55000)),
		model->lease_ms);
}

static int64_t
taken_until_ms(const Model *model, const ModelRow *row)
{
	return idgen_max(row->ceiling_ms +
						 (row->token[0] != '\0' ? model->grace_ms : 0),
					 row->held_until_ms);
}

static int64_t
term_limit_ms(const Model *model, int64_t now_ms)
{
	int64_t free = 0;
	int64_t being_renewed = 0;

	for (const ModelRow *row = model->rows;
		 row < model->rows + model->row_count; row++)
	{
		free += taken_until_ms(model, row) < now_ms;
		being_renewed +=
			row->token[0] != '\0' && row->written_ms >= now_ms - 7000;
	}
	return free >= being_renewed ? model->lease_ms
								 : idgen_max(10000, 5000 * free);
}

static int64_t
lost_term_ms(const Model *model, int64_t claimed_ms, int64_t now_ms)
{
	if (claimed_ms > now_ms + MODEL_MAX_SKEW_MS)
		return MODEL_MAX_SKEW_MS + model->lease_ms;
	return MODEL_MAX_SKEW_MS +
		   term_ms(model, now_ms - claimed_ms + 2 * MODEL_MAX_SKEW_MS);
}

static void
check_lineage(Model *model, const ModelContext *context)
{
	int64_t now_ms = context->clock_ms;
	int64_t last_write_ms = model->lineage_checked_ms;

	if (model->lineage == context->promotions)
		return;

	for (int i = 0; i < model->row_count; i++)
		last_write_ms = idgen_max(last_write_ms, model->rows[i].written_ms);
	for (ModelRow *row = model->rows; row < model->rows + model->row_count;
		 row++)
	{
		int64_t live_until_ms = idgen_max(row->ceiling_ms, row->held_until_ms) +
								model->grace_ms + MODEL_MAX_SKEW_MS;

		if (row->token[0] != '\0' && live_until_ms >= last_write_ms)
			row->held_until_ms = idgen_max(
				row->held_until_ms,
				now_ms + lost_term_ms(model, row->claimed_ms, now_ms));
	}

	model->quarantine_until_ms =
		idgen_max(model->quarantine_until_ms,
				  now_ms + lost_term_ms(model, last_write_ms, now_ms));
	model->lineage = context->promotions;
	model->lineage_checked_ms = now_ms;
}

static ModelRow *
pick_free_worker(Model *model, const IdgenRequest *request,
				 const ModelContext *context, int64_t now_ms)
{
	ModelRow *last_resort = NULL;

	for (int step = 0; step < model->row_count; step++)
	{
		int i = (context->preferred_worker - model->first_worker + step) %
				model->row_count;
		ModelRow *row = &model->rows[i];

		if (taken_until_ms(model, row) >= now_ms)
			continue;
		if (model->first_worker + i != request->avoid_worker_id)
			return row;
		last_resort = row;
	}
	return last_resort;
}

static IdgenOutcome
claim(Model *model, const IdgenRequest *request, const ModelContext *context,
	  IdgenLease *lease)
{
	int64_t earlier_ms = idgen_min(request->clock_ms, context->clock_ms);
	ModelRow *row;

	if (earlier_ms <= model->quarantine_until_ms)
		return IDGEN_OUTCOME_QUARANTINED;
	row = pick_free_worker(model, request, context, earlier_ms);
	if (row == NULL)
		return IDGEN_OUTCOME_FULL;
	if (request->kind == IDGEN_REQUEST_PROBE)
	{
		if (model->lineage_checked_ms < earlier_ms - 10000)
			model->lineage_checked_ms = earlier_ms;
		return IDGEN_OUTCOME_OK;
	}

	lease->worker_id = model->first_worker + (int) (row - model->rows);
	lease->floor_ms = request->clock_ms;
	lease->ceiling_ms = request->clock_ms + term_ms(model, 0);
	model_start_lease(row, context, lease);
	return IDGEN_OUTCOME_OK;
}

/* Return a nonce's position among those remembered, or the last position. */
static int
find_nonce(const ModelRow *row, int64_t nonce)
{
	int position = 0;

	while (position < MODEL_NONCES - 1 && row->nonces[position] != nonce)
		position++;
	return position;
}

static void
add_nonce(ModelRow *row, int64_t nonce)
{
	memmove(row->nonces + 1, row->nonces,
			find_nonce(row, nonce) * sizeof(nonce));
	row->nonces[0] = nonce;
}

/* FAILED stands for the error that a ceiling out of bounds raises. */
static IdgenOutcome
check_holder(const Model *model, ModelRow *row, const IdgenLease *held,
			 int64_t now_ms)
{
	bool current = strcmp(row->token, held->token) == 0;
	bool retry = held->counter == row->counter && held->nonce == row->nonces[0];

	if (held->counter == 0 && !model->embedded)
		return IDGEN_OUTCOME_MISMATCH;
	if (current && (model->embedded || held->counter > row->counter || retry))
		return held->ceiling_ms >
					   idgen_max(idgen_max(row->ceiling_ms, row->held_until_ms),
								 now_ms + model->lease_ms +
									 2 * MODEL_MAX_SKEW_MS)
				   ? IDGEN_OUTCOME_FAILED
				   : IDGEN_OUTCOME_OK;
	if (model->embedded ||
		(!current && strcmp(row->released_token, held->token) != 0))
		return IDGEN_OUTCOME_LOST;

	if (row->nonces[find_nonce(row, held->nonce)] != held->nonce)
	{
		row->copy_detected_ms = now_ms;
		row->contested |= current;
	}
	return IDGEN_OUTCOME_COPIED;
}

static IdgenOutcome
renew(Model *model, const IdgenRequest *request, const ModelContext *context,
	  IdgenLease *lease)
{
	const IdgenLease *held = &request->lease;
	ModelRow *row = &model->rows[held->worker_id - model->first_worker];
	int64_t age_ms = idgen_min(context->clock_ms - row->claimed_ms,
							   request->clock_ms - row->floor_ms);
	IdgenOutcome outcome = check_holder(model, row, held, context->clock_ms);
	int64_t until_ms;

	if (outcome == IDGEN_OUTCOME_FAILED)
		return outcome;
	if (outcome == IDGEN_OUTCOME_OK &&
		(request->clock_ms > held->ceiling_ms ||
		 context->clock_ms > held->ceiling_ms + model->grace_ms))
		outcome = IDGEN_OUTCOME_LOST;
	model_set_lock(row, context->session, outcome == IDGEN_OUTCOME_OK);
	if (outcome != IDGEN_OUTCOME_OK)
		return outcome;

	until_ms =
		request->clock_ms + idgen_min(term_ms(model, age_ms),
									  term_limit_ms(model, context->clock_ms));
	row->ceiling_ms =
		idgen_max(idgen_max(row->ceiling_ms, held->ceiling_ms), until_ms);
	row->written_ms = context->clock_ms;
	row->counter = held->counter;
	row->contested = false;
	add_nonce(row, held->nonce);

	lease->worker_id = held->worker_id;
	lease->ceiling_ms = row->ceiling_ms;
	return IDGEN_OUTCOME_OK;
}

static IdgenOutcome
release(Model *model, const IdgenRequest *request, const ModelContext *context)
{
	IdgenLease held = request->lease;
	ModelRow *row = &model->rows[held.worker_id - model->first_worker];
	IdgenOutcome outcome;

	outcome = check_holder(model, row, &held, context->clock_ms);
	if (outcome != IDGEN_OUTCOME_OK)
		return outcome;

	model_set_lock(row, context->session, false);
	row->ceiling_ms = idgen_max(row->floor_ms, held.ceiling_ms);
	if (row->seen_ms != MODEL_NULL)
		row->seen_ms = idgen_max(row->seen_ms, held.ceiling_ms);
	memcpy(row->released_token, row->token, IDGEN_TOKEN_SIZE);
	add_nonce(row, held.nonce);
	row->token[0] = '\0';
	return IDGEN_OUTCOME_OK;
}

static IdgenOutcome
refuse_skew(Model *model, const IdgenRequest *request,
			const ModelContext *context)
{
	IdgenLease held = request->lease;
	ModelRow *row;
	IdgenOutcome outcome;

	if (request->kind != IDGEN_REQUEST_RENEW)
		return IDGEN_OUTCOME_SKEWED;

	row = &model->rows[held.worker_id - model->first_worker];
	held.ceiling_ms = 0;
	outcome = check_holder(model, row, &held, context->clock_ms);
	if (outcome == IDGEN_OUTCOME_OK)
	{
		row->counter = held.counter;
		add_nonce(row, held.nonce);
		if (row->contested)
			return IDGEN_OUTCOME_COPIED;
	}
	return outcome == IDGEN_OUTCOME_COPIED ? outcome : IDGEN_OUTCOME_SKEWED;
}

static IdgenOutcome
dispatch(Model *model, const IdgenRequest *request, const ModelContext *context,
		 IdgenLease *lease)
{
	bool renewal = request->kind == IDGEN_REQUEST_RENEW;

	if (request->kind == IDGEN_REQUEST_RELEASE)
		return release(model, request, context);
	if (model->embedded)
		return (renewal ? model_renew_embedded
						: model_claim_embedded)(model, request, context, lease);
	if (llabs(request->clock_ms - context->clock_ms) > MODEL_MAX_SKEW_MS)
		return refuse_skew(model, request, context);

	check_lineage(model, context);
	return (renewal ? renew : claim)(model, request, context, lease);
}

void
model_request(Model *model, const IdgenRequest *request,
			  const ModelContext *context, IdgenReply *reply)
{
	Model before = {0};

	/* An error rolls back a quarantine that the same request began. */
	if (!model->embedded && model->lineage != context->promotions)
		model_copy(&before, model);

	*reply = (IdgenReply){.registry = request->registry,
						  .serial = request->serial,
						  .lease.counter = 1};
	reply->outcome = dispatch(model, request, context, &reply->lease);
	if (reply->outcome != IDGEN_OUTCOME_FAILED)
	{
		reply->datacenters = model->datacenters;
		reply->created_ms = model->created_ms;
		reply->clock_ms = context->clock_ms;
	}
	else if (before.rows != NULL)
		model_copy(model, &before);
	free(before.rows);
}
