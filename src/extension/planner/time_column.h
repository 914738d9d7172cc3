/*
 * time_column.h
 *		Recognizes an expression as the time of a column of IDs.
 */
#ifndef IDGEN_TIME_COLUMN_H
#define IDGEN_TIME_COLUMN_H

#include "nodes/pathnodes.h"

#include "extension/planner/catalog.h"

typedef struct IdgenTimeColumn
{
	Expr *id;		  /* the column of IDs, as a bigint */
	int relid;		  /* its relation in the range table */
	Oid decoder;	  /* idgen_timestamp(bigint) */
	IdgenTimeUse use; /* what the schema does with the time itself */
} IdgenTimeColumn;

/*
 * Matches idgen_timestamp(column), a generated column of that, and a column of
 * a UNION ALL that is one of these in every branch.  The column must belong to
 * a UNION ALL or to "table", which the planner has just looked up.
 */
extern bool idgen_match_time_column(PlannerInfo *root, RelOptInfo *table,
									Node *expression, IdgenTimeColumn *column);

/* Is the expression the matched column of IDs? */
extern bool idgen_is_id_column(const IdgenTimeColumn *column, Node *expression);

/* Is it among the first "keys" keys of one of the table's full B-trees? */
extern bool idgen_is_index_key(RelOptInfo *table, Node *expression, int keys);

/* The B-tree strategy of an operator on a type, or InvalidStrategy. */
extern int idgen_operator_strategy(Oid operator_oid, Oid type);

/* The operator on bigint that has a B-tree strategy. */
extern Oid idgen_id_operator(int strategy);

#endif /* IDGEN_TIME_COLUMN_H */
