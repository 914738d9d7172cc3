/*
 * inspect.c
 *		Reading an ID, and the state of a handle.
 */
#include <sys/param.h>

#include "lib/handle.h"
#include "system/clock.h"

const char *
idgen_version(void)
{
	return IDGEN_VERSION;
}

int64_t
idgen_timestamp(int64_t id)
{
	return idgen_id_ms(id) + IDGEN_EPOCH_MS;
}

idgen_result
idgen_parts(int64_t id, int sequence_bits, idgen_id_parts *parts)
{
	if (parts == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "parts must not be NULL");
	if (idgen_check_range("sequence_bits", sequence_bits,
						  IDGEN_MIN_SEQUENCE_BITS,
						  IDGEN_MAX_SEQUENCE_BITS) != IDGEN_OK)
		return IDGEN_ERROR_ARGUMENT;

	*parts = (idgen_id_parts){
		.unix_ms = idgen_timestamp(id),
		.datacenter = idgen_id_datacenter(id),
		.worker_id = idgen_id_worker_id(id, sequence_bits),
		.sequence = idgen_id_sequence(id, sequence_bits),
	};
	return IDGEN_OK;
}

/* Fills in every field of a status.  The caller holds the handle's lock. */
static void
fill_status(idgen *handle, idgen_status_report *status)
{
	const IdgenGenerator *generator = &handle->generator;
	const IdgenLeaseReport *report = &handle->report;
	IdgenGeneratorView view = idgen_generator_view(
		generator, idgen_wall_clock, handle->options.max_clock_wait_ms);

	*status = (idgen_status_report){
		.state = idgen_state_name(view.status),
		.worker_id = view.worker_id,
		.datacenter = view.datacenter,
		.lease_remaining_ms = view.remaining_ms,
		.clock_skew_ms = report->skew_ms,
		.clock_behind_ms = view.behind_ms,
		.sequence_waits = atomic_load(&generator->sequence_waits),
		.clock_waits = atomic_load(&generator->clock_waits),
		.clock_refusals = atomic_load(&generator->clock_refusals),
		.lease_refusals = atomic_load(&handle->lease_refusals),
		.claims = report->claims,
		.renewals = report->renewals,
		.registry_failures = report->failures,
		.clock_lead_ms =
			view.status == IDGEN_DRAW_READY
				? MIN(view.behind_ms, handle->options.max_clock_lead_ms)
				: 0,
	};
	idgen_format_line(status->registry, sizeof(status->registry), "%s",
					  view.leased ? report->registry : "");
	idgen_format_line(status->last_error, sizeof(status->last_error), "%s",
					  report->last_error);
}

idgen_result
idgen_status(idgen *handle, idgen_status_report *status, size_t size)
{
	idgen_result result = idgen_check_handle(handle);

	if (result != IDGEN_OK)
		return result;
	if (status == NULL || size != sizeof(*status))
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "status must not be NULL, and size must be its size "
						  "in this library's idgen.h");

	pthread_mutex_lock(&handle->lock);
	fill_status(handle, status);
	pthread_mutex_unlock(&handle->lock);
	return IDGEN_OK;
}
