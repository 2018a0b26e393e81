/* Builds the nodes for FROM and WHERE: each source as narrow as it can be, under its window, and then the joins. */
#include "cql/plan/build.h"
#include "cql/plan/coerce.h"

/* What one source must give. */
struct share_of_from {
	struct exprs values;
	struct exprs merged;     /* aggregates */
	struct exprs before;     /* conditions on its own rows */
	struct exprs joining;    /* on the join that brings it in */
	struct exprs afterwards; /* once it has been */
};

struct from {
	struct builder *builder;
	struct compiler *compiler;
	const struct select *select;
	struct demand *demand;
	struct share_of_from shares[SOURCE_LIMIT];
	struct exprs last; /* conditions with subqueries */
};

static size_t last_source(const struct expr *expr)
{
	return expr->sources ? (size_t)(63 - __builtin_clzll(expr->sources)) : 0;
}

static bool is_of_one_source(const struct expr *expr)
{
	return expr->sources && !(expr->sources & (expr->sources - 1)) && !expr_holds(expr, EXPR_SUBQUERY);
}

static const struct expr *all_of(struct compiler *compiler, const struct exprs *conditions)
{
	return conditions->count ? function_call_named(compiler, conditions->items[0]->span, "AND", conditions->items,
						       conditions->count)
				 : NULL;
}

static bool is_counted(const struct from *from, const struct source *source)
{
	return from->builder->counts_every &&
	       (source->window_kind == WINDOW_ROWS || (from->builder->counts_any && !source->traits.fixed));
}

/* ROWS takes its rows before WHERE, and a LEFT JOIN must see a row that WHERE will refuse, so as not to pad in its
 * place. */
