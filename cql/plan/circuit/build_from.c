/* Builds the nodes for FROM and WHERE: what each source must give, and then the joins. */
#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/circuit/range_join.h"
#include "cql/plan/expr/coerce.h"
#include "cql/plan/resolve/lpm_join.h"

static size_t last_source(const struct expr *expr)
{
	return expr->sources ? (size_t)(63 - __builtin_clzll(expr->sources)) : 0;
}

static bool is_of_one_source(const struct expr *expr)
{
	return expr->sources && !(expr->sources & (expr->sources - 1)) && !expr_holds(expr, EXPR_SUBQUERY);
}

/* Tests a condition as early as is correct. A ROWS window counts rows before WHERE. A LEFT JOIN must see the rows that
 * WHERE will refuse, or it would give NULLs in their place. */
static void place_condition(struct from *from, const struct expr *condition, const struct source *of_left_join)
{
	size_t which = of_left_join ? (size_t)(of_left_join - from->select->sources) : last_source(condition);
	const struct source *source = &from->select->sources[which];
	struct source_needs *needs = &from->needs[which];
	bool alone = !(condition->sources & ~(UINT64_C(1) << which));
	struct exprs *list = expr_holds(condition, EXPR_SUBQUERY) ? &from->subquery_filters
			     : source->left && !of_left_join      ? &needs->filters_after_join
			     : alone && source->window_kind != WINDOW_ROWS && !from_counts_rows(from, source)
				     ? &needs->filters
			     : which ? &needs->join_conditions
				     : &needs->filters_after_join;

	exprs_add(from->compiler, list, condition);
}

static void place_conditions(struct from *from, const struct expr *condition, const struct source *of_left_join)
{
	struct exprs conjuncts = { 0 };

	if (condition)
		conjuncts_add(from->compiler, &conjuncts, condition);
	for (size_t i = 0; i < conjuncts.count; i++)
		place_condition(from, conjuncts.items[i], of_left_join);
}

static void need(struct from *from, const struct expr *expr)
{
	const struct source *source = &from->select->sources[last_source(expr)];

	if (!expr->sources)
		return;
	/* A lookup is done below the window, so that a row leaves with the values it entered with, even if the table
	 * has been replaced since. */
	if (expr->kind == EXPR_COLUMN || (is_of_one_source(expr) && (source_computes(from->compiler, source, expr) ||
								     (expr_is_lookup(expr) && !source->left)))) {
		exprs_intern(from->compiler, &from->needs[last_source(expr)].values, expr);
		return;
	}
	for (size_t i = 0; i < expr->count; i++)
		need(from, expr->args[i]);
}

static void need_all(struct from *from, const struct exprs *exprs)
{
	for (size_t i = 0; i < exprs->count; i++)
		need(from, exprs->items[i]);
}

const struct expr *merged_count(struct compiler *compiler, const struct expr *call)
{
	return aggregate_call(compiler, call->span, aggregate_named("COUNT"), call->args[0], call->args[1]);
}

const struct expr *merged_value(struct compiler *compiler, const struct expr *call)
{
	return aggregate_call(compiler, call->span, aggregate_of_fold(call->aggregate->fold), call->args[0],
			      call->args[1]);
}

/* A COUNT(*). Its third argument names a column, only so that it differs from the COUNT(*) of another source. */
const struct expr *merged_rows(struct compiler *compiler, const struct source *source)
{
	const struct expr *any =
		FUNCTION_CALL(compiler, source->span, "IS NULL", expr_column(compiler, source->span, source->columns));
	struct expr rows = *aggregate_call(compiler, source->span, aggregate_named("COUNT"), NULL, NULL);

	rows.args = arena_new(compiler->arena, const struct expr *, 3);
	rows.args[0] = rows.args[1] = expr_constant(compiler, source->span, value_integer(TYPE_BOOL, true));
	rows.args[2] = any;
	rows.count = 3;
	return expr_make(compiler, rows);
}

static const struct expr *with_number(struct compiler *compiler, const struct expr *expr, const char *operator,
				      int64_t number)
{
	return FUNCTION_CALL(compiler, expr->span, operator, expr,
			     expr_constant(compiler, expr->span, value_integer(TYPE_INT, number)));
}

