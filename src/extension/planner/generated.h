/*
 * generated.h
 *		Proves that a stored generated column holds the time of an ID.
 */
#ifndef IDGEN_GENERATED_H
#define IDGEN_GENERATED_H

#include "extension/planner/catalog.h"

typedef struct IdgenGeneratedTime
{
	Oid table;
	AttrNumber time_column;
	AttrNumber id_column; /* invalid if there is no proof */
	Oid id_type;		  /* bigint, or a domain over it */
	Oid decoder;
	IdgenTimeUse use;
	List *descendants; /* the OIDs of the other tables in the proof */
} IdgenGeneratedTime;

/* Has the table a generated timestamptz column?  Quick enough for any query. */
extern bool idgen_may_have_generated_time(Oid table);

/*
 * Returns NULL unless the column is generated as idgen_timestamp() of one same
 * column, and is in no index, in the table and in all its descendants.  The
 * result lasts until the next call.
 */
extern const IdgenGeneratedTime *idgen_find_generated_time(Oid table,
														   AttrNumber column);

#endif /* IDGEN_GENERATED_H */
