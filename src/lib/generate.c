/*
 * generate.c
 *		Making IDs.
 */
#include "lib/handle.h"
#include "system/clock.h"

static bool
lacks_lease(const idgen *handle)
{
	return idgen_generator_view(&handle->generator, idgen_wall_clock,
								handle->options.max_clock_wait_ms)
			   .status == IDGEN_DRAW_NO_LEASE;
}

/* Waits for a lease, up to lease_wait_ms.  Fails early if none can come. */
static idgen_result
wait_for_lease(idgen *handle)
{
	int64_t deadline_at = idgen_monotonic_ms() + handle->options.lease_wait_ms;
	struct timespec deadline = {deadline_at / 1000,
								deadline_at % 1000 * IDGEN_NS_PER_MS};
	const IdgenLeaseReport *report = &handle->report;
	idgen_result result = IDGEN_OK;

	idgen_wake_thread(handle);
	pthread_mutex_lock(&handle->lock);
	while (result == IDGEN_OK && lacks_lease(handle))
	{
		if (atomic_load(&handle->closing))
			result = idgen_fail(IDGEN_ERROR_CLOSED, "the generator is closed");
		else if (!report->misconfigured && idgen_monotonic_ms() < deadline_at)
			pthread_cond_timedwait(&handle->report_changed, &handle->lock,
								   &deadline);
		else
			result =
				idgen_fail(IDGEN_ERROR_NO_LEASE, "no worker ID is leased: %s",
						   report->cause != IDGEN_OUTCOME_OK
							   ? report->last_error
							   : "no registry has provided a lease yet");
	}
	pthread_mutex_unlock(&handle->lock);

	if (result == IDGEN_ERROR_NO_LEASE)
		atomic_fetch_add(&handle->lease_refusals, 1);
	return result;
}

/* Waits until the generator may be able to make IDs again, or fails. */
__attribute__((noinline)) static idgen_result
wait_or_refuse(idgen *handle, IdgenDrawStatus status, const IdgenDraw *draw)
{
	if (!handle->in_owner)
		return idgen_check_handle(handle);
	if (status == IDGEN_DRAW_NO_LEASE)
		return wait_for_lease(handle);
	if (status == IDGEN_DRAW_WAIT)
	{
		idgen_sleep_ns(draw->wait_ns);
		return IDGEN_OK;
	}

	/* Have the handle's thread log the alert. */
	idgen_wake_thread(handle);
	if (status == IDGEN_DRAW_OUT_OF_RANGE)
		return idgen_fail(IDGEN_ERROR_TIME_RANGE,
						  "system clock is outside the range of an ID");
	return idgen_fail(
		IDGEN_ERROR_CLOCK_BEHIND,
		"system clock is %.3f s behind the last ID; "
		"to go on through such a step back, raise max_clock_lead_ms",
		idgen_seconds(draw->behind_ms));
}

/* Makes "count" IDs.  It is inlined so that idgen_next() loses the loops. */
__attribute__((always_inline)) static inline idgen_result
make_ids(idgen *handle, int64_t *ids, int count)
{
	if (handle == NULL || (ids == NULL && count > 0))
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "the handle and the place for IDs must not be NULL");

	while (count > 0)
	{
		IdgenDraw draw;
		IdgenDrawStatus status =
			idgen_generator_draw(&handle->generator, idgen_wall_clock, count,
								 handle->options.max_clock_wait_ms, &draw);

		if (status == IDGEN_DRAW_READY)
		{
			for (int i = 0; i < draw.count; i++)
				*ids++ = draw.first + i;
			count -= draw.count;
		}
		else
		{
			idgen_result result = wait_or_refuse(handle, status, &draw);

			if (result != IDGEN_OK)
				return result;
		}
	}
	return IDGEN_OK;
}

idgen_result
idgen_next(idgen *handle, int64_t *id)
{
	return make_ids(handle, id, 1);
}

idgen_result
idgen_next_batch(idgen *handle, int64_t *ids, size_t count)
{
	if (count > IDGEN_MAX_BATCH)
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "a batch holds at most %d IDs, not %zu",
						  IDGEN_MAX_BATCH, count);
	return make_ids(handle, ids, (int) count);
}