struct exprs merged_spread(struct compiler *compiler, const struct expr *call)
{
	const struct expr *lowest = with_number(compiler, call->args[0], "&", (1 << SPREAD_BITS) - 1);
	const struct expr *square = FUNCTION_CALL(compiler, call->span, "*", lowest, lowest);
	const struct expr *parts[SPREAD_PARTS] = {
		[SPREAD_SUM] = call->args[0],
		[SPREAD_UPPER_BITS] = with_number(compiler, call->args[0], ">>", SPREAD_BITS),
		[SPREAD_SQUARE_UPPER] = with_number(compiler, square, ">>", SPREAD_BITS),
		[SPREAD_SQUARE_LOWER] = with_number(compiler, square, "&", (1 << SPREAD_BITS) - 1),
	};
	struct exprs merged = { 0 };

	for (size_t i = 0; i < SPREAD_PARTS; i++)
		exprs_add(compiler, &merged,
			  i == SPREAD_UPPER_BITS ? parts[i]
						 : aggregate_call(compiler, call->span, aggregate_of_fold(FOLD_SUM),
								  parts[i], call->args[1]));
	return merged;
}

static bool is_computed(struct from *from, const struct source *source, const struct expr *call)
{
	return is_of_one_source(call) && source_computes(from->compiler, source, call->args[0]) &&
	       source_computes(from->compiler, source, call->args[1]);
}

/* Whether the source's partial rows can hold the call's total. */
static bool can_merge(struct from *from, const struct source *source, const struct expr *call)
{
	bool alone = from->select->source_count == 1 &&
		     !from->subquery_filters.count; /* no join or subquery drops rows later */

	return is_of_one_source(call) && aggregate_is_simple(call) && from_merges_rows(from, source) &&
	       (alone || is_computed(from, source, call)) &&
	       source_type_of(source)->can_total(from->compiler, source, call);
}

/* Whether a source should total a STDDEV, rather than group by its value. A standing query's saved state and kernel
 * tables hold the values. And a sample's error bound would have to allow for the further sums. */
static bool merges_spread(struct from *from, const struct source *source, const struct expr *call)
{
	const struct query_context *context = from->builder->context;

	if (!aggregate_has_spread_parts(call) || context->standing || context->estimates)
		return false;
	for (size_t i = 0; i < from->request->aggregates.count; i++) {
		const struct expr *other = from->request->aggregates.items[i];

		if ((other->distinct || other->aggregate->fold == FOLD_RANKS) &&
		    expr_equal(other->args[0], call->args[0]))
			return false;
	}

	struct exprs parts = merged_spread(from->compiler, call);

	for (size_t i = 0; i < parts.count; i++)
		if (i == SPREAD_UPPER_BITS
			    ? !source_computes(from->compiler, source, parts.items[i])
			    : !is_computed(from, source, parts.items[i]) || !can_merge(from, source, parts.items[i]))
			return false;
	return true;
}

static void need_aggregate(struct from *from, const struct expr *call)
{
	const struct source *source = &from->select->sources[last_source(call)];
	struct exprs *merged = &from->needs[last_source(call)].merged;

	if (aggregate_is_variance(call)) {
		exprs_intern(from->compiler, merged, call);
		return;
	}
	if (merges_spread(from, source, call)) {
		struct exprs parts = merged_spread(from->compiler, call);

		need_aggregate(from, parts.items[SPREAD_SUM]);
		need(from, parts.items[SPREAD_UPPER_BITS]);
		exprs_intern(from->compiler, merged, parts.items[SPREAD_SQUARE_UPPER]);
		exprs_intern(from->compiler, merged, parts.items[SPREAD_SQUARE_LOWER]);
		return;
	}
	if (!can_merge(from, source, call)) {
		for (size_t i = 0; i < call->count; i++)
			need(from, call->args[i]);
		return;
	}
	if (!is_computed(from, source, call) || !source_type_of(source)->always_has_value(from->compiler, source, call))
		exprs_intern(from->compiler, merged, merged_count(from->compiler, call));
	exprs_intern(from->compiler, merged, merged_value(from->compiler, call));
}

/* Adds hash keys if the condition is an equality between the two sides, and returns whether they decide it. An INT that
 * is compared with a FLOAT is hashed as a FLOAT, and must still be tested. */
