/*
 * order.c
 *		Sorts by an ID where a query asks for the order of its time.
 *
 * The time never falls as the ID rises, so rows in the order of their IDs are
 * in the order of their times.
 *
 *		ORDER BY a, time				ORDER BY a, id
 *		ORDER BY a, time, id, b			ORDER BY a, id, b
 *		ORDER BY a, time, b				ORDER BY a, id, and then an incremental
 *										sort of the rows that share a time
 *
 * WITH TIES is treated like the last, since it must see ties in the time.  The
 * planner turns min() and max() into the first, with LIMIT 1.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "parser/parse_clause.h"

#include "extension/compat.h"
#include "extension/planner/order.h"
#include "extension/planner/time_column.h"

/* What a query asked for, before it was rewritten. */
typedef struct OriginalOrder
{
	List *keys;			/* its ORDER BY clause */
	int time_position;	/* of the key that was replaced */
	bool ties_unsorted; /* the order of IDs is only a first step */
} OriginalOrder;

/*
 * The planner has no room for an extension's notes on a query before version
 * 19.  Ours go into an upper relation that nobody else asks for, because no
 * range table has an entry 0.
 */
static void
save_original(PlannerInfo *root, OriginalOrder original)
{
	RelOptInfo *holder =
		fetch_upper_rel(root, UPPERREL_ORDERED, bms_make_singleton(0));

	holder->fdw_private = palloc(sizeof(original));
	*(OriginalOrder *) holder->fdw_private = original;
}

static const OriginalOrder *
find_original(PlannerInfo *root)
{
	ListCell *cell;

	foreach(cell, root->upper_rels[UPPERREL_ORDERED])
	{
		RelOptInfo *holder = lfirst(cell);

		if (holder->relids != NULL && bms_is_member(0, holder->relids))
			return holder->fdw_private;
	}
	return NULL;
}

static Node *
key_expression(PlannerInfo *root, SortGroupClause *key)
{
	return get_sortgroupclause_expr(key, root->processed_tlist);
}

/* An equality can make a sort on the time needless, but not one on the ID. */
static bool
equates(Node *node, void *time)
{
	if (node == NULL)
		return false;
	if (is_opclause(node) && list_member(((OpExpr *) node)->args, time) &&
		idgen_operator_strategy(((OpExpr *) node)->opno, TIMESTAMPTZOID) ==
			BTEqualStrategyNumber)
		return true;
	return expression_tree_walker(node, equates, time);
}

/* Is the key a time whose order neither an index nor DISTINCT already has? */
static bool
match_key(PlannerInfo *root, RelOptInfo *table, SortGroupClause *key,
		  IdgenTimeColumn *column)
{
	Node *time = key_expression(root, key);

	return idgen_match_time_column(root, table, time, column) &&
		   column->use != IDGEN_TIME_IS_KEY &&
		   idgen_operator_strategy(key->sortop, TIMESTAMPTZOID) !=
			   InvalidStrategy &&
		   get_sortgroupref_clause_noerr(key->tleSortGroupRef,
										 root->parse->distinctClause) == NULL &&
		   !equates((Node *) root->parse->jointree, time);
}

/* Finds the ID among the query's outputs, or adds it as a hidden one. */
static TargetEntry *
find_or_add_output(PlannerInfo *root, const IdgenTimeColumn *column)
{
	TargetEntry *output;
	ListCell *cell;

	foreach(cell, root->processed_tlist)
	{
		output = lfirst(cell);
		if (idgen_is_id_column(column, (Node *) output->expr))
			return output;
	}
	output = makeTargetEntry(
		copyObjectImpl(column->id),
		(AttrNumber) (list_length(root->processed_tlist) + 1), NULL, true);

	/* In a SELECT the two are one list. */
	root->parse->targetList = root->processed_tlist =
		lappend(root->processed_tlist, output);
	return output;
}

static SortGroupClause *
make_id_key(PlannerInfo *root, const IdgenTimeColumn *column,
			const SortGroupClause *time_key, Oid sort_operator)
{
	SortGroupClause *key = copyObjectImpl(time_key);

	key->tleSortGroupRef = assignSortGroupRef(find_or_add_output(root, column),
											  root->processed_tlist);
	key->eqop = idgen_id_operator(BTEqualStrategyNumber);
	key->sortop = sort_operator;
	return key;
}

/* Only a query that stops early gains by sorting in two steps. */
static bool
can_sort_ties_later(PlannerInfo *root)
{
	return root->tuple_fraction > 0 && enable_incremental_sort &&
		   root->parse->distinctClause == NIL && !root->parse->hasTargetSRFs &&
		   !contain_volatile_functions((Node *) root->processed_tlist);
}

/*
 * The planner sets up the branches of a UNION ALL after it has read ORDER BY,
 * but before it has made any path.  So it can still be told of the change.
 */
static void
update_pathkeys(PlannerInfo *root, const IdgenTimeColumn *column)
{
	List *pathkeys = make_pathkeys_for_sortclauses(
		root, root->parse->sortClause, root->processed_tlist);

	idgen_add_vars_to_targetlist(
		root, list_make1(idgen_as_column((Node *) column->id)),
		bms_make_singleton(0));
	if (root->query_pathkeys == root->sort_pathkeys)
		root->query_pathkeys = pathkeys;
	root->sort_pathkeys = pathkeys;
}

