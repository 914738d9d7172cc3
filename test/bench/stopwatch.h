/*
 * stopwatch.h
 *		The monotonic clock in nanoseconds.
 */
#ifndef IDGEN_STOPWATCH_H
#define IDGEN_STOPWATCH_H

#include <stdint.h>
#include <time.h>

static inline int64_t
stopwatch_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif /* IDGEN_STOPWATCH_H */
