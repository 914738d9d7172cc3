/*
 * clock_watch.c
 *		Notices steps of the wall clock, and raises one alert for each time
 *		that it falls behind.
 */
#include "core/clock_watch.h"

#include <stdlib.h>

/* Slewing moves both clocks alike, so this need only exceed reading error. */
#define SMALLEST_STEP_MS 20

void
idgen_clock_watch_init(IdgenClockWatch *watch, const IdgenGenerator *generator,
					   IdgenMoment now)
{
	*watch = (IdgenClockWatch){
		.max_wait_ms = IDGEN_DEFAULT_CLOCK_WAIT_MS,
		.offset_ms = now.wall_ms - now.monotonic_ms,
		.seen_refused_last_ms = atomic_load(&generator->refused_last_ms),
	};
}

/* Has the wall clock stepped since the last look? */
bool
idgen_clock_watch_step(IdgenClockWatch *watch, IdgenMoment now,
					   IdgenNotices *notices)
{
	int64_t step_ms = now.wall_ms - now.monotonic_ms - watch->offset_ms;

	watch->offset_ms += step_ms;
	if (llabs(step_ms) < SMALLEST_STEP_MS)
		return false;

	idgen_notify(
		notices, IDGEN_NOTICE_WARNING, "system clock stepped %s by %.3f s",
		step_ms > 0 ? "forward" : "back", idgen_seconds(llabs(step_ms)));
	return true;
}

/*
 * No ID is made while the clock is behind, so the last ID's time names the
 * episode.  That lets us report one that a caller met and we slept through,
 * without reporting any twice.
 */
void
idgen_clock_watch_lag(IdgenClockWatch *watch, const IdgenGenerator *generator,
					  IdgenMoment now, IdgenNotices *notices)
{
	int64_t refused_last_ms = atomic_load(&generator->refused_last_ms);
	int64_t behind_ms = now.last_id_ms - now.wall_ms;
	bool behind = behind_ms > watch->max_wait_ms + 1;

	if (!watch->behind &&
		(behind || refused_last_ms != watch->seen_refused_last_ms))
	{
		if (!behind)
			behind_ms = atomic_load(&generator->refused_behind_ms);
		idgen_notify(
			notices, IDGEN_NOTICE_CLOCK_BEHIND,
			"system clock is %.3f s behind the last ID; refusing to make IDs",
			idgen_seconds(behind_ms));
		watch->behind = true;
	}
	watch->seen_refused_last_ms = refused_last_ms;

	if (watch->behind && now.wall_ms >= now.last_id_ms)
	{
		idgen_notify(notices, IDGEN_NOTICE_INFO,
					 "system clock is no longer behind the last ID");
		watch->behind = false;
	}
}
