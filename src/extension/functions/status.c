/*
 * status.c
 *		The row of the view idgen_status.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "extension/functions/citus.h"
#include "extension/id_time.h"
#include "extension/functions/privilege.h"
#include "extension/functions/refusal.h"
#include "extension/kind.h"
#include "extension/settings.h"
#include "extension/shared_memory.h"
#include "system/clock.h"

#define STATUS_COLUMNS 18

typedef struct Row
{
	int count;
	Datum values[STATUS_COLUMNS];
	bool nulls[STATUS_COLUMNS];
} Row;

static void
add_column(Row *row, bool known, Datum value)
{
	row->nulls[row->count] = !known;
	row->values[row->count++] = value;
}

static void
add_text(Row *row, const char *text)
{
	add_column(row, text[0] != '\0', CStringGetTextDatum(text));
}

static void
add_interval(Row *row, bool known, int64 ms)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = ms * IDGEN_USECS_PER_MS;
	add_column(row, known, IntervalPGetDatum(interval));
}

static void
add_counters(Row *row, const IdgenLeaseReport *report)
{
	const IdgenGenerator *generator = &idgen_shared->generator;
	int64 counters[] = {
		0,
		atomic_load(&generator->sequence_waits),
		atomic_load(&generator->clock_waits),
		atomic_load(&generator->clock_refusals),
		atomic_load(&idgen_shared->lease_refusals),
		report->claims,
		report->renewals,
		report->failures,
	};

	for (int backend = 0; backend < MaxBackends; backend++)
		counters[0] += atomic_load(&idgen_shared->backends[backend].ids_issued);
	for (size_t i = 0; i < lengthof(counters); i++)
		add_column(row, true, Int64GetDatum(counters[i]));
}

/* Return a reason for having no lease that is not in the worker's report. */
static const char *
find_unreported_cause(const IdgenLeaseReport *report)
{
	const char *detail;

	if (report->misconfigured)
		return NULL;
	detail = idgen_find_lasting_cause().detail;
	return detail != NULL ? detail : idgen_find_keeper_fault().detail;
}

/* Add last_error and last_error_at.  A cause that we found has no time. */
static void
add_last_error(Row *row, const char *cause, const IdgenLeaseReport *report)
{
	add_text(row, cause != NULL ? cause : report->last_error);
	add_column(
		row, cause == NULL && report->last_error[0] != '\0',
		TimestampTzGetDatum(idgen_ms_to_timestamp(report->last_error_ms)));
}

static Row
read_row(IdgenKind kind)
{
	IdgenGeneratorView view;
	IdgenLeaseReport report;
	bool embedded;
	const char *cause = NULL;
	Row row = {0};

	idgen_require_preload();
	view = idgen_generator_view(&idgen_shared->generator, idgen_wall_clock,
								idgen_max_clock_wait_ms);
	embedded = idgen_read_report(&report);
	if (!view.leased || report.registry[0] == '\0')
		embedded = idgen_registry_is_embedded();

	/* A Citus worker does not use its embedded lease. */
	if (embedded && idgen_citus_is_loaded() && idgen_on_citus_worker())
	{
		view = (IdgenGeneratorView){.status = IDGEN_DRAW_NO_LEASE};
		cause = IDGEN_CITUS_WORKER_DETAIL;
	}
	else if (!view.leased)
		cause = find_unreported_cause(&report);
	else if (kind == IDGEN_KIND_53 &&
			 !idgen_short_datacenter_fits(view.datacenter))
	{
		view.status = IDGEN_DRAW_NO_LEASE;
		cause = idgen_datacenter_detail(view.datacenter);
	}

	add_text(&row, !view.leased && idgen_awaiting_promotion()
					   ? "standby"
					   : idgen_state_name(view.status));
	add_text(&row, embedded ? "server" : "fleet");
	add_column(&row, view.leased, Int32GetDatum(view.worker_id));
	add_column(&row, view.leased, Int32GetDatum(view.datacenter));
	add_text(&row, view.leased ? report.registry : "");
	add_interval(&row, true, view.remaining_ms);
	add_interval(&row, report.skew_known && !embedded, report.skew_ms);
	add_interval(&row, true, view.behind_ms);
	add_counters(&row, &report);
	add_last_error(&row, cause, &report);
	return row;
}

static Datum
read_status_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	TupleDesc row_type;
	Row row;

	idgen_require_grant(fcinfo);
	if (get_call_result_type(fcinfo, NULL, &row_type) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	row = read_row(kind);
	PG_RETURN_DATUM(HeapTupleGetDatum(
		heap_form_tuple(BlessTupleDesc(row_type), row.values, row.nulls)));
}
IDGEN_FUNCTION_OF_EACH_KIND(read_status);

/* The state alone, which any role could learn by asking for an ID */
static Datum
current_state_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	PG_RETURN_DATUM(read_row(kind).values[0]);
}
IDGEN_FUNCTION_OF_EACH_KIND(current_state);
