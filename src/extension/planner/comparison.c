/*
 * comparison.c
 *		Derives bounds on an ID from one comparison of its time.
 *
 *		idgen_timestamp(id) >= t		id >= idgen_bound_ge(t)
 *		idgen_timestamp(id) >  t		id >= idgen_bound_gt(t)
 *		idgen_timestamp(id) <= t		id <= idgen_bound_le(t)
 *		idgen_timestamp(id) <  t		id <= idgen_bound_lt(t)
 *		idgen_timestamp(id) =  t		the first and the third
 *
 * The right is true exactly when the left is.  A monotone function around the
 * time is peeled off first, by moving it to the other side (see monotone.c):
 *
 *		f(time) >= t					time >= idgen_invert(f, t)
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "extension/planner/bound.h"
#include "extension/planner/comparison.h"
#include "extension/planner/monotone.h"
#include "extension/planner/time_column.h"

/* A monotone function that was peeled off, with its other arguments. */
typedef struct Layer
{
	const IdgenMonotone *monotone;
	List *arguments;
} Layer;

/* The side of a comparison that holds the time. */
typedef struct Operand
{
	IdgenTimeColumn column;
	List *layers; /* the outermost first */
} Operand;

static const struct
{
	const char *name;
	PGFunction addresses[IDGEN_KINDS];
} bound_functions[] = {
	[BTLessStrategyNumber] = {"idgen_bound_lt", IDGEN_ADDRESSES(bound_lt)},
	[BTLessEqualStrategyNumber] = {"idgen_bound_le", IDGEN_ADDRESSES(bound_le)},
	[BTGreaterEqualStrategyNumber] = {"idgen_bound_ge",
									  IDGEN_ADDRESSES(bound_ge)},
	[BTGreaterStrategyNumber] = {"idgen_bound_gt", IDGEN_ADDRESSES(bound_gt)},
};

static const PGFunction row_bounds[] = IDGEN_ADDRESSES(row_bound);

static int
commuted(int strategy)
{
	return BTMaxStrategyNumber + 1 - strategy;
}

static int
inclusive(int strategy)
{
	return strategy > BTEqualStrategyNumber ? BTGreaterEqualStrategyNumber
											: BTLessEqualStrategyNumber;
}

/* A correlated subquery could hide a volatile function. */
static bool
is_repeatable(Node *expression)
{
	return !contain_volatile_functions(expression) &&
		   !contain_subplans(expression);
}

static Layer *
make_layer(const IdgenMonotone *monotone, List *arguments)
{
	Layer *layer = palloc(sizeof(*layer));

	*layer = (Layer){monotone, arguments};
	return layer;
}

/* Peels one function off *expression.  Returns NULL if there is none. */
static Layer *
peel(Node **expression)
{
	Oid function = InvalidOid;
	List *arguments = NIL;
	ListCell *cell;

	if (IsA(*expression, FuncExpr))
	{
		function = ((FuncExpr *) *expression)->funcid;
		arguments = ((FuncExpr *) *expression)->args;
	}
	else if (IsA(*expression, OpExpr))
	{
		function = ((OpExpr *) *expression)->opfuncid;
		arguments = ((OpExpr *) *expression)->args;
	}

	foreach(cell, arguments)
	{
		int position = foreach_current_index(cell);
		const IdgenMonotone *monotone = idgen_find_monotone(function, position);
		List *others;

		if (monotone == NULL)
			continue;
		others = list_delete_nth_cell(list_copy(arguments), position);
		if (contain_var_clause((Node *) others) ||
			!is_repeatable((Node *) others))
			continue;
		*expression = lfirst(cell);
		return make_layer(monotone, others);
	}
	return NULL;
}

/* An index that starts with the operand serves the comparison as it is. */
static bool
match_operand(PlannerInfo *root, RelOptInfo *table, Node *expression,
			  Operand *operand)
{
	Node *time = expression;
	Layer *layer;

	operand->layers = NIL;
	while ((layer = peel(&time)) != NULL)
		operand->layers = lappend(operand->layers, layer);
	return idgen_match_time_column(root, table, time, &operand->column) &&
		   (root->simple_rte_array[operand->column.relid]->inh ||
			!idgen_is_index_key(table, expression, 1));
}

static Expr *
make_integer(int value)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(value), false, true);
}

/*
 * Calls one of our functions, which takes "types".  Returns NULL if it cannot
 * be had, or if an argument could not.
 */
