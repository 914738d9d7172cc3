/*
 * compare_ids.h
 *		The order of int64 values, for qsort.
 */
#ifndef IDGEN_COMPARE_IDS_H
#define IDGEN_COMPARE_IDS_H

#include <stdint.h>

static inline int
compare_ids(const void *left, const void *right)
{
	int64_t a = *(const int64_t *) left;
	int64_t b = *(const int64_t *) right;

	return (a > b) - (a < b);
}

#endif /* IDGEN_COMPARE_IDS_H */
