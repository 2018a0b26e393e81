/* Builds the nodes for bodies and SELECTs. */
#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/expr/coerce.h"
#include "cql/plan/resolve/bind.h"

/* The first column that is not in GROUP BY, or NULL. This is checked before views are inlined, as a view's column must
 * be grouped even if it is a constant or another name for a key. */
static const struct expr *find_ungrouped(const struct exprs *groups, const struct expr *expr)
{
	if (!expr || expr->kind == EXPR_AGGREGATE || !expr->sources || exprs_find(groups, expr) < groups->count)
		return NULL;
	if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_END)
		return expr;
	for (size_t i = 0; i < expr->count; i++) {
		const struct expr *found = find_ungrouped(groups, expr->args[i]);

		if (found)
			return expr_is_lookup(expr) ? expr : found;
	}
	return NULL;
}

static void check_grouped(struct compiler *compiler, const struct exprs *groups, const struct expr *expr)
{
	const struct expr *found = find_ungrouped(groups, expr);

	if (found)
		refuse_ungrouped(compiler, found);
}

const struct body *body_order_ties(struct compiler *compiler, const struct body *body)
{
	if (body->select_count > 1 || body->selects->distinct || !body->selects->groups.count)
		return body;

	struct body *ordered = body_copy(compiler, body);
	struct exprs keys = needed_keys(compiler, &body->selects->groups);

	ordered->orders = (struct orders){ 0 };
	for (size_t i = 0; i < body->orders.count; i++)
		arena_append(compiler->arena, ordered->orders.items, ordered->orders.count, body->orders.items[i]);
	for (size_t i = 0; i < keys.count; i++) {
		size_t column = exprs_intern(compiler, &ordered->selects->outputs, keys.items[i]);

		arena_append(
			compiler->arena, ordered->orders.items, ordered->orders.count,
			{ .expr = expr_input(compiler, column, keys.items[i]), .nulls_first = true, .implied = true });
	}
	return ordered;
}

/* After this the node's columns are known only by their places, so that equal expressions stay separate columns. */
static void forget_column_names(struct compiler *compiler, struct node *node)
{
	for (size_t i = 0; i < node->row.count; i++)
		node->row.items[i] = expr_input(compiler, i, node->row.items[i]);
}

static struct node *build_distinct(struct builder *builder, struct node *node, const struct traits *traits)
{
	forget_column_names(builder->compiler, node);
	node->cumulative |= node->append_only;
	return node_group(builder, node, &node->row, &(struct exprs){ 0 }, traits);
}

/* The SELECT with its reader's filters, and without the columns that are not read. A filter on group keys alone goes
 * below the grouping. */
static struct select narrow_select(struct compiler *compiler, const struct select *select,
				   const struct body_request *request, size_t count)
{
	struct select narrow = *select;

	narrow.outputs = exprs_copy(compiler, &select->outputs);
	for (size_t i = 0; i < request->filters.count; i++) {
		const struct expr *filter = expr_fill(compiler, request->filters.items[i], select->outputs.items);
		bool late = select->aggregated && (!select->groups.count || expr_holds(filter, EXPR_AGGREGATE) ||
						   expr_holds(filter, EXPR_END));

		*(late ? &narrow.having : &narrow.where) =
			expr_both(compiler, late ? narrow.having : narrow.where, filter);
	}
	for (size_t i = 0; select->aggregated && i < select->outputs.count; i++)
		check_grouped(compiler, &select->groups, select->outputs.items[i]);
	if (select->aggregated)
		check_grouped(compiler, &select->groups, select->having);
	for (size_t i = 0; request->wanted && !select->distinct && i < select->outputs.count; i++)
		if (i >= count || !request->wanted[i])
			narrow.outputs.items[i] = expr_null(compiler, select->outputs.items[i]);
	return narrow;
}

static struct node *build_select(struct builder *builder, const struct select *whole,
				 const struct body_request *request, size_t count)
{
	struct compiler *compiler = builder->compiler;
	struct select *select = arena_new(compiler->arena, struct select, 1);
	struct node *node;

	*select = narrow_select(compiler, whole, request, count);
	if (whole == builder->main)
		builder->main = select;
	if (select->aggregated) {
		struct exprs uses = exprs_copy(compiler, &select->outputs);

		if (select->having)
			exprs_add(compiler, &uses, select->having);
		node = build_groups(builder, select, &uses);
		for (size_t i = 0; node == builder->circuit->other_from && i < count; i++) {
			const struct expr *output = select->outputs.items[i];
			struct exprs series = { 0 };

			aggregate_find_series(compiler, output, &series);

			bool known = !expr_holds(output, EXPR_SUBQUERY) && !series.count &&
				     (expr_holds(output, EXPR_AGGREGATE) || !output->sources);

			exprs_add(compiler, &builder->circuit->other_outputs,
				  known ? expr_over(compiler, &node->row, output) : expr_null(compiler, output));
		}
		node = build_forecast(builder, node, select, &uses);
	} else {
		/* Packets that are only sorted come one by one, as merging them would hold them all twice. */
		bool listed = select == builder->main && builder->mode == STREAM_MODE_LAST &&
			      select->source_count == 1 && source_type_of(select->sources)->gives_partial_rows;

		node = build_from(builder, select,
				  &(struct from_request){ .exprs = select->outputs,
							  .one_by_one = listed || (request->one_by_one &&
										   traits_stream(&select->traits)) });
	}
	node = node_map(builder, node, select->having, &select->outputs);
	return select->distinct ? build_distinct(builder, node, &select->traits) : node;
}