static Expr *
make_call(const char *name, PGFunction address, const Oid *types, int count,
		  List *arguments)
{
	Oid function = idgen_find_function(name, types, count, address);

	if (!OidIsValid(function) || list_member_ptr(arguments, NULL))
		return NULL;
	return (Expr *) makeFuncExpr(function, get_func_rettype(function),
								 copyObjectImpl(arguments), InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Converts a limit as its comparison with a timestamptz does. */
static Expr *
make_instant(Expr *limit)
{
	Oid type = exprType((Node *) limit);

	if (type != TIMESTAMPOID && type != DATEOID)
		return limit;
	return make_call("idgen_instant",
					 type == DATEOID ? idgen_instant_of_date
									 : idgen_instant_of_timestamp,
					 &type, 1, list_make1(limit));
}

static bool
are_constants(List *expressions)
{
	ListCell *cell;

	foreach(cell, expressions)
	{
		if (!IsA(lfirst(cell), Const))
			return false;
	}
	return true;
}

/* Any name but one of the form Area/Location can be an abbreviation. */
static bool
may_be_abbreviation(const Const *zone)
{
	return !zone->constisnull &&
		   strchr(TextDatumGetCString(zone->constvalue), '/') == NULL;
}

/*
 * Can a setting change what a function makes of its constant arguments?  Those
 * that take a zone's name are marked immutable, but read an abbreviation by
 * timezone_abbreviations, and from version 18 by the session's zone too.
 */
static bool
depends_on_settings(const Layer *layer)
{
	const IdgenMonotone *monotone = layer->monotone;

	if (monotone == &idgen_identity)
		return false;
	if (func_volatile(monotone->function) != PROVOLATILE_IMMUTABLE)
		return true;
	return (monotone->irregularity == IDGEN_OWN_ZONE ||
			monotone->irregularity == IDGEN_NAMED_ZONE) &&
		   may_be_abbreviation(llast_node(Const, layer->arguments));
}

/*
 * Moves a function from the time to its limit.  A result that depends on no
 * setting is worked out now, so that it can prune while planning.
 */
static Expr *
make_inversion(const Layer *layer, int strategy, Expr *limit)
{
	static const Oid types[] = {REGPROCEDUREOID, INT4OID, INT4OID, ANYOID};
	Oid function = layer->monotone->function;
	List *arguments =
		list_make4(makeConst(REGPROCEDUREOID, -1, InvalidOid, sizeof(Oid),
							 ObjectIdGetDatum(function), false, true),
				   make_integer(layer->monotone->time_position),
				   make_integer(strategy), limit);
	Expr *call;

	arguments = list_concat(arguments, layer->arguments);
	call = make_call("idgen_invert", idgen_invert, types, lengthof(types),
					 arguments);
	if (call != NULL && are_constants(arguments) && !depends_on_settings(layer))
		return evaluate_expr(call, TIMESTAMPTZOID, -1, InvalidOid);
	return call;
}

static List *
make_id_bound(const Operand *operand, int strategy, Expr *limit)
{
	if (limit == NULL)
		return NIL;
	return list_make1(make_opclause(
		idgen_id_operator(inclusive(strategy)), BOOLOID, false,
		copyObjectImpl(operand->column.id), limit, InvalidOid, InvalidOid));
}

static List *
make_bounds(const Operand *operand, int strategy, Expr *limit)
{
	static const Oid type = TIMESTAMPTZOID;
	IdgenKind kind = idgen_decoder_kind(operand->column.decoder);
	ListCell *cell;

	if (strategy == BTEqualStrategyNumber)
	{
		List *lower = make_bounds(operand, BTGreaterEqualStrategyNumber, limit);
		List *upper = make_bounds(operand, BTLessEqualStrategyNumber, limit);

		return lower != NIL && upper != NIL ? list_concat(lower, upper) : NIL;
	}

	foreach(cell, operand->layers)
	{
		const Layer *layer = lfirst(cell);

		limit = make_inversion(layer, strategy, limit);
		strategy =
			inclusive(layer->monotone->falls ? commuted(strategy) : strategy);
	}
	return make_id_bound(operand, strategy,
						 make_call(bound_functions[strategy].name,
								   bound_functions[strategy].addresses[kind],
								   &type, 1, list_make1(limit)));
}

/*
 * Can the limit be computed before the row is read?  If it comes from another
 * table, the comparison must stay, for an index on that table to use.
 */
static bool
accept_limit(PlannerInfo *root, const Operand *operand, Node *limit,
			 bool *replaces)
{
	Relids joined = pull_varnos(root, limit);

	*replaces = bms_is_empty(joined) && operand->layers == NIL &&
				operand->column.use == IDGEN_TIME_UNUSED;
	return !bms_is_member(operand->column.relid, joined) &&
		   is_repeatable(limit);
}

/* Is the operator <@ or @>, with the element on this side of a range? */
static bool
is_in_range(const OpExpr *comparison, int side)
{
	Oid range = exprType(list_nth(comparison->args, 1 - side));

	return comparison->opfuncid == (side == 0 ? F_ELEM_CONTAINED_BY_RANGE
											  : F_RANGE_CONTAINS_ELEM) &&
		   (range == TSTZRANGEOID || range == TSRANGEOID ||
			range == DATERANGEOID);
}

/* Handles an operator that has the time on the given side, 0 or 1. */
static List *
derive_from_operator(PlannerInfo *root, RelOptInfo *table, OpExpr *comparison,
					 int side, bool *replaces)
{
	Node *time = list_nth(comparison->args, side);
	Expr *limit = list_nth(comparison->args, 1 - side);
	Operand operand;
	int strategy;

	if (!match_operand(root, table, time, &operand))
		return NIL;

	/* A range is like one value, of which idgen_invert() takes either end. */
	if (is_in_range(comparison, side))
	{
		operand.layers = operand.layers != NIL
							 ? operand.layers
							 : list_make1(make_layer(&idgen_identity, NIL));
		return accept_limit(root, &operand, (Node *) limit, replaces)
				   ? make_bounds(&operand, BTEqualStrategyNumber, limit)
				   : NIL;
	}

	strategy = idgen_operator_strategy(comparison->opno, exprType(time));
	if (strategy == InvalidStrategy ||
		!accept_limit(root, &operand, (Node *) limit, replaces))
		return NIL;

	/* An equality join is better hashed or merged than made a range. */
	if (strategy == BTEqualStrategyNumber && contain_var_clause((Node *) limit))
		return NIL;

	/* Of two types, the operator converts the one that has no time zone. */
	if (exprType(time) == TIMESTAMPTZOID)
		limit = make_instant(limit);
	else if (exprType((Node *) limit) == TIMESTAMPTZOID)
		operand.layers = lcons(
			make_layer(idgen_find_monotone(F_TIMESTAMPTZ_TIMESTAMP, 0), NIL),
			operand.layers);
	return make_bounds(&operand, side == 0 ? strategy : commuted(strategy),
					   limit);
}

/*
 * Handles (time, ...) < (limit, ...).  If the ID comes second, as in keyset
 * paging, the two sort as the ID alone does; otherwise only the time counts.
 */
static List *
derive_from_row(PlannerInfo *root, RelOptInfo *table, RowCompareExpr *row,
				int side, bool *replaces)
{
	static const Oid types[] = {INT4OID, TIMESTAMPTZOID, INT8OID};
	List *columns = side == 0 ? row->largs : row->rargs;
	List *limits = side == 0 ? row->rargs : row->largs;
	int strategy =
		idgen_operator_strategy(linitial_oid(row->opnos), TIMESTAMPTZOID);
	bool is_pair = list_length(columns) == 2;
	Operand operand;
	Expr *time;
	Node *id;

	if (strategy == InvalidStrategy ||
		!match_operand(root, table, linitial(columns), &operand) ||
		operand.layers != NIL ||
		!accept_limit(root, &operand, (Node *) limits, replaces))
		return NIL;
	time = make_instant(linitial(limits));
	is_pair =
		is_pair && idgen_is_id_column(&operand.column, lsecond(columns)) &&
		idgen_operator_strategy(lsecond_oid(row->opnos), INT8OID) == strategy;
	strategy = side == 0 ? strategy : commuted(strategy);

	if (!is_pair)
	{
		*replaces = false;
		return make_bounds(&operand, inclusive(strategy), time);
	}
	id = coerce_to_target_type(NULL, lsecond(limits), exprType(lsecond(limits)),
							   INT8OID, -1, COERCION_IMPLICIT,
							   COERCE_IMPLICIT_CAST, -1);
	return make_id_bound(
		&operand, strategy,
		make_call("idgen_row_bound",
				  row_bounds[idgen_decoder_kind(operand.column.decoder)], types,
				  lengthof(types),
				  list_make3(make_integer(strategy), time, id)));
}

/* The planner adds this test when it turns min() or max() into a sort. */
static List *
derive_from_not_null(PlannerInfo *root, RelOptInfo *table, NullTest *test,
					 bool *replaces)
{
	IdgenTimeColumn column;
	NullTest *of_id;

	if (test->nulltesttype != IS_NOT_NULL ||
		!idgen_match_time_column(root, table, (Node *) test->arg, &column) ||
		column.use != IDGEN_TIME_UNUSED)
		return NIL;
	of_id = copyObjectImpl(test);
	of_id->arg = copyObjectImpl(column.id);
	*replaces = true;
	return list_make1(of_id);
}

List *
idgen_derive_bounds(PlannerInfo *root, RelOptInfo *table, Expr *comparison,
					bool *replaces)
{
	List *bounds = NIL;

	if (IsA(comparison, NullTest))
		return derive_from_not_null(root, table, (NullTest *) comparison,
									replaces);

	for (int side = 0; side < 2 && bounds == NIL; side++)
	{
		if (IsA(comparison, RowCompareExpr))
			bounds = derive_from_row(root, table, (RowCompareExpr *) comparison,
									 side, replaces);
		else if (is_opclause(comparison) && get_rightop(comparison) != NULL)
			bounds = derive_from_operator(root, table, (OpExpr *) comparison,
										  side, replaces);
	}
	return (List *) eval_const_expressions(root, (Node *) bounds);
}
