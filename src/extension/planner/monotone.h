/*
 * monotone.h
 *		Turns a limit on a function of a time into a limit on the time.
 */
#ifndef IDGEN_MONOTONE_H
#define IDGEN_MONOTONE_H

#include "fmgr.h"

/* What can make a function go backwards for a moment. */
typedef enum IdgenIrregularity
{
	IDGEN_REGULAR,
	IDGEN_SESSION_ZONE, /* changes of the clocks in the session's time zone */
	IDGEN_NAMED_ZONE,	/* those in the zone that its last argument names */
	IDGEN_OWN_ZONE,		/* those in the zone that it converts to or from */
	IDGEN_CALENDAR,		/* it adds an interval: those, and short months */
} IdgenIrregularity;

/* A built-in function whose result follows one of its arguments. */
typedef struct IdgenMonotone
{
	Oid function;
	int time_position; /* of that argument */
	IdgenIrregularity irregularity;
	bool falls; /* as the time rises */
} IdgenMonotone;

/* Returns NULL if the function is not monotone in that argument. */
extern const IdgenMonotone *idgen_find_monotone(Oid function,
												int time_position);

/* The function that returns its only argument, to take the ends of a range. */
extern const IdgenMonotone idgen_identity;

extern PGDLLEXPORT Datum idgen_invert(PG_FUNCTION_ARGS);

#endif /* IDGEN_MONOTONE_H */
