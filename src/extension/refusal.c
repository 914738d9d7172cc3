/*
 * refusal.c
 *		Why no ID can be made, and the errors that say so.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "extension/id_time.h"
#include "extension/refusal.h"
#include "extension/settings.h"
#include "extension/shared.h"
#include "extension/worker.h"

bool
idgen_awaiting_promotion(void)
{
	return idgen_registry_is_embedded() && RecoveryInProgress();
}

static IdgenObstacle
registry_obstacle(const IdgenLeaseReport *report)
{
	static const char *const hints[] = {
		[IDGEN_OUTCOME_FULL] =
			"Wait for a worker ID to come free, or give the registry more with idgen_registry.add_datacenters().",
		[IDGEN_OUTCOME_QUARANTINED] =
			"Wait for the quarantine to end, or list a second registry in \"idgen.registry\".",
		[IDGEN_OUTCOME_SKEWED] =
			"Synchronize the clocks of this server and the registry.",
		[IDGEN_OUTCOME_MISMATCH] =
			"Generators and registries must agree on the epoch and \"idgen.sequence_bits\", and no two registries may own one datacenter number.",
		[IDGEN_OUTCOME_FAILED] =
			"Check that the registry is running, and that this server can reach it and log in.",
	};

	if (hints[report->cause] == NULL)
		return (IdgenObstacle){
			"The lease keeper has not obtained one yet.",
			"Try again or raise \"idgen.lease_wait\"; if it lasts, see the server log."};
	return (IdgenObstacle){psprintf("Last error: %s.", report->last_error),
						   hints[report->cause]};
}

/* Is there a reason for having no lease that waiting will not remove? */
bool
idgen_find_lasting_obstacle(IdgenObstacle *obstacle)
{
	IdgenLeaseReport report;

	idgen_read_report(&report);
	if (!IsUnderPostmaster)
		*obstacle = (IdgenObstacle){
			"The lease keeper does not run in single-user mode.",
			"Start the server normally, or supply the key yourself."};
	else if (IsBinaryUpgrade)
		*obstacle =
			(IdgenObstacle){"The lease keeper does not run during pg_upgrade.",
							"Start the server normally."};
	else if (!idgen_worker_registered)
		*obstacle = (IdgenObstacle){
			"No background worker slot was free for the lease keeper.",
			"Increase \"max_worker_processes\" and restart the server."};
	else if (idgen_registry->error[0] != '\0')
		*obstacle = (IdgenObstacle){
			psprintf("The setting is invalid: %s.", idgen_registry->error),
			"Correct \"idgen.registry\" and reload."};
	else if (idgen_awaiting_promotion())
		*obstacle = (IdgenObstacle){
			"This server is a standby, and its registry is the embedded one.",
			"Promote it, or list a shared registry in \"idgen.registry\"."};
	else if (idgen_registry_is_embedded() &&
			 !OidIsValid(get_database_oid(idgen_database, true)))
		*obstacle = (IdgenObstacle){
			psprintf(
				"Database \"%s\", for the embedded registry, does not exist.",
				idgen_database),
			"Create it, or name another in \"idgen.database\" and reload."};
	else if (report.hopeless)
		*obstacle = registry_obstacle(&report);
	else
		return false;
	return true;
}

void
idgen_refuse_no_lease(void)
{
	IdgenObstacle obstacle;

	if (!idgen_find_lasting_obstacle(&obstacle))
	{
		IdgenLeaseReport report;

		idgen_read_report(&report);
		obstacle = registry_obstacle(&report);
	}

	atomic_fetch_add(&idgen_shared->lease_refusals, 1);
	ereport(ERROR, errcode(ERRCODE_IDGEN_NO_LEASE),
			errmsg("could not make an ID: no worker ID is leased"),
			errdetail_internal("%s", obstacle.detail),
			errhint("%s", obstacle.hint));
}

int
idgen_errhint_clock_behind(void)
{
	return errhint(
		"IDs resume when the clock catches up. If it is right now and was ahead before, call idgen_accept_clock().");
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
idgen_refuse_clock(IdgenVerdict verdict, const IdgenDraw *draw)
{
	if (verdict == IDGEN_VERDICT_OUT_OF_RANGE)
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
			idgen_errhint_clock_behind());
}
