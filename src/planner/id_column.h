/*
 * id_column.h
 *		Recognizes an expression as the time of a column of IDs.
 */
#ifndef IDGEN_ID_COLUMN_H
#define IDGEN_ID_COLUMN_H

#include "nodes/pathnodes.h"

typedef struct IdgenIdColumn
{
	Expr *id;		  /* the column, as a bigint */
	int relid;		  /* its relation in the range table */
	Oid decoder;	  /* idgen_timestamp(bigint) */
	bool time_is_key; /* an index or partition key may need the expression */
} IdgenIdColumn;

/* True if a bound would help, and the column is of "table" or a UNION ALL. */
extern bool idgen_match_id_column(PlannerInfo *root, RelOptInfo *table,
								  Node *expression, IdgenIdColumn *column);

#endif /* IDGEN_ID_COLUMN_H */
