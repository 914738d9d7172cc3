/*
 * refusal.c
 *		Why no ID can be made, and the errors that say so.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "extension/compat.h"
#include "extension/id_time.h"
#include "extension/functions/refusal.h"
#include "extension/settings.h"
#include "extension/shared_memory.h"
#include "system/clock.h"

/* A background worker that is well wakes up at least once a second. */
#define STALLED_AFTER_MS 3000

bool
idgen_awaiting_promotion(void)
{
	return idgen_registry_is_embedded() && RecoveryInProgress();
}

/* Return the cure for the registry's failure, or NULL if it has not failed. */
const char *
idgen_registry_hint(const IdgenLeaseReport *report, const char *embedded_hint)
{
	static const char *const shared_hints[IDGEN_OUTCOME_FAILED + 1] = {
		[IDGEN_OUTCOME_FULL] =
			"Wait for a worker ID to come free, or give the registry more with idgen_registry.add_datacenters().",
		[IDGEN_OUTCOME_QUARANTINED] =
			"Wait for the quarantine to end, or list a second registry in \"idgen.registry\". If the registry lost no write, call idgen_registry.lift_quarantine() there.",
		[IDGEN_OUTCOME_SKEWED] =
			"Synchronize the clocks of this server and the registry.",
		[IDGEN_OUTCOME_MISMATCH] =
			"Generators and registries must be from idgen 1.1 or later, and agree on the epoch and \"idgen.sequence_bits\". No two registries may own one datacenter number.",
		[IDGEN_OUTCOME_FAILED] =
			"Check that the registry is running, and that this server can reach it and log in.",
	};
	static const char *const embedded_hints[IDGEN_OUTCOME_FAILED + 1] = {
		[IDGEN_OUTCOME_FULL] =
			"Wait for it, or end a lease that a crash left with idgen_registry.free_worker(). If IDs were made with a clock far ahead, list a shared registry in \"idgen.registry\" until that time has passed.",
		[IDGEN_OUTCOME_MISMATCH] =
			"Install a build of idgen with the epoch that this server had before.",
		[IDGEN_OUTCOME_FAILED] =
			"Remove the cause in the database that \"idgen.database\" names, or name another and reload.",
	};

	if (!idgen_registry_is_embedded())
		return shared_hints[report->cause];
	return embedded_hint[0] != '\0' ? embedded_hint
									: embedded_hints[report->cause];
}

/* Return the failure that the background worker last met at a registry. */
static IdgenCause
find_registry_failure(const IdgenLeaseReport *report)
{
	size_t length = strlen(report->last_error);
	bool has_full_stop = length > 0 && report->last_error[length - 1] == '.';

	if (report->cause == IDGEN_OUTCOME_OK)
		return (IdgenCause){
			"The lease keeper has not obtained one yet.",
			"Try again or raise \"idgen.lease_wait\"; if it lasts, see the server log."};
	return (IdgenCause){
		psprintf("Last error: %s%s", report->last_error,
				 has_full_stop ? "" : "."),
		idgen_registry_hint(report, idgen_read_embedded_hint())};
}

/* Return the reason why the settings name no registry, if they do not. */
IdgenCause
idgen_find_setting_error(void)
{
	if (idgen_registry->error[0] != '\0')
		return (IdgenCause){
			psprintf("The setting is invalid: %s.", idgen_registry->error),
			"Correct \"idgen.registry\" and reload."};
	if (idgen_require_shared && idgen_registry->list.count == 0)
		return (IdgenCause){
			"\"idgen.require_shared\" is on, and \"idgen.registry\" lists no registry.",
			"Set \"idgen.registry\", checking the spelling of its name, and reload."};
	return (IdgenCause){0};
}

/* Return what keeps the background worker out of its database. */
static IdgenCause
find_database_error(void)
{
	HeapTuple tuple = SearchSysCache1(
		DATABASEOID, ObjectIdGetDatum(get_database_oid(idgen_database, true)));
	bool allows_connections;

	if (!HeapTupleIsValid(tuple))
		return (IdgenCause){
			psprintf(
				"Database \"%s\", for the embedded registry, does not exist.",
				idgen_database),
			"Create it, or name another in \"idgen.database\" and reload."};
	allows_connections = ((Form_pg_database) GETSTRUCT(tuple))->datallowconn;
	ReleaseSysCache(tuple);

	/* A worker that is already connected stays so. */
	if (allows_connections || !atomic_load(&idgen_shared->keeper_connecting))
		return (IdgenCause){0};
	return (IdgenCause){
		psprintf(
			"Database \"%s\", for the embedded registry, does not accept connections.",
			idgen_database),
		"Allow them with ALTER DATABASE ... ALLOW_CONNECTIONS true, or name another in \"idgen.database\" and reload."};
}

