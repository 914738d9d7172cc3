/*
 * id_column.c
 *		Recognizes an expression as the time of a column of IDs.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "planner/catalog.h"
#include "planner/id_column.h"

/* Looks through the relabeling of a domain. */
static Var *
as_column(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) ? (Var *) node : NULL;
}

/* The column in idgen_timestamp(column), or NULL for any other expression. */
static Var *
decoded_column(Node *node)
{
	FuncExpr *call = (FuncExpr *) node;
	Var *column;

	if (!IsA(node, FuncExpr) || call->funcid < FirstNormalObjectId ||
		call->funcresulttype != TIMESTAMPTZOID ||
		list_length(call->args) != 1 ||
		exprType(linitial(call->args)) != INT8OID)
		return NULL;
	column = as_column(linitial(call->args));
	return column != NULL && idgen_is_decoder(call->funcid) ? column : NULL;
}

static bool
is_union_all(PlannerInfo *root, int relid)
{
	RangeTblEntry *entry = planner_rt_fetch(relid, root);

	return entry->rtekind == RTE_SUBQUERY && entry->inh;
}

static bool
contains_expression(Node *node, void *expression)
{
	return node != NULL &&
		   (equal(node, expression) ||
			expression_tree_walker(node, contains_expression, expression));
}

/* Such an index serves the comparison as it is, and has statistics for it. */
static bool
leads_an_index(RelOptInfo *table, Node *expression)
{
	ListCell *cell;

	foreach(cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index->relam == BTREE_AM_OID && index->indpred == NIL &&
			index->indexkeys[0] == 0 &&
			equal(linitial(index->indexprs), expression))
			return true;
	}
	return false;
}

static bool
appears_in_an_index(RelOptInfo *table, Node *expression)
{
	ListCell *cell;

	foreach(cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (contains_expression((Node *) index->indexprs, expression) ||
			contains_expression((Node *) index->indpred, expression))
			return true;
	}
	return false;
}

/* For relations whose parts the planner has not opened yet. */
static bool
is_keyed_by_time(RangeTblEntry *entry, Oid decoder)
{
	ListCell *cell;

	if (entry->rtekind == RTE_RELATION)
		return idgen_table_is_keyed_by(entry->relid, decoder);
	if (entry->rtekind != RTE_SUBQUERY || entry->subquery == NULL)
		return false;
	foreach(cell, entry->subquery->rtable)
	{
		if (is_keyed_by_time(lfirst(cell), decoder))
			return true;
	}
	return false;
}

/*
 * If "time" is idgen_timestamp(id), in every branch where both are outputs of a
 * UNION ALL, returns that function; otherwise InvalidOid.
 */
static Oid
decoder_between(PlannerInfo *root, Node *id, Node *time)
{
	Var *id_column = as_column(id);
	Var *time_column = as_column(time);
	Oid decoder = InvalidOid;
	ListCell *cell;

	if (id_column == NULL)
		return InvalidOid;
	if (time_column == NULL)
		return equal(decoded_column(time), id_column)
				   ? ((FuncExpr *) time)->funcid
				   : InvalidOid;
	if (time_column->varno != id_column->varno || id_column->varattno <= 0 ||
		!is_union_all(root, id_column->varno))
		return InvalidOid;

	foreach(cell, root->append_rel_list)
	{
		AppendRelInfo *branch = lfirst(cell);

		if ((int) branch->parent_relid != id_column->varno)
			continue;
		decoder = decoder_between(
			root, list_nth(branch->translated_vars, id_column->varattno - 1),
			list_nth(branch->translated_vars, time_column->varattno - 1));
		if (!OidIsValid(decoder))
			break;
	}
	return decoder;
}

/*
 * SELECT id, idgen_timestamp(id) AS created_at ... UNION ALL ... shows the
 * query above it no call, only two columns.  Given the second, this finds the
 * first.
 */
static bool
match_union_all_output(PlannerInfo *root, Var *time, IdgenIdColumn *column)
{
	RangeTblEntry *entry = planner_rt_fetch(time->varno, root);
	ListCell *cell;

	foreach(cell, entry->subquery->targetList)
	{
		TargetEntry *output = lfirst(cell);
		Var *id = copyObjectImpl(time); /* nulled by the same outer joins */

		id->varattno = id->varattnosyn = output->resno;
		id->varnosyn = id->varno;
		id->vartype = exprType((Node *) output->expr);
		id->vartypmod = -1;
		column->decoder = decoder_between(root, (Node *) id, (Node *) time);
		if (!OidIsValid(column->decoder))
			continue;

		column->id =
			(Expr *) applyRelabelType((Node *) id, INT8OID, -1, InvalidOid,
									  COERCE_IMPLICIT_CAST, -1, false);
		column->relid = id->varno;
		column->time_is_key = is_keyed_by_time(entry, column->decoder);
		return true;
	}
	return false;
}

bool
idgen_match_id_column(PlannerInfo *root, RelOptInfo *table, Node *expression,
					  IdgenIdColumn *column)
{
	RangeTblEntry *entry;
	Var *id;

	if (IsA(expression, Var))
	{
		Var *time = (Var *) expression;

		return time->vartype == TIMESTAMPTZOID &&
			   is_union_all(root, time->varno) &&
			   match_union_all_output(root, time, column);
	}

	id = decoded_column(expression);
	if (id == NULL ||
		(id->varno != (int) table->relid && !is_union_all(root, id->varno)))
		return false;

	column->id = linitial(((FuncExpr *) expression)->args);
	column->relid = id->varno;
	column->decoder = ((FuncExpr *) expression)->funcid;

	entry = planner_rt_fetch(id->varno, root);
	if (entry->inh)
	{
		column->time_is_key = is_keyed_by_time(entry, column->decoder);
		return true;
	}
	column->time_is_key = appears_in_an_index(table, expression);
	return !leads_an_index(table, expression);
}
