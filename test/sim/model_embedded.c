/*
 * model_embedded.c
 *		The embedded registry, restated in C.  Each function follows the SQL
 *		routine of the same name.
 */
#include <string.h>

#include "sim/model.h"

int
model_bank_size(int sequence_bits)
{
	return (int) idgen_max(1,
						   (1 << (IDGEN_DATACENTER_SHIFT - sequence_bits)) / 4);
}

int
model_bank_start(int promotions, int sequence_bits)
{
	return ((promotions & 1) << 16 | (promotions & 2) << 14) >> sequence_bits;
}

static int64_t
embedded_term_ms(const Model *model, int worker_id, int bank_size,
				 int64_t age_ms, int64_t now_ms)
{
	int first = worker_id / bank_size * bank_size;
	int others_free = 0;
	int64_t limit_ms;

	for (int other = first; other < first + bank_size; other++)
		others_free +=
			other != worker_id && model->rows[other].ceiling_ms <= now_ms;
	limit_ms = bank_size < 8
				   ? INT64_C(4000) << (5 * idgen_min(others_free, 4))
				   : INT64_C(750)
						 << (5 * idgen_min(idgen_max(others_free - 1, 0), 4));
	return idgen_min(idgen_max(120000, 4 * age_ms),
					 idgen_min(model->lease_ms, limit_ms));
}

/* Return the time that new IDs must come after. */
static int64_t
time_on_record_ms(const Model *model, const IdgenRequest *request, int first,
				  int size)
{
	int64_t after_ms = idgen_max(0, request->last_id_ms);
	int64_t own_ms = INT64_MIN;
	int64_t other_ms = INT64_MIN;

	for (int i = 0; i < model->row_count; i++)
	{
		int64_t *seen_ms = i >= first && i < first + size ? &own_ms : &other_ms;

		if (model->rows[i].seen_ms != MODEL_NULL)
			*seen_ms = idgen_max(*seen_ms, model->rows[i].seen_ms);
	}
	if (other_ms > own_ms)
	{
		after_ms = idgen_max(after_ms, other_ms - MODEL_MAX_SKEW_MS);
		after_ms = idgen_max(
			after_ms, idgen_min(other_ms + 2000,
								request->clock_ms + request->max_lead_ms));
	}
	return idgen_max(after_ms, own_ms);
}

/* Return a row's place by ceiling, from 1.  The preferred is last in a tie. */
static int
place_in_bank(const ModelRow *bank, int size, int preferred, int i)
{
	int place = 1;

	for (int other = 0; other < size; other++)
		place += bank[other].ceiling_ms < bank[i].ceiling_ms ||
				 (bank[other].ceiling_ms == bank[i].ceiling_ms &&
				  other != preferred && (i == preferred || other < i));
	return place;
}

/* Every choice that the SQL leaves to chance goes the preferred row's way. */
static ModelRow *
pick_embedded_worker(ModelRow *bank, int size, int preferred, int64_t after_ms,
					 int64_t free_by_ms)
{
	ModelRow *best = NULL;
	int64_t best_rank = INT64_MAX;

	for (int i = 0; i < size; i++)
	{
		int place = place_in_bank(bank, size, preferred, i);
		int64_t rank =
			8 * idgen_max(bank[i].ceiling_ms,
						  place == 1 ? free_by_ms + 1000 : after_ms) +
			4 * (place <= size / 2) + 2 * (bank[i].ceiling_ms == after_ms) +
			(i != preferred);

		if (rank < best_rank)
		{
			best = &bank[i];
			best_rank = rank;
		}
	}
	return best;
}

IdgenOutcome
model_claim_embedded(Model *model, const IdgenRequest *request,
					 const ModelContext *context, IdgenLease *lease)
{
	int size = model_bank_size(request->sequence_bits);
	int first = model_bank_start(context->promotions, request->sequence_bits);
	int64_t after_ms = request->accept_clock
						   ? request->clock_ms
						   : time_on_record_ms(model, request, first, size);
	int64_t free_by_ms = request->clock_ms + request->max_lead_ms;
	ModelRow *best = pick_embedded_worker(&model->rows[first], size,
										  context->preferred_worker % size,
										  after_ms, free_by_ms);
	int64_t start_ms;

	if (after_ms > request->clock_ms + request->max_lead_ms)
	{
		lease->floor_ms = after_ms;
		return IDGEN_OUTCOME_CLOCK_BEHIND;
	}

	if (best->ceiling_ms > free_by_ms)
	{
		lease->floor_ms = request->clock_ms + best->ceiling_ms - free_by_ms;
		return IDGEN_OUTCOME_FULL;
	}
	if (request->kind == IDGEN_REQUEST_PROBE)
		return IDGEN_OUTCOME_OK;

	for (int i = 0; request->accept_clock && i < model->row_count; i++)
		model->rows[i].seen_ms = MODEL_NULL;
	best->seen_ms = after_ms;

	lease->worker_id = (int) (best - model->rows);
	lease->floor_ms = idgen_max(best->ceiling_ms, after_ms);
	start_ms = idgen_max(lease->floor_ms, request->clock_ms);
	lease->ceiling_ms =
		start_ms + embedded_term_ms(model, lease->worker_id, size, 0, start_ms);
	model_start_lease(best, context, lease);
	return IDGEN_OUTCOME_OK;
}

IdgenOutcome
model_renew_embedded(Model *model, const IdgenRequest *request,
					 const ModelContext *context, IdgenLease *lease)
{
	const IdgenLease *held = &request->lease;
	ModelRow *row = &model->rows[held->worker_id];
	bool known = strcmp(row->token, held->token) == 0;
	bool valid = known || row->ceiling_ms <= held->ceiling_ms;
	int64_t start_ms = idgen_max(request->clock_ms, request->last_id_ms);
	int64_t term_ms;

	model_set_lock(row, context->session, valid);
	if (!valid)
		return IDGEN_OUTCOME_LOST;

	if (!known)
		row->claimed_ms = request->clock_ms - (held->ceiling_ms - start_ms) / 4;
	row->claimed_ms = idgen_min(row->claimed_ms, request->clock_ms);
	term_ms = embedded_term_ms(model, held->worker_id,
							   model_bank_size(request->sequence_bits),
							   request->clock_ms - row->claimed_ms, start_ms);

	row->ceiling_ms = idgen_max(held->ceiling_ms, start_ms + term_ms);
	row->seen_ms = idgen_max(row->seen_ms, request->last_id_ms);
	memcpy(row->token, held->token, IDGEN_TOKEN_SIZE);

	lease->worker_id = held->worker_id;
	lease->ceiling_ms = row->ceiling_ms;
	return IDGEN_OUTCOME_OK;
}