/* Return a reason for having no lease that waiting will not remove, if any. */
IdgenCause
idgen_find_lasting_cause(void)
{
	IdgenCause cause = idgen_find_setting_error();
	IdgenLeaseReport report;

	if (!IsUnderPostmaster)
		return (IdgenCause){
			"The lease keeper does not run in single-user mode.",
			"Start the server normally, or supply the key yourself."};
	if (IsBinaryUpgrade)
		return (IdgenCause){"The lease keeper does not run during pg_upgrade.",
							"Start the server normally."};
	if (idgen_awaiting_promotion())
		return (IdgenCause){
			"This server is a standby, and its registry is the embedded one.",
			"Promote it, or list a shared registry in \"idgen.registry\"."};
	if (idgen_registry_is_embedded())
		cause = find_database_error();

	idgen_read_report(&report);
	return cause.detail == NULL && report.misconfigured
			   ? find_registry_failure(&report)
			   : cause;
}

/* Describe a background worker that is absent or stalled. */
IdgenCause
idgen_find_keeper_fault(void)
{
	const volatile PGPROC *keeper = atomic_load(&idgen_shared->keeper);
	int64 awake_at = atomic_load(&idgen_shared->keeper_awake_at);
	int64 stalled_ms = idgen_monotonic_ms() - awake_at;
	const char *wait_event;

	if (awake_at == 0)
		return (IdgenCause){
			"The lease keeper has not started; perhaps no background worker slot was free.",
			"If the server log says \"too many background workers\", increase \"max_worker_processes\" and restart the server."};
	if (keeper == NULL)
		return (IdgenCause){
			"The lease keeper is restarting.",
			"Unless the server is shutting down, it restarts within a second; if it does not, see the server log."};
	if (stalled_ms < STALLED_AFTER_MS)
		return (IdgenCause){0};

	wait_event = pgstat_get_wait_event(keeper->wait_event_info);
	return (IdgenCause){
		psprintf(
			"The lease keeper, process %d, has been stalled for %.0f s, with wait event %s.",
			keeper->pid, idgen_seconds(stalled_ms),
			wait_event != NULL ? wait_event : "none"),
		"Check that the disk under the WAL answers, and that the process is not suspended."};
}

void
idgen_refuse_no_lease(void)
{
	IdgenCause cause = idgen_find_lasting_cause();
	IdgenLeaseReport report;

	idgen_read_report(&report);
	if (cause.detail == NULL)
		cause = idgen_find_keeper_fault();
	if (cause.detail == NULL)
		cause = find_registry_failure(&report);

	atomic_fetch_add(&idgen_shared->lease_refusals, 1);
	ereport(ERROR, errcode(ERRCODE_IDGEN_NO_LEASE),
			errmsg("could not make an ID: no worker ID is leased"),
			errdetail_internal("%s", cause.detail),
			cause.hint != NULL ? errhint("%s", cause.hint) : 0);
}

const char *
idgen_datacenter_detail(int datacenter)
{
	return psprintf(
		"The lease is in datacenter %d, and idgen53 has room for datacenter 0 alone.",
		datacenter);
}

void
idgen_refuse_datacenter(int datacenter)
{
	atomic_fetch_add(&idgen_shared->lease_refusals, 1);
	ereport(
		ERROR, errcode(ERRCODE_IDGEN_NO_LEASE),
		errmsg(
			"cannot make an ID: the leased worker ID does not fit in 53 bits"),
		errdetail_internal("%s", idgen_datacenter_detail(datacenter)),
		errhint(
			"In \"idgen.registry\", list only a registry that was set up with idgen_registry.init(ARRAY[0]), and reload."));
}

/* timestamptz_to_str reuses its buffer */
static const char *
format_ms(int64 ms)
{
	return pstrdup(timestamptz_to_str(idgen_ms_to_timestamp(ms)));
}

int
idgen_errdetail_time_range(TimestampTz time)
{
	const char *first = format_ms(0);
	const char *last = format_ms(IDGEN_MAX_MS);

	return errdetail("An ID holds a time from %s to %s, not %s.", first, last,
					 timestamptz_to_str(time));
}

void
idgen_refuse_clock(IdgenDrawStatus status, const IdgenDraw *draw)
{
	if (status == IDGEN_DRAW_OUT_OF_RANGE)
		ereport(
			ERROR, errcode(ERRCODE_IDGEN_TIME_OUT_OF_RANGE),
			errmsg("cannot make an ID: system clock is out of range"),
			idgen_errdetail_time_range(idgen_ms_to_timestamp(draw->clock_ms)),
			errhint("Correct the system clock."));

	ereport(ERROR, errcode(ERRCODE_IDGEN_CLOCK_BEHIND),
			errmsg("could not make an ID: system clock is behind the last ID"),
			errdetail("The clock is %.3f s behind %s, the latest time used.",
					  idgen_seconds(draw->behind_ms),
					  format_ms(draw->clock_ms + draw->behind_ms)),
			errhint(IDGEN_CLOCK_BEHIND_HINT));
}
