/*
 * bound.h
 *		The SQL functions that a rewritten condition calls.
 */
#ifndef IDGEN_BOUND_H
#define IDGEN_BOUND_H

#include "extension/kind.h"

IDGEN_DECLARE_EACH_KIND(bound_ge);
IDGEN_DECLARE_EACH_KIND(bound_gt);
IDGEN_DECLARE_EACH_KIND(bound_le);
IDGEN_DECLARE_EACH_KIND(bound_lt);
IDGEN_DECLARE_EACH_KIND(row_bound);
extern PGDLLEXPORT Datum idgen_instant_of_timestamp(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_instant_of_date(PG_FUNCTION_ARGS);

#endif /* IDGEN_BOUND_H */