static struct node *build_union(struct builder *builder, struct node *a, struct node *b)
{
	forget_column_names(builder->compiler, a);

	struct node *both = node_map(builder, a, NULL, &a->row);

	node_add_input(builder, both, b);
	return both;
}

static struct node *tag(struct builder *builder, struct node *node, bool taken)
{
	forget_column_names(builder->compiler, node);

	struct exprs row = exprs_copy(builder->compiler, &node->row);

	exprs_add(builder->compiler, &row,
		  expr_constant(builder->compiler, row.items[0]->span, value_integer(TYPE_BOOL, taken)));
	return node_map(builder, node, NULL, &row);
}

/* The rows of both, each marked with its side, are grouped; a group stays if the second side has no row in it. */
static struct node *build_except(struct builder *builder, struct node *a, struct node *b, const struct traits *traits)
{
	struct compiler *compiler = builder->compiler;
	struct node *both = build_union(builder, tag(builder, a, false), tag(builder, b, true));
	struct exprs keys = { .items = both->row.items, .count = both->row.count - 1 };
	struct span span = keys.items[0]->span;
	const struct expr *taken =
		aggregate_call(compiler, span, aggregate_named("COUNT"), NULL, both->row.items[keys.count]);

	both->cumulative |= both->append_only;
	both->subtracts = true;

	struct node *groups = node_group(builder, both, &keys, &(struct exprs){ .items = &taken, .count = 1 }, traits);

	return node_map(
		builder, groups,
		FUNCTION_CALL(compiler, span, "=", taken, expr_constant(compiler, span, value_integer(TYPE_INT, 0))),
		&keys);
}

static struct node *apply_filters(struct builder *builder, struct node *node, const struct exprs *filters)
{
	const struct expr *filter = NULL;

	forget_column_names(builder->compiler, node);
	for (size_t i = 0; i < filters->count; i++)
		filter = expr_both(builder->compiler, filter, filters->items[i]);
	return node_map(builder, node, filter, NULL);
}

static struct node *build_limit(struct builder *builder, struct node *node, const struct body *body)
{
	bool stream = traits_stream(&body->traits);

	node->cumulative |= node->append_only && !stream;
	node = node_add(builder, stream ? NODE_LIMIT : NODE_RANK, node);
	node->count = body->limit;
	node->orders = body->orders;
	node->schedule = body->traits.schedule;
	node->append_only &= stream;
	return node;
}

struct node *build_answer(struct builder *builder, const struct body *body, struct body_request request)
{
	struct body_request inner =
		body->limit >= 0 ? (struct body_request){ .one_by_one = traits_stream(&body->traits) } : request;

	for (size_t i = 0; i < body->select_count; i++)
		if (body->selects[i].except)
			inner.wanted = NULL;

	struct node *node = build_select(builder, body->selects, &inner, body->count);

	for (size_t i = 1; i < body->select_count; i++) {
		struct node *next = build_select(builder, &body->selects[i], &inner, body->count);

		node = body->selects[i].except ? build_except(builder, node, next, &body->traits)
					       : build_union(builder, node, next);
	}
	return body->limit < 0 ? node : apply_filters(builder, build_limit(builder, node, body), &request.filters);
}

static struct node *add_stream(struct builder *builder, struct node *node, const struct body *body,
			       enum stream_mode mode)
{
	struct span span = body->selects->span;

	node->cumulative |= node->append_only && mode == STREAM_MODE_WHOLE;
	node = node_add(builder, NODE_STREAM, node);
	node->mode = mode;
	node->of_groups = body->traits.aggregated;
	node->empty_after =
		body->traits.unbounded || body->traits.has_rows_window || body->traits.since ? 0 : body->traits.range;
	node->width = node->row.count = body->count;
	node->row = exprs_copy(builder->compiler, &node->row);
	exprs_add(builder->compiler, &node->row, expr_column(builder->compiler, span, column_named("ts")));
	node->schedule = body->traits.schedule;
	node->orders = body->orders;
	node->append_only = true;
	return node;
}

struct node *build_body(struct builder *builder, const struct body *body, struct body_request request)
{
	static const enum stream_mode modes[] = { [STREAM_DEFAULT] = STREAM_MODE_WHOLE,
						  [STREAM_INSERTS] = STREAM_MODE_INSERTS,
						  [STREAM_DELETES] = STREAM_MODE_DELETES,
						  [STREAM_WHOLE] = STREAM_MODE_WHOLE };
	bool streams = !body->traits.constant && (request.as_stream || body->stream);
	enum stream_mode mode =
		traits_stream(&body->traits) && body->stream <= STREAM_INSERTS ? STREAM_MODE_PASS : modes[body->stream];

	if (streams && (mode == STREAM_MODE_INSERTS || mode == STREAM_MODE_DELETES))
		request.wanted = NULL; /* whether a row is new depends on every column */
	request.one_by_one &= mode == STREAM_MODE_PASS;
	builder->circuit->needs_time |= streams && mode != STREAM_MODE_PASS;

	if (body->limit >= 0)
		body = body_order_ties(builder->compiler, body);

	struct node *node = build_answer(builder, body, request);

	return streams ? add_stream(builder, node, body, mode) : node;
}
