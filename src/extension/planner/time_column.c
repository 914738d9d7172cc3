/*
 * time_column.c
 *		Recognizes an expression as the time of a column of IDs.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "extension/planner/generated.h"
#include "extension/planner/time_column.h"

static bool match_time(PlannerInfo *root, Node *time, IdgenTimeColumn *column);

static bool
is_union_all(PlannerInfo *root, int relid)
{
	RangeTblEntry *entry = planner_rt_fetch(relid, root);

	return entry->rtekind == RTE_SUBQUERY && entry->inh;
}

/* Another column of the same relation, nulled by the same outer joins. */
static Expr *
make_id_beside(Var *time, AttrNumber id_column, Oid id_type)
{
	Var *id = copyObjectImpl(time);

	id->varattno = id->varattnosyn = id_column;
	id->varnosyn = id->varno;
	id->vartype = id_type;
	id->vartypmod = -1;
	return (Expr *) applyRelabelType((Node *) id, INT8OID, -1, InvalidOid,
									 COERCE_IMPLICIT_CAST, -1, false);
}

/* The use of idgen_timestamp() by the tables under a range table entry. */
static IdgenTimeUse
use_under_entry(RangeTblEntry *entry, Oid decoder)
{
	IdgenTimeUse use = IDGEN_TIME_UNUSED;
	ListCell *cell;

	if (entry->rtekind == RTE_RELATION)
		return idgen_table_use_of(entry->relid, decoder);
	if (entry->rtekind != RTE_SUBQUERY || entry->subquery == NULL)
		return IDGEN_TIME_UNUSED;
	foreach(cell, entry->subquery->rtable)
		use = idgen_stronger_use(use, use_under_entry(lfirst(cell), decoder));
	return use;
}

static bool
match_call(PlannerInfo *root, Node *time, IdgenTimeColumn *column)
{
	Var *id = idgen_decoded_column(time);

	if (id == NULL)
		return false;
	column->id = linitial(((FuncExpr *) time)->args);
	column->relid = id->varno;
	column->decoder = ((FuncExpr *) time)->funcid;
	column->use =
		use_under_entry(planner_rt_fetch(id->varno, root), column->decoder);
	return true;
}

static bool
match_generated(PlannerInfo *root, Var *time, IdgenTimeColumn *column)
{
	RangeTblEntry *entry = planner_rt_fetch(time->varno, root);
	const IdgenGeneratedTime *generated;

	if (entry->rtekind != RTE_RELATION)
		return false;
	generated = idgen_find_generated_time(entry->relid, time->varattno);
	if (generated == NULL)
		return false;

	column->id = make_id_beside(time, generated->id_column, generated->id_type);
	column->relid = time->varno;
	column->decoder = generated->decoder;
	column->use = generated->use;

	/* The plan also relies on the definitions of partitions that it prunes. */
	root->glob->relationOids =
		list_concat(root->glob->relationOids, generated->descendants);
	return true;
}

/* Is one output of a UNION ALL the time of another, in every branch? */
static bool
match_branches(PlannerInfo *root, Var *time, AttrNumber id_output,
			   IdgenTimeColumn *column)
{
	IdgenTimeUse use = IDGEN_TIME_UNUSED;
	bool matched = false;
	ListCell *cell;

	foreach(cell, root->append_rel_list)
	{
		AppendRelInfo *branch = lfirst(cell);
		List *outputs = branch->translated_vars;

		if ((int) branch->parent_relid != time->varno)
			continue;
		if (!match_time(root, list_nth(outputs, time->varattno - 1), column) ||
			!idgen_is_id_column(column, list_nth(outputs, id_output - 1)))
			return false;
		use = idgen_stronger_use(use, column->use);
		matched = true;
	}
	column->use = use;
	return matched;
}

/*
 * SELECT id, idgen_timestamp(id) AS created_at ... UNION ALL ... shows the
 * query above it no call, only two columns.  Given the second, this finds the
 * first.
 */
static bool
match_union_all(PlannerInfo *root, Var *time, IdgenTimeColumn *column)
{
	ListCell *cell;

	foreach(cell, planner_rt_fetch(time->varno, root)->subquery->targetList)
	{
		TargetEntry *output = lfirst(cell);

		if (output->resjunk ||
			!match_branches(root, time, output->resno, column))
			continue;
		column->id = make_id_beside(time, output->resno,
									exprType((Node *) output->expr));
		column->relid = time->varno;
		return true;
	}
	return false;
}

static bool
match_time(PlannerInfo *root, Node *time, IdgenTimeColumn *column)
{
	Var *variable = (Var *) time;

	if (!IsA(time, Var))
		return match_call(root, time, column);
	if (variable->vartype != TIMESTAMPTZOID || variable->varlevelsup != 0)
		return false;
	return is_union_all(root, variable->varno)
			   ? match_union_all(root, variable, column)
			   : match_generated(root, variable, column);
}

static bool
contains_expression(Node *node, void *expression)
{
	return node != NULL &&
		   (equal(node, expression) ||
			expression_tree_walker(node, contains_expression, expression));
}

/* Unlike the catalogs, this sees through SQL functions that were inlined. */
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

bool
idgen_match_time_column(PlannerInfo *root, RelOptInfo *table, Node *expression,
						IdgenTimeColumn *column)
{
	if (!match_time(root, expression, column))
		return false;
	if (column->relid != (int) table->relid)
		return is_union_all(root, column->relid);

	if (idgen_is_index_key(table, expression, INDEX_MAX_KEYS))
		column->use = IDGEN_TIME_IS_KEY;
	else if (appears_in_an_index(table, expression))
		column->use = idgen_stronger_use(column->use, IDGEN_TIME_IN_CONDITION);
	return true;
}

bool
idgen_is_id_column(const IdgenTimeColumn *column, Node *expression)
{
	return equal(idgen_as_column(expression),
				 idgen_as_column((Node *) column->id));
}

bool
idgen_is_index_key(RelOptInfo *table, Node *expression, int keys)
{
	ListCell *cell;

	foreach(cell, table->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index->relam != BTREE_AM_OID || index->indpred != NIL)
			continue;
		for (int key = 0; key < Min(keys, index->nkeycolumns); key++)
		{
			if (match_index_to_operand(expression, key, index))
				return true;
		}
	}
	return false;
}

int
idgen_operator_strategy(Oid operator_oid, Oid type)
{
	return get_op_opfamily_strategy(
		operator_oid,
		lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
}

Oid
idgen_id_operator(int strategy)
{
	return get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID, INT8OID,
							   (int16) strategy);
}
