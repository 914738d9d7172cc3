/*
 * condition.c
 *		Turns a comparison of an ID's time into a bound on the ID.
 *
 *		idgen_timestamp(id) >= t		id >= idgen_bound_ge(t)
 *		idgen_timestamp(id) >  t		id >= idgen_bound_gt(t)
 *		idgen_timestamp(id) <= t		id <= idgen_bound_le(t)
 *		idgen_timestamp(id) <  t		id <= idgen_bound_lt(t)
 *		idgen_timestamp(id) =  t		the first and the third
 *
 * The right is true exactly when the left is, but can be null where the left is
 * false (see bound.c).  So we descend through AND and OR only, under which a
 * filter treats the two alike.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "planner/bound.h"
#include "planner/catalog.h"
#include "planner/condition.h"
#include "planner/id_column.h"

typedef struct BoundFunction
{
	const char *name;
	PGFunction address;
	StrategyNumber id_strategy; /* how the ID compares with the result */
} BoundFunction;

static const BoundFunction bound_functions[] = {
	[BTLessStrategyNumber] = {"idgen_bound_lt", idgen_bound_lt,
							  BTLessEqualStrategyNumber},
	[BTLessEqualStrategyNumber] = {"idgen_bound_le", idgen_bound_le,
								   BTLessEqualStrategyNumber},
	[BTGreaterEqualStrategyNumber] = {"idgen_bound_ge", idgen_bound_ge,
									  BTGreaterEqualStrategyNumber},
	[BTGreaterStrategyNumber] = {"idgen_bound_gt", idgen_bound_gt,
								 BTGreaterEqualStrategyNumber},
};

/* A call of one of the functions in bound.c, or NULL if it cannot be had. */
static Expr *
make_call(const IdgenIdColumn *column, const char *name, PGFunction address,
		  Expr *argument, Oid result_type)
{
	Oid function = idgen_find_function(column->decoder, name,
									   exprType((Node *) argument), address);

	if (!OidIsValid(function))
		return NULL;
	return (Expr *) makeFuncExpr(function, result_type,
								 list_make1(copyObjectImpl(argument)),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
make_instant(const IdgenIdColumn *column, Expr *time)
{
	switch (exprType((Node *) time))
	{
		case TIMESTAMPTZOID:
			return time;
		case TIMESTAMPOID:
			return make_call(column, "idgen_instant",
							 idgen_instant_of_timestamp, time, TIMESTAMPTZOID);
		case DATEOID:
			return make_call(column, "idgen_instant", idgen_instant_of_date,
							 time, TIMESTAMPTZOID);
		default:
			return NULL;
	}
}

static Expr *
make_bound(const IdgenIdColumn *column, int strategy, Expr *instant)
{
	const BoundFunction *function = &bound_functions[strategy];
	Expr *limit;

	if (strategy == BTEqualStrategyNumber)
	{
		Expr *lower = make_bound(column, BTGreaterEqualStrategyNumber, instant);
		Expr *upper = make_bound(column, BTLessEqualStrategyNumber, instant);

		return lower && upper ? make_andclause(list_make2(lower, upper)) : NULL;
	}

	limit =
		make_call(column, function->name, function->address, instant, INT8OID);
	if (limit == NULL)
		return NULL;
	return make_opclause(get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID,
											 INT8OID,
											 (int16) function->id_strategy),
						 BOOLOID, false, copyObjectImpl(column->id), limit,
						 InvalidOid, InvalidOid);
}

/* One of the five B-tree strategies, or InvalidStrategy. */
static int
time_strategy(Oid operator_oid)
{
	TypeCacheEntry *type =
		lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_BTREE_OPFAMILY);

	return get_op_opfamily_strategy(operator_oid, type->btree_opf);
}

/*
 * Rewrites a comparison that has the column's time on the given side, 0 or 1.
 * Returns NULL to leave it.
 */
