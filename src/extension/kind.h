/*
 * kind.h
 *		The two kinds of ID that a database can hold.
 *
 * The extensions idgen and idgen53 bind the same SQL functions to different
 * symbols, so a call knows its kind without a lookup.  Shared memory knows only
 * the 64-bit layout.
 */
#ifndef IDGEN_KIND_H
#define IDGEN_KIND_H

#include "fmgr.h"

#include "core/short_id.h"

typedef enum IdgenKind
{
	IDGEN_KIND_64,
	IDGEN_KIND_53,
	IDGEN_KINDS
} IdgenKind;

/* Export name_of_kind(fcinfo, kind) as idgen_name and idgen53_name. */
#define IDGEN_FUNCTION_OF_EACH_KIND(name)                                      \
	IDGEN_FUNCTION_OF_KIND(idgen_##name, name##_of_kind, IDGEN_KIND_64);       \
	IDGEN_FUNCTION_OF_KIND(idgen53_##name, name##_of_kind, IDGEN_KIND_53)

#define IDGEN_FUNCTION_OF_KIND(symbol, function, kind)                         \
	PG_FUNCTION_INFO_V1(symbol);                                               \
	Datum symbol(PG_FUNCTION_ARGS)                                             \
	{                                                                          \
		return function(fcinfo, kind);                                         \
	}                                                                          \
	extern int no_such_variable

/* Declare those two functions, and list them by kind. */
#define IDGEN_DECLARE_EACH_KIND(name)                                          \
	extern PGDLLEXPORT Datum idgen_##name(PG_FUNCTION_ARGS);                   \
	extern PGDLLEXPORT Datum idgen53_##name(PG_FUNCTION_ARGS)

#define IDGEN_ADDRESSES(name)                                                  \
	{                                                                          \
		idgen_##name, idgen53_##name                                           \
	}

/* How many of the generator's sequence bits an ID lacks */
static inline int
idgen_kind_dropped_bits(IdgenKind kind)
{
	return kind == IDGEN_KIND_53 ? IDGEN_SHORT_DROPPED_BITS : 0;
}

static inline int
idgen_kind_time_shift(IdgenKind kind)
{
	return kind == IDGEN_KIND_53 ? IDGEN_SHORT_TIME_SHIFT : IDGEN_TIME_SHIFT;
}

/* The bits of an ID that lie below its time */
static inline int
idgen_kind_below_time(IdgenKind kind, int64 id)
{
	return (int) (id & ((1 << idgen_kind_time_shift(kind)) - 1));
}

/*
 * Monotone over every int64, and with the same range for both kinds: a value
 * that is too large for a short ID has the last millisecond.
 */
static inline int64
idgen_kind_ms(IdgenKind kind, int64 id)
{
	return idgen_max(idgen_min(id >> idgen_kind_time_shift(kind), IDGEN_MAX_MS),
					 -IDGEN_MAX_MS - 1);
}

/* The lowest value whose time is at or after ms, saturating at both ends. */
static inline int64
idgen_kind_bound(IdgenKind kind, int64 ms)
{
	if (ms > IDGEN_MAX_MS || ms < -IDGEN_MAX_MS)
		return idgen_id_bound(ms);
	return ms * (INT64CONST(1) << idgen_kind_time_shift(kind));
}

/* The lowest ID that the generator can make from this value or a higher one. */
static inline int64
idgen_kind_first_id_from(IdgenKind kind, int64 value)
{
	return kind == IDGEN_KIND_53 ? idgen_short_first_from(value) : value;
}

#endif /* IDGEN_KIND_H */
