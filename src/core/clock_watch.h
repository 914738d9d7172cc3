/*
 * clock_watch.h
 *		Notices steps of the wall clock, and raises one alert for each time
 *		that it falls behind.
 */
#ifndef IDGEN_CLOCK_WATCH_H
#define IDGEN_CLOCK_WATCH_H

#include "core/generator.h"
#include "core/notice.h"

/*
 * The keeper's view of time.  last_id_ms must be read before wall_ms, for the
 * reason given at idgen_generator_draw.
 */
typedef struct IdgenTimes
{
	int64_t last_id_ms;
	int64_t wall_ms;
	int64_t monotonic_ms;
} IdgenTimes;

/* The time that the next ID would carry, give or take a millisecond. */
static inline int64_t
idgen_next_id_ms(IdgenTimes now)
{
	return idgen_max(now.wall_ms, now.last_id_ms);
}

typedef enum IdgenClockLag
{
	IDGEN_LAG_NONE,
	IDGEN_LAG_WITHIN_LEAD,
	IDGEN_LAG_REFUSING
} IdgenClockLag;

typedef struct IdgenClockWatch
{
	int max_wait_ms;
	int64_t offset_ms; /* wall less monotonic, at the last look */
	IdgenClockLag reported;
	int64_t seen_lagged_last_ms;
} IdgenClockWatch;

extern void idgen_clock_watch_init(IdgenClockWatch *watch,
								   const IdgenGenerator *generator,
								   IdgenTimes now);
extern bool idgen_clock_watch_step(IdgenClockWatch *watch, IdgenTimes now,
								   IdgenNotices *notices);
extern void idgen_clock_watch_lag(IdgenClockWatch *watch,
								  const IdgenGenerator *generator,
								  IdgenTimes now, IdgenNotices *notices);

#endif /* IDGEN_CLOCK_WATCH_H */