static bool add_keys(struct from *from, struct node *join, size_t which, const struct expr *condition)
{
	struct compiler *compiler = from->compiler;
	uint64_t right = UINT64_C(1) << which;

	if (condition->kind != EXPR_CALL || condition->function != function_named("="))
		return false;

	bool reversed = condition->args[0]->sources == right;
	const struct expr *a = condition->args[reversed], *b = condition->args[!reversed];

	if (b->sources != right || !a->sources || a->sources & right)
		return false;

	enum type type = a->type == b->type ? a->type : TYPE_FLOAT;

	exprs_add(compiler, &join->exprs, coerce(compiler, expr_over(compiler, &join->inputs[0]->row, a), type, "="));
	exprs_add(compiler, &join->right_keys,
		  coerce(compiler, expr_over(compiler, &join->inputs[1]->row, b), type, "="));
	return a->type == b->type;
}

/* Whether WHERE or HAVING, here or in the query around this one, reads that source. */
static bool is_tested(const struct from *from, size_t which)
{
	const struct select *select = from->select;
	uint64_t sources =
		(select->where ? select->where->sources : 0) | (select->having ? select->having->sources : 0);

	for (size_t i = 0; i < from->request->filters.count; i++)
		sources |= from->request->filters.items[i]->sources;
	return sources >> which & 1;
}

static struct node *build_join(struct from *from, struct node *left, struct node *right, size_t which)
{
	const struct exprs *conditions = &from->needs[which].join_conditions;
	struct node *join = node_add(from->builder, NODE_JOIN, left);
	struct exprs rest = { 0 };

	node_add_input(from->builder, join, right);
	left->cumulative |= left->append_only && !right->constant;
	right->cumulative |= right->append_only && !left->constant;
	join->join = from->select->sources[which].left ? JOIN_KIND_LEFT : JOIN_KIND_INNER;
	join->append_only &= join->join == JOIN_KIND_INNER || right->constant;
	join->subtracts = join->join == JOIN_KIND_LEFT && is_tested(from, which);
	for (size_t i = 0; i < right->row.count; i++)
		exprs_add(from->compiler, &join->row, right->row.items[i]);
	for (size_t i = 0; i < conditions->count; i++)
		if (!add_keys(from, join, which, conditions->items[i]))
			exprs_add(from->compiler, &rest, conditions->items[i]);
	join->filter = expr_over(from->compiler, &join->row, exprs_all(from->compiler, &rest));
	return join;
}

/* The join to a table through its prefix index, if a condition is `address <<= column`. Else NULL. */
static struct node *build_index_join(struct from *from, struct node *left, size_t which)
{
	struct compiler *compiler = from->compiler;
	const struct source *source = &from->select->sources[which];
	const struct source_needs *needs = &from->needs[which];
	struct exprs rest = exprs_copy(compiler, &needs->filters);
	const struct expr *within = NULL;

	for (size_t i = 0; source->kind == SOURCE_INPUT && source->traits.constant && i < needs->join_conditions.count;
	     i++) {
		if (!within && lpm_join_network(needs->join_conditions.items[i], UINT64_C(1) << which))
			within = needs->join_conditions.items[i];
		else
			exprs_add(compiler, &rest, needs->join_conditions.items[i]);
	}
	if (!within)
		return NULL;

	struct node *probe = node_add(from->builder, NODE_INDEX_JOIN, left);
	const struct node *table = from_build_input(from, source, needs);

	probe->source = source->input;
	probe->count = (int64_t)within->args[1]->column->place;
	probe->join = source->left ? JOIN_KIND_LEFT : JOIN_KIND_INNER;
	from->builder->context->inputs[source->input].table->indexed[probe->count] = true;
	exprs_add(compiler, &probe->exprs, expr_over(compiler, &left->row, within->args[0]));
	for (size_t i = 0; i < table->row.count; i++)
		exprs_add(compiler, &probe->row, table->row.items[i]);
	probe->filter = expr_over(compiler, &probe->row, exprs_all(compiler, &rest));
	return probe;
}

static struct node *add_source(struct from *from, struct node *left, size_t which)
{
	struct node *node = left ? build_index_join(from, left, which) : NULL;