static void place_condition(struct from *from, const struct expr *condition, const struct source *of_left_join)
{
	size_t which = of_left_join ? (size_t)(of_left_join - from->select->sources) : last_source(condition);
	const struct source *source = &from->select->sources[which];
	struct share_of_from *share = &from->shares[which];
	bool alone = !(condition->sources & ~(UINT64_C(1) << which));
	struct exprs *list = expr_holds(condition, EXPR_SUBQUERY) ? &from->last
			     : source->left && !of_left_join      ? &share->afterwards
			     : alone && source->window_kind != WINDOW_ROWS && !is_counted(from, source) ? &share->before
			     : which ? &share->joining
				     : &share->afterwards;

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

/* Whether the kernel can compute it, and so also that it cannot fail for a row that would have been filtered out. */
static bool is_lowered(const struct from *from, const struct source *source, const struct expr *expr)
{
	if (source->kind != SOURCE_PACKETS || source->left || expr_holds(expr, EXPR_END) ||
	    expr_holds(expr, EXPR_AGGREGATE))
		return false;

	const struct lowered *lowered = expr_substitute(from->compiler, expr, source->definitions.items)->lowered;

	return lowered && !lowered->known->unfit && !lowered->words[0]->unfit;
}

static void need(struct from *from, const struct expr *expr)
{
	const struct source *source = &from->select->sources[last_source(expr)];

	if (!expr->sources)
		return;
	if (expr->kind == EXPR_COLUMN || (is_of_one_source(expr) && is_lowered(from, source, expr))) {
		exprs_intern(from->compiler, &from->shares[last_source(expr)].values, expr);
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

/* Packets are merged by the kernel whenever their order does not matter; another stream only for a sliding aggregate.
 */
static bool merges(const struct from *from, const struct source *source)
{
	if (from->demand->singly || source->window_kind == WINDOW_ROWS || is_counted(from, source))
		return false;
	return source->kind == SOURCE_PACKETS ||
	       (from->demand->grouping && from->select->source_count == 1 && source->window_kind == WINDOW_RANGE);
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

/* It names a column of the source only so that each source's is another expression. */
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

static void need_aggregate(struct from *from, const struct expr *call)
{
	const struct source *source = &from->select->sources[last_source(call)];
	bool alone = from->select->source_count == 1 && !from->last.count; /* every row that it gets will count */
	bool below = is_of_one_source(call) && aggregate_is_simple(call) && merges(from, source) &&
		     (alone || (is_lowered(from, source, call->args[0]) && is_lowered(from, source, call->args[1])));
	struct exprs *merged = &from->shares[last_source(call)].merged;

	if (!below) {
		for (size_t i = 0; i < call->count; i++)
			need(from, call->args[i]);
		return;
	}
	exprs_intern(from->compiler, merged, merged_count(from->compiler, call));
	exprs_intern(from->compiler, merged, merged_value(from->compiler, call));
}

static struct exprs merged_row(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct exprs row = exprs_copy(from->compiler, &share->values);

	exprs_add(from->compiler, &row, merged_rows(from->compiler, source));
	for (size_t i = 0; i < share->merged.count; i++)
		exprs_add(from->compiler, &row, share->merged.items[i]);
	return row;
}

static struct node *add_window(struct builder *builder, struct node *node, const struct source *source)
{
	if (source->window_kind != WINDOW_RANGE)
		return node;
	node = node_add(builder, NODE_WINDOW, node);
	node->window = source->window;
	node->cadence = source->traits.cadence;
	node->grows = false;
	return node;
}

static struct node *build_packets(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	struct circuit *circuit = from->builder->circuit;
	const struct expr *const *definitions = source->definitions.items, *own = all_of(compiler, &share->before);
	struct simple simple = { .aggregated = merges(from, source), .limit = -1 };
	struct exprs row = simple.aggregated ? merged_row(from, source, share) : share->values;
	int64_t pane = source->window.pane ? source->window.pane : circuit->timed ? circuit->grain : 0;

	simple.where = expr_both(compiler, source->filter, own ? expr_substitute(compiler, own, definitions) : NULL);
	for (size_t i = 0; i < row.count; i++) {
		bool rows = simple.aggregated && i == share->values.count;

		exprs_add(compiler, &simple.outputs,
			  rows ? aggregate_call(compiler, source->span, aggregate_named("COUNT"), NULL, NULL)
			       : expr_substitute(compiler, row.items[i], definitions));
		if (simple.aggregated && i < share->values.count)
			exprs_intern(compiler, &simple.groups, simple.outputs.items[i]);
	}
	if (simple.aggregated)
		simple.window = (struct window){ pane, pane, pane };

	struct node *leaf = node_leaf(from->builder, &simple, circuit->timed && !simple.aggregated);

	leaf->row = row;
	leaf->weight = simple.aggregated ? share->values.count + 1 : 0;
	if (simple.aggregated && from->demand->grouping && from->builder->names->live && !source->left &&
	    !from->demand->other) {
		struct node *other = node_add(from->builder, NODE_LEAF, NULL);

		*other = *leaf;
		other->other = true;
		from->demand->other = add_window(from->builder, other, source);
	}
	return leaf;
}

static void mark_wanted(const struct expr *expr, bool *wanted)
{
	if (expr->kind == EXPR_COLUMN)
		wanted[expr->column->place] = true;
	for (size_t i = 0; i < expr->count && !(expr->kind == EXPR_AGGREGATE && i == 2); i++)
		mark_wanted(expr->args[i], wanted);
}

static void mark_all_wanted(const struct exprs *exprs, bool *wanted)
{
	for (size_t i = 0; i < exprs->count; i++)
		mark_wanted(exprs->items[i], wanted);
}

static struct exprs columns_of(struct compiler *compiler, const struct source *source)
{
	struct exprs columns = { 0 };

	for (size_t i = 0; i < source->count; i++)
		exprs_add(compiler, &columns, expr_column(compiler, source->span, &source->columns[i]));
	return columns;
}

/* A change log is read whole, so that a row that leaves is known from the others. */
static struct node *build_input(struct from *from, const struct source *source, const struct share_of_from *share)
{
	struct input *input = &from->builder->names->inputs[source->input];
	struct node *node = node_add(from->builder, NODE_INPUT, NULL);

	node->source = source->input;
	node->row = columns_of(from->compiler, source);
	node->grows = source->traits.grows || source->window_kind != WINDOW_NONE;
	node->fixed = source->traits.fixed;
	for (size_t i = 0; input->schema->change_log && i < input->schema->count; i++)
		input->wanted[i] = true;
	mark_all_wanted(&share->values, input->wanted);
	mark_all_wanted(&share->merged, input->wanted);
	mark_all_wanted(&share->before, input->wanted);
	return node;
}

/* Takes from `before` the conditions that the subquery can apply itself. */
static struct node *build_subquery(struct from *from, const struct source *source, struct share_of_from *share)
{
	struct compiler *compiler = from->compiler;
	bool *wanted = arena_new(compiler->arena, bool, source->count + 1);
	struct exprs columns = columns_of(compiler, source), rest = { 0 };
	struct request_for_rows request = { wanted,
					    .singly = from->demand->singly || source->window_kind == WINDOW_ROWS ||
						      is_counted(from, source),
					    .as_stream = source->as_stream };

	for (size_t i = 0; i < share->before.count; i++) {
		mark_wanted(share->before.items[i], wanted);
		if (source->count > source->body->count && wanted[source->body->count])
			exprs_add(compiler, &rest, share->before.items[i]);
		else
			exprs_add(compiler, &request.filters, expr_over(compiler, &columns, share->before.items[i]));
	}
	share->before = rest;
	mark_all_wanted(&share->values, wanted);
	mark_all_wanted(&share->merged, wanted);
	from->builder->circuit->needs_time |= source->count > source->body->count && wanted[source->body->count];

	struct node *node = build_body(from->builder, source->body, request);

	for (size_t i = 0; i < node->row.count; i++)
		node->row.items[i] = i < columns.count ? columns.items[i]
						       : expr_constant(compiler, source->span, (struct value){ 0 });
	return node;
}

static struct node *build_source(struct from *from, const struct source *source, struct share_of_from *share)
{
	struct builder *builder = from->builder;
	bool merging = merges(from, source), counted = is_counted(from, source);
	int64_t every = builder->counts_every;
	struct node *node;

	if (source->kind == SOURCE_PACKETS) {
		node = build_packets(from, source, share);
	} else {
		node = source->kind == SOURCE_INPUT ? build_input(from, source, share)
						    : build_subquery(from, source, share);
		counted &= builder->counts_every != 0;
		node = node_map(builder, node, all_of(from->compiler, &share->before), merging ? NULL : &share->values);
	}
	if (merging && source->kind != SOURCE_PACKETS) {
		struct exprs row = merged_row(from, source, share);
		struct exprs calls = { row.items + share->values.count, row.count - share->values.count };

		node = node_group(builder, node, &share->values, &calls, &(struct traits){ .grows = true });
		node->grouping.merges = node->grows = true;
		node->cadence = (struct cadence){ { source->window.pane }, 1 };
	}
	if (counted) {
		node = node_add(builder, NODE_COUNT, node);
		node->count = every;
		builder->counts_every = 0;
	}
	if (source->window_kind != WINDOW_ROWS)
		return add_window(builder, node, source);
	node = node_add(builder, NODE_ROWS, node);
	node->count = source->rows;
	node->grows = false;
	for (size_t i = 0; i < source->partitions.count; i++)
		exprs_add(from->compiler, &node->exprs,
			  expr_over(from->compiler, &node->row, source->partitions.items[i]));
	return node;
}

/* Whether it was an equality between the two sides that hashing decides. An INT that meets a FLOAT is hashed as one,
 * and must still be compared. */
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

static struct node *build_join(struct from *from, struct node *left, struct node *right, size_t which)
{
	const struct exprs *conditions = &from->shares[which].joining;
	struct node *join = node_add(from->builder, NODE_JOIN, left);
	struct exprs rest = { 0 };

	node_add_input(from->builder, join, right);
	left->kept |= left->grows && !right->fixed;
	right->kept |= right->grows && !left->fixed;
	join->join = from->select->sources[which].left ? JOIN_PADDED : JOIN_MATCHES;
	join->grows &= join->join == JOIN_MATCHES || right->fixed;
	for (size_t i = 0; i < right->row.count; i++)
		exprs_add(from->compiler, &join->row, right->row.items[i]);
	for (size_t i = 0; i < conditions->count; i++)
		if (!add_keys(from, join, which, conditions->items[i]))
			exprs_add(from->compiler, &rest, conditions->items[i]);
	join->filter = expr_over(from->compiler, &join->row, all_of(from->compiler, &rest));
	return join;
}

struct node *build_from(struct builder *builder, const struct select *select, struct demand *demand)
{
	struct from *from = arena_new(builder->compiler->arena, struct from, 1);
	struct node *node = NULL;

	*from = (struct from){ builder, builder->compiler, select, .demand = demand };
	for (size_t i = 0; i < select->source_count; i++) {
		const struct source *source = &select->sources[i];

		if (source->bounds)
			conjuncts_add(from->compiler, &from->shares[i].before, source->bounds);
		place_conditions(from, source->on, source->left ? source : NULL);
	}
	place_conditions(from, select->where, NULL);
	for (size_t i = 0; i < demand->filters.count; i++)
		place_conditions(from, demand->filters.items[i], NULL);
	need_all(from, &demand->exprs);
	need_all(from, &from->last);
	for (size_t i = 0; i < demand->aggregates.count; i++)
		need_aggregate(from, demand->aggregates.items[i]);
	for (size_t i = 0; i < select->source_count; i++) {
		need_all(from, &from->shares[i].joining);
		need_all(from, &from->shares[i].afterwards);
		need_all(from, &select->sources[i].partitions);
	}
	for (size_t i = 0; i < select->source_count; i++) {
		struct node *source = build_source(from, &select->sources[i], &from->shares[i]);

		node = node_map(builder, i ? build_join(from, node, source, i) : source,
				all_of(from->compiler, &from->shares[i].afterwards), NULL);
	}
	return node_map(builder, node, all_of(from->compiler, &from->last), NULL);
}
