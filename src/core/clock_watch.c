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
					   IdgenTimes now)
{
	*watch = (IdgenClockWatch){
		.max_wait_ms = IDGEN_DEFAULT_CLOCK_WAIT_MS,
		.offset_ms = now.wall_ms - now.monotonic_ms,
		.seen_lagged_last_ms = atomic_load(&generator->lagged_last_ms),
	};
}

/* Has the wall clock stepped since the last look? */
bool
idgen_clock_watch_step(IdgenClockWatch *watch, IdgenTimes now,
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

static IdgenClockLag
classify_lag(const IdgenClockWatch *watch, const IdgenGenerator *generator,
			 int64_t behind_ms)
{
	int max_lead_ms = atomic_load(&generator->max_lead_ms);

	return max_lead_ms > 0 && behind_ms <= max_lead_ms + watch->max_wait_ms
			   ? IDGEN_LAG_WITHIN_LEAD
			   : IDGEN_LAG_REFUSING;
}

/*
 * Alert once when the clock falls behind the last ID, once more if that comes
 * to stop IDs, and say when it is over.
 *
 * A draw that meets the lag notes the last ID's time, which names the episode.
 * That lets us report one that we slept through, without reporting any twice.
 */
void
idgen_clock_watch_lag(IdgenClockWatch *watch, const IdgenGenerator *generator,
					  IdgenTimes now, IdgenNotices *notices)
{
	int64_t lagged_last_ms = atomic_load(&generator->lagged_last_ms);
	int64_t behind_ms = now.last_id_ms - now.wall_ms;
	IdgenClockLag lag = IDGEN_LAG_NONE;

	if (behind_ms > watch->max_wait_ms + 1)
		lag = classify_lag(watch, generator, behind_ms);
	else if (lagged_last_ms != watch->seen_lagged_last_ms)
	{
		behind_ms = atomic_load(&generator->lagged_behind_ms);
		lag = classify_lag(watch, generator, behind_ms);
	}
	watch->seen_lagged_last_ms = lagged_last_ms;

	if (lag > watch->reported)
	{
		bool refusing = lag == IDGEN_LAG_REFUSING;

		idgen_notify(notices,
					 refusing ? IDGEN_NOTICE_CLOCK_BEHIND
							  : IDGEN_NOTICE_WARNING,
					 "system clock is %.3f s behind the last ID; %s",
					 idgen_seconds(behind_ms),
					 refusing ? "refusing to make IDs" : "IDs run ahead of it");
		watch->reported = lag;
	}

	if (watch->reported != IDGEN_LAG_NONE && now.wall_ms >= now.last_id_ms)
	{
		idgen_notify(notices, IDGEN_NOTICE_INFO,
					 "system clock is no longer behind the last ID");
		watch->reported = IDGEN_LAG_NONE;
	}
}
