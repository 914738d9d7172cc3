/*
 * bound.h
 *		The SQL functions that a rewritten condition calls.
 */
#ifndef IDGEN_BOUND_H
#define IDGEN_BOUND_H

#include "fmgr.h"

extern PGDLLEXPORT Datum idgen_bound_ge(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_bound_gt(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_bound_le(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_bound_lt(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_row_bound(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_instant_of_timestamp(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum idgen_instant_of_date(PG_FUNCTION_ARGS);

#endif /* IDGEN_BOUND_H */