static Expr *
rewrite_comparison(PlannerInfo *root, RelOptInfo *table, OpExpr *comparison,
				   int side, List *siblings)
{
	Node *time = list_nth(comparison->args, 1 - side);
	IdgenIdColumn column;
	int strategy;
	Relids joined;
	Expr *bound;
	Expr *instant;

	if (!idgen_match_id_column(root, table, list_nth(comparison->args, side),
							   &column))
		return NULL;
	strategy = time_strategy(comparison->opno);
	if (strategy == InvalidStrategy)
		return NULL;
	if (side == 1)
		strategy = BTMaxStrategyNumber + 1 - strategy;

	/* A correlated subquery could hide a volatile function. */
	if (contain_volatile_functions(time) || contain_subplans(time))
		return NULL;

	/* An equality join is better hashed or merged than made a range. */
	joined = pull_varnos(root, time);
	if (bms_is_member(column.relid, joined) ||
		(!bms_is_empty(joined) && strategy == BTEqualStrategyNumber))
		return NULL;

	instant = make_instant(&column, (Expr *) time);
	bound = instant ? make_bound(&column, strategy, instant) : NULL;
	if (bound == NULL)
		return NULL;
	bound = (Expr *) eval_const_expressions(root, (Node *) bound);

	/*
	 * The planner takes the two for independent and multiplies their
	 * selectivities, so the comparison stays only where it may be of use, as
	 * that of a join is to an index on the other table.
	 */
	if (!column.time_is_key && bms_is_empty(joined))
		return bound;
	if (list_difference(make_ands_implicit(bound), siblings) == NIL)
		return NULL;
	return make_andclause(list_make2(comparison, bound));
}

/* Returns NULL if nothing in the clause changes. */
static Expr *
rewrite_clause(PlannerInfo *root, RelOptInfo *table, Expr *clause,
			   List *siblings)
{
	if (is_opclause(clause) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr *comparison = (OpExpr *) clause;
		Expr *result = rewrite_comparison(root, table, comparison, 0, siblings);

		return result
				   ? result
				   : rewrite_comparison(root, table, comparison, 1, siblings);
	}

	if (is_andclause(clause) || is_orclause(clause))
	{
		BoolExpr *junction = (BoolExpr *) clause;
		List *arguments = NIL;
		ListCell *cell;

		check_stack_depth();
		foreach(cell, junction->args)
		{
			Expr *result =
				rewrite_clause(root, table, lfirst(cell),
							   is_andclause(clause) ? junction->args : NIL);

			if (result == NULL)
				continue;
			if (arguments == NIL)
				arguments = list_copy(junction->args);
			lfirst(list_nth_cell(arguments, foreach_current_index(cell))) =
				result;
		}
		if (arguments != NIL)
			return makeBoolExpr(junction->boolop, arguments,
								junction->location);
	}
	return NULL;
}

bool
idgen_rewrite_condition(PlannerInfo *root, RelOptInfo *table, Expr *condition,
						List *siblings, List **clauses)
{
	Expr *result = rewrite_clause(root, table, condition, siblings);

	if (result == NULL)
		return false;

	/* The planner expects ANDs and ORs flat, with no constant among them. */
	result = (Expr *) eval_const_expressions(root, (Node *) result);
	*clauses = make_ands_implicit(canonicalize_qual(result, false));
	return true;
}

List *
idgen_rewrite_conditions(PlannerInfo *root, RelOptInfo *table, List *conditions)
{
	List *result = NIL;
	bool changed = false;
	ListCell *cell;

	foreach(cell, conditions)
	{
		List *clauses;

		if (idgen_rewrite_condition(root, table, lfirst(cell), conditions,
									&clauses))
		{
			if (!changed)
				result = list_truncate(list_copy(conditions),
									   foreach_current_index(cell));
			result = list_concat(result, clauses);
			changed = true;
		}
		else if (changed)
			result = lappend(result, lfirst(cell));
	}
	return changed ? result : conditions;
}