	if (node)
		return node;
	node = from_build_source(from, &from->select->sources[which], &from->needs[which]);
	if (!left)
		return node;

	struct node *search = range_join_build(from->builder, left, node, which, &from->needs[which].join_conditions);

	if (!search)
		return build_join(from, left, node, which);
	search->join = from->select->sources[which].left ? JOIN_KIND_LEFT : JOIN_KIND_INNER;
	return search;
}

/* Whether a condition can be tested once `source` joins the sources in `joined`, and not before. */
static bool connects(const struct expr *condition, uint64_t joined, size_t source)
{
	return (condition->sources & ~joined) == UINT64_C(1) << source;
}

/* The first source before `end` that a condition connects to those in `joined`, or else the first that is left. */
static size_t next_to_join(const struct exprs *conditions, uint64_t joined, size_t end)
{
	for (size_t source = 0; source < end; source++)
		for (size_t i = 0; i < conditions->count; i++)
			if (connects(conditions->items[i], joined, source))
				return source;
	return (size_t)__builtin_ctzll(~joined);
}

/* Sources are joined as they are written, with one exception. A table's index serves only on the right of a join, so
 * the first stream goes ahead of the tables before it if one of them is a table of its ranges. */
static void order_joins(struct from *from, size_t *order)
{
	const struct select *select = from->select;
	struct exprs conditions = { 0 };
	size_t stream = 0;
	bool ranges = false;

	for (size_t i = 0; i < select->source_count; i++)
		order[i] = i;
	while (stream < select->source_count && select->sources[stream].traits.constant &&
	       !select->sources[stream].left)
		stream++;
	if (stream == select->source_count || select->sources[stream].left)
		return;
	for (size_t i = 0; i < stream; i++)
		ranges |= range_join_has_bounds(from->compiler, &from->needs[stream].join_conditions, i);
	if (!ranges)
		return;
	for (size_t i = 0; i <= stream; i++) {
		for (size_t j = 0; j < from->needs[i].join_conditions.count; j++)
			exprs_add(from->compiler, &conditions, from->needs[i].join_conditions.items[j]);
		from->needs[i].join_conditions = (struct exprs){ 0 };
	}

	uint64_t joined = 0;

	for (size_t i = 0; i <= stream; i++) {
		struct source_needs *needs =
			&from->needs[order[i] = i ? next_to_join(&conditions, joined, stream) : stream];

		for (size_t j = 0; j < conditions.count; j++)
			if (connects(conditions.items[j], joined, order[i]))
				exprs_add(from->compiler, i ? &needs->join_conditions : &needs->filters_after_join,
					  conditions.items[j]);
		joined |= UINT64_C(1) << order[i];
	}
}

struct node *build_from(struct builder *builder, const struct select *select, struct from_request *request)
{
	struct from *from = arena_new(builder->compiler->arena, struct from, 1);
	struct node *node = NULL;
	size_t order[SOURCE_LIMIT];

	*from = (struct from){
		.builder = builder, .compiler = builder->compiler, .select = select, .request = request
	};
	for (size_t i = 0; i < select->source_count; i++) {
		const struct source *source = &select->sources[i];

		if (source->bounds)
			conjuncts_add(from->compiler, &from->needs[i].filters, source->bounds);
		place_conditions(from, source->on, source->left ? source : NULL);
	}
	place_conditions(from, select->where, NULL);
	for (size_t i = 0; i < request->filters.count; i++)
		place_conditions(from, request->filters.items[i], NULL);
	need_all(from, &request->exprs);
	need_all(from, &from->subquery_filters);
	for (size_t i = 0; i < request->aggregates.count; i++)
		need_aggregate(from, request->aggregates.items[i]);
	for (size_t i = 0; i < select->source_count; i++) {
		need_all(from, &from->needs[i].join_conditions);
		need_all(from, &from->needs[i].filters_after_join);
		need_all(from, &select->sources[i].partitions);
	}
	order_joins(from, order);
	for (size_t i = 0; i < select->source_count; i++)
		node = node_map(builder, add_source(from, node, order[i]),
				exprs_all(from->compiler, &from->needs[order[i]].filters_after_join), NULL);
	return node_map(builder, node, exprs_all(from->compiler, &from->subquery_filters), NULL);
}
