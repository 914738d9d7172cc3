/*
 * clock.h
 *		The system's clocks, in the forms that the core takes.
 */
#ifndef IDGEN_CLOCK_H
#define IDGEN_CLOCK_H

#include <time.h>

#include "core/generator.h"

static inline IdgenWallTime
idgen_wall_clock(void)
{
	struct timespec now;
	uint32_t ns;

	clock_gettime(CLOCK_REALTIME, &now);
	ns = (uint32_t) now.tv_nsec;
	return (IdgenWallTime){
		.ms =
			(int64_t) now.tv_sec * 1000 - IDGEN_EPOCH_MS + ns / IDGEN_NS_PER_MS,
		.ns = (int32_t) (ns % IDGEN_NS_PER_MS),
	};
}

static inline int64_t
idgen_monotonic_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / IDGEN_NS_PER_MS;
}

/* For a draw's wait_ns.  A signal cuts it short; a clock step does not. */
static inline void
idgen_sleep_ns(int64_t ns)
{
	struct timespec duration = {.tv_nsec = ns};

	nanosleep(&duration, NULL);
}

#endif /* IDGEN_CLOCK_H */
