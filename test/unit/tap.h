/*
 * tap.h
 *		The Test Anything Protocol, for test programs of one file.
 */
#ifndef IDGEN_TAP_H
#define IDGEN_TAP_H

#include <stdbool.h>
#include <stdio.h>

static int tap_count;
static int tap_failures;

#define CHECK(condition) tap_check(condition, __func__, #condition, __LINE__)

static inline bool
tap_check(bool passed, const char *test, const char *condition, int line)
{
	tap_failures += !passed;
	printf("%sok %d - %s, line %d: %s\n", passed ? "" : "not ", ++tap_count,
		   test, line, condition);
	return passed;
}

static inline int
tap_finish(void)
{
	printf("1..%d\n", tap_count);
	return tap_failures > 0;
}

#endif /* IDGEN_TAP_H */
