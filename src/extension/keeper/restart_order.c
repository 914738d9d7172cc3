/*
 * restart_order.c
 *		Keeps IDs in order across a restart, a crash or a promotion.
 *
 * A registry hears of the last ID late or never, and a clock that has stepped
 * back cannot tell it either.  So the keeper notes in a file what time its IDs
 * may reach, and the next start goes on from there.  A promoted standby goes by
 * the last commit that it replayed.  It may have missed later ones, made by a
 * faster clock, so it also moves a whole lead ahead of its own.
 *
 * The file is never synced.  It is lost only with the machine, whose restart
 * takes longer than an ordinary step of the clock.  No ID can repeat because it
 * is missing, stale or wrong, so no failure here is an error.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "pgstat.h"
#include "storage/fd.h"

#include "client/keeper.h"
#include "extension/id_time.h"
#include "extension/keeper/restart_order.h"
#include "extension/shared_memory.h"
#include "system/clock.h"

/* Base backups and pg_rewind leave this directory out. */
#define REACH_FILE PG_STAT_TMP_DIR "/idgen"

static int file = -1;

static void
log_failure(void)
{
	static bool logged = false;

	if (!logged)
		ereport(
			LOG, errcode_for_file_access(),
			errmsg("idgen: could not write file \"%s\": %m", REACH_FILE),
			errdetail(
				"If the clock steps back during a restart, new IDs may sort before older ones."));
	logged = true;
}

/* Open the file for good, and return the time in it, or -1. */
static int64
open_file(void)
{
	int64 reach_ms;

	file = BasicOpenFile(REACH_FILE, O_RDWR | O_CREAT | PG_BINARY);
	if (file < 0)
	{
		log_failure();
		return -1;
	}
	ReserveExternalFD();
	return pread(file, &reach_ms, sizeof(reach_ms), 0) == sizeof(reach_ms)
			   ? reach_ms
			   : -1;
}

void
idgen_follow_earlier_ids(IdgenLeaseState *state)
{
	int64 reach_ms = open_file();
	TimestampTz replayed = RecoveryInProgress() ? 0 : GetLatestXTime();
	int64 ahead_ms;

	if (replayed != 0)
		reach_ms =
			Max(reach_ms, idgen_timestamp_floor_ms(replayed) + IDGEN_REACH_MS);

	ahead_ms =
		idgen_lease_follow(state, reach_ms, idgen_read_times(state->generator));
	if (ahead_ms > 0)
		ereport(
			LOG,
			errmsg(
				"idgen: IDs start %.3f s ahead of the clock, to follow any that were made before",
				idgen_seconds(ahead_ms)));
}

/* Has this server left recovery on a new timeline since it started? */
static bool
was_promoted(void)
{
	TimeLineID replayed;

	GetXLogReplayRecPtr(&replayed);
	return replayed != 0 && replayed != GetWALInsertionTimeLine();
}

/*
 * A standby with a shared registry has an open generator, and takes writes
 * before the keeper hears of the promotion.  So the first session may do this.
 */
bool
idgen_follow_old_primary(void)
{
	if (atomic_load(&idgen_shared->follows_old_primary) || RecoveryInProgress())
		return true;
	if (was_promoted() && !idgen_generator_take_lead(&idgen_shared->generator,
													 idgen_wall_clock()))
		return false;
	atomic_store(&idgen_shared->follows_old_primary, true);
	return true;
}

void
idgen_watch_for_promotion(IdgenLeaseState *state)
{
	static bool done = false;

	if (done || RecoveryInProgress() || !idgen_follow_old_primary())
		return;
	done = true;
	if (was_promoted() && state->clock_watch.reported == IDGEN_LAG_NONE)
		state->clock_watch.reported = IDGEN_LAG_WITHIN_LEAD;
}

void
idgen_note_reach(const IdgenLeaseState *state)
{
	int64 reach_ms =
		idgen_lease_reach_ms(state, idgen_read_times(state->generator));

	if (file >= 0 &&
		pwrite(file, &reach_ms, sizeof(reach_ms), 0) != sizeof(reach_ms))
		log_failure();
}