static bool
rewrite_key(PlannerInfo *root, RelOptInfo *table, int position, bool can_finish)
{
	List *keys = root->parse->sortClause;
	SortGroupClause *key = list_nth(keys, position);
	List *rest = list_copy_tail(keys, position + 1);
	SortGroupClause *next = rest != NIL ? linitial(rest) : NULL;
	OriginalOrder original = {keys, position, false};
	IdgenTimeColumn column;
	Oid sort_operator;

	if (!match_key(root, table, key, &column))
		return false;
	sort_operator =
		idgen_id_operator(idgen_operator_strategy(key->sortop, TIMESTAMPTZOID));

	if (next != NULL && next->sortop == sort_operator &&
		idgen_is_id_column(&column, key_expression(root, next)))
		rest = list_delete_first(rest);
	else if (next != NULL || root->parse->limitOption == LIMIT_OPTION_WITH_TIES)
	{
		if (!can_finish || !can_sort_ties_later(root))
			return false;
		original.ties_unsorted = true;
		rest = NIL;
	}

	root->parse->sortClause =
		list_concat(lappend(list_truncate(list_copy(keys), position),
							make_id_key(root, &column, key, sort_operator)),
					rest);
	save_original(root, original);
	if (root->ec_merging_done)
		update_pathkeys(root, &column);
	return true;
}

void
idgen_rewrite_order(PlannerInfo *root, RelOptInfo *table, bool can_finish)
{
	Query *query = root->parse;

	/* Groups have no ID, and a window may share its sort with ORDER BY. */
	if (query->hasAggs || query->groupClause != NIL ||
		query->groupingSets != NIL || root->hasHavingQual ||
		query->hasWindowFuncs || find_original(root) != NULL)
		return;

	/* Other extensions set up tables of their own when paths already exist. */
	if (table->reloptkind == RELOPT_BASEREL && root->ec_merging_done)
		return;

	for (int position = 0; position < list_length(query->sortClause);
		 position++)
	{
		if (rewrite_key(root, table, position, can_finish))
			return;
	}
}

/* Declares that a path's rows also have this order. */
static Path *
with_order(PlannerInfo *root, RelOptInfo *rel, Path *path, List *pathkeys)
{
	/* A projection absorbs one below it, which must be of the same relation. */
	if (IsA(path, ProjectionPath))
		rel = path->parent;

	/* Other nodes would act on their pathkeys. */
	if (!IsA(path, LimitPath))
		path =
			(Path *) create_projection_path(root, rel, path, path->pathtarget);
	path->pathkeys = pathkeys;
	return path;
}

/* If the path sorts for ORDER BY anyway, has it sort by these keys instead. */
static bool
change_sort_keys(RelOptInfo *ordered, Path *path, List *pathkeys)
{
	bool changed = IsA(path, SortPath) || IsA(path, IncrementalSortPath);

	if (path->parent != ordered)
		return false;
	if (IsA(path, ProjectionPath))
		changed = change_sort_keys(ordered, ((ProjectionPath *) path)->subpath,
								   pathkeys);
	else if (IsA(path, GatherMergePath))
		changed = change_sort_keys(ordered, ((GatherMergePath *) path)->subpath,
								   pathkeys);
	if (changed)
		path->pathkeys = pathkeys;
	return changed;
}

static void
sort_ties(PlannerInfo *root, RelOptInfo *ordered, const OriginalOrder *original)
{
	List *pathkeys = make_pathkeys_for_sortclauses(root, original->keys,
												   root->processed_tlist);
	int presorted = list_length(make_pathkeys_for_sortclauses(
		root,
		list_truncate(list_copy(original->keys), original->time_position + 1),
		root->processed_tlist));
	ListCell *cell;

	foreach(cell, ordered->pathlist)
	{
		Path *path = lfirst(cell);

		if (change_sort_keys(ordered, path, pathkeys))
			continue;
		if (presorted == list_length(pathkeys))
			lfirst(cell) = with_order(root, ordered, path, pathkeys);
		else if (presorted == 0)
			lfirst(cell) = create_sort_path(root, ordered, path, pathkeys,
											root->limit_tuples);
		else
			lfirst(cell) = create_incremental_sort_path(
				root, ordered, path, pathkeys, presorted, root->limit_tuples);
	}
	root->parse->sortClause = original->keys;
	root->sort_pathkeys = pathkeys;
}

/* Spares the query above from sorting a subquery's rows by their time again. */
static void
declare_order(PlannerInfo *root, RelOptInfo *final,
			  const OriginalOrder *original)
{
	List *pathkeys = make_pathkeys_for_sortclauses(root, original->keys,
												   root->processed_tlist);
	ListCell *cell;

	foreach(cell, final->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->pathkeys != NIL &&
			pathkeys_contained_in(root->sort_pathkeys, path->pathkeys))
			lfirst(cell) = with_order(root, final, path, pathkeys);
	}
}

void
idgen_finish_order(PlannerInfo *root, UpperRelationKind stage,
				   RelOptInfo *output)
{
	const OriginalOrder *original = find_original(root);

	if (original == NULL)
		return;
	if (stage == UPPERREL_ORDERED && original->ties_unsorted)
		sort_ties(root, output, original);
	else if (stage == UPPERREL_FINAL && !original->ties_unsorted &&
			 root->parent_root != NULL)
		declare_order(root, output, original);
}
