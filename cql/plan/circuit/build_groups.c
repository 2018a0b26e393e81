/* Builds the node for GROUP BY and its aggregates. */
#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/expr/host_port.h"

static void find_calls(struct compiler *compiler, const struct expr *expr, struct exprs *calls)
{
	bool folds = expr->kind == EXPR_AGGREGATE && expr->aggregate->fold != FOLD_SERIES;

	if (folds && exprs_intern(compiler, calls, expr) == COLUMN_LIMIT && !aggregate_is_variance(expr))
		compiler_refuse(compiler, expr->span, "a query takes at most %d different aggregates", COLUMN_LIMIT);
	for (size_t i = 0; !folds && expr_holds(expr, EXPR_AGGREGATE) && i < expr->count; i++)
		find_calls(compiler, expr->args[i], calls);
}

/* The values that a call aggregates: its argument, and the further columns of COUNT(DISTINCT a, b). */
static struct exprs values_of(struct compiler *compiler, const struct expr *call)
{
	struct exprs values = { 0 };

	for (size_t i = 0; i < (call->distinct ? call->count : 1); i++)
		if (i != 1)
			exprs_add(compiler, &values, call->args[i]);
	return values;
}

/* Whether the fold kept for `a` serves `b`. A sum counts its values too. */
static bool same_fold(const struct expr *a, const struct expr *b)
{
	if (a->distinct || b->distinct)
		return expr_equal(a, b);
	return (a->aggregate->fold == b->aggregate->fold ||
		(b->aggregate->fold == FOLD_COUNT && a->aggregate->fold == FOLD_SUM)) &&
	       expr_equal(a->args[0], b->args[0]) && expr_equal(a->args[1], b->args[1]);
}

static struct node *new_group(struct builder *builder, const struct exprs *keys, const struct exprs *calls,
			      const struct traits *traits)
{
	struct compiler *compiler = builder->compiler;
	struct node *node = node_add(builder, NODE_GROUP, NULL);
	struct grouping *grouping = &node->grouping;

	node->row = exprs_copy(compiler, keys);
	node->schedule = traits->schedule;
	grouping->key_count = keys->count;
	grouping->traits = *traits;
	for (size_t i = 0; i < calls->count; i++) {
		const struct expr *call = calls->items[i];
		size_t fold = 0;

		if (call->aggregate->argument == ARGUMENT_NONE && traits->has_rows_window)
			compiler_refuse(compiler, call->span, "%s needs a window of time, not of ROWS",
					call->aggregate->name);
		while (fold < grouping->folds.count && !same_fold(grouping->folds.items[fold], call))
			fold++;
		if (fold == grouping->folds.count)
			exprs_add(compiler, &grouping->folds, call);
		arena_append(compiler->arena, grouping->measures, grouping->measure_count,
			     { .call = call, .fold = fold });
		exprs_add(compiler, &node->row, call);
	}
	return node;
}

static bool holds(const struct exprs *row, const struct expr *expr)
{
	return exprs_find(row, expr) < row->count;
}

/* The partial totals that a row holds for a call, if any. */
static struct exprs totals_in(struct compiler *compiler, const struct exprs *row, const struct expr *call)
{
	struct exprs totals = { 0 };

	if (aggregate_is_variance(call))
		exprs_add(compiler, &totals, call);
	else if (aggregate_has_spread_parts(call))
		totals = merged_spread(compiler, call);
	else if (call->sources && aggregate_is_simple(call))
		exprs_add(compiler, &totals, merged_value(compiler, call));
	for (size_t i = 0; !aggregate_is_variance(call) && i < totals.count; i++)
		if (!holds(row, totals.items[i]))
			return (struct exprs){ 0 };
	return totals;
}

/* With `keyless`, the rows have lost their columns, so they can feed only partial totals and COUNT(*). */
static struct fold_input make_feed(struct compiler *compiler, const struct select *select, const struct exprs *row,
				   const struct expr *call, bool keyless)
{
	struct fold_input fold_input = { 0 };
	bool variance = aggregate_is_variance(call);
	struct exprs totals = select ? totals_in(compiler, row, call) : (struct exprs){ 0 };

	if (totals.count) {
		const struct source *source = &select->sources[variance ? 0 : __builtin_ctzll(call->sources)];

		for (size_t i = 0; i < totals.count; i++)
			exprs_add(compiler, &fold_input.values, expr_over(compiler, row, totals.items[i]));
		if (!variance && holds(row, merged_count(compiler, call)))
			fold_input.count = expr_over(compiler, row, merged_count(compiler, call));
		fold_input.rows = expr_over(compiler, row, merged_rows(compiler, source));
	} else if (!keyless || (!call->sources && !select->sources->stored && aggregate_is_simple(call) &&
				!expr_holds(call, EXPR_SUBQUERY))) {
		fold_input.values = values_of(compiler, call);
		for (size_t i = 0; i < fold_input.values.count; i++)
			fold_input.values.items[i] = expr_over(compiler, row, fold_input.values.items[i]);
		fold_input.filter = expr_is_true(call->args[1]) ? NULL : expr_over(compiler, row, call->args[1]);
	}
	return fold_input;
}

struct group_input_spec {
	const struct select *select;      /* or NULL if nothing can have been merged */
	const struct exprs *keys, *folds; /* the folds that it feeds */
	const struct expr *filter;
	bool weighs, other;
	bool destination; /* the end that host and port are in the folds */
};

/* A stored `other` row has its measures, though not its keys. */
static bool is_stored_sum(const struct select *select, const struct expr *call)
{
	const struct schema *stored = select->sources->stored;

	return stored && aggregate_is_simple(call) && call->args[0]->kind == EXPR_COLUMN &&
	       expr_is_true(call->args[1]) && stored->columns[call->args[0]->column->place].measure;
}

/* Adds a group input that reads the node's last input. */
static void add_group_input(struct compiler *compiler, struct node *node, struct group_input_spec order)
{
	struct grouping *grouping = &node->grouping;
	const struct exprs *row = &node->inputs[node->input_count - 1]->row;
	struct group_input group_input = { .input = node->input_count - 1,
					   .filter = expr_over(compiler, row, order.filter),
					   .counts_rows = order.weighs,
					   .other = order.other,
					   .fold_inputs = arena_new(compiler->arena, struct fold_input,
								    grouping->folds.count) };

	for (size_t i = 0; !order.other && i < order.keys->count; i++)
		exprs_add(compiler, &group_input.keys, expr_over(compiler, row, order.keys->items[i]));
	for (size_t i = 0; i < grouping->folds.count; i++)
		if (holds(order.folds, grouping->folds.items[i]))
			group_input.fold_inputs[i] =
				make_feed(compiler, order.select, row,
					  expr_at_end(compiler, grouping->folds.items[i], order.destination),
					  order.other && !is_stored_sum(order.select, grouping->folds.items[i]));
	arena_append(compiler->arena, grouping->group_inputs, grouping->group_input_count, group_input);
}

static void add_input(struct builder *builder, struct node *node, struct node *input)
{
	input->cumulative |= input->append_only;
	node_add_input(builder, node, input);
}

struct node *node_group(struct builder *builder, struct node *input, const struct exprs *keys,
			const struct exprs *calls, const struct traits *traits)
{
	struct node *node = new_group(builder, keys, calls, traits);

	node_add_input(builder, node, input);
	add_group_input(builder->compiler, node,
			(struct group_input_spec){
				.select = NULL, .keys = keys, .folds = &node->grouping.folds, .weighs = true });
	node->grouping.append_only = node->append_only;
	node->append_only = false;
	return node;
}

struct node *node_partial_aggregate(struct builder *builder, const struct select *select, struct node *input,
				    const struct exprs *keys, const struct exprs *calls, int64_t pane)
{
	struct node *node = new_group(
		builder, keys, calls,
		&(struct traits){ .schedule = { .slides = { pane }, .count = pane != 0 }, .append_only = true });

	node_add_input(builder, node, input);
	add_group_input(builder->compiler, node,
			(struct group_input_spec){
				.select = select, .keys = keys, .folds = &node->grouping.folds, .weighs = true });
	node->kind = NODE_AGGREGATE;
	node->on_demand = !pane;
	node->grouping.partial = node->grouping.append_only = true;
	return node;
}

struct ends {
	struct exprs keys[2];
	const struct expr *differ; /* or NULL if there is one end */
};

static struct ends find_ends(struct compiler *compiler, const struct exprs *groups)
{
	struct ends ends = { .differ = host_port_ends_differ(compiler, groups) };

	for (size_t i = 0; i < groups->count; i++)
		for (int end = 0; end < 2; end++)
			exprs_add(compiler, &ends.keys[end], expr_at_end(compiler, groups->items[i], end));
	return ends;
}

/* Reads FROM once more, for some of the folds and for the ends from `first` to `last`. */
static void add_pass(struct builder *builder, const struct select *select, struct node *node, const struct ends *ends,
		     const struct exprs *folds, bool weighs, int first, int last)
{
	struct compiler *compiler = builder->compiler;
	struct from_request request = { .grouping = true,
					.one_end = ends->differ && first == last,
					.destination = first };

	for (int end = first; end <= last; end++) {
		for (size_t i = 0; i < ends->keys[end].count; i++)
			exprs_add(compiler, &request.exprs, ends->keys[end].items[i]);
		for (size_t i = 0; i < folds->count; i++)
			exprs_intern(compiler, &request.aggregates, expr_at_end(compiler, folds->items[i], end));
	}
	if (last)
		exprs_add(compiler, first ? &request.filters : &request.exprs, ends->differ);

	struct node *input = build_from(builder, select, &request);

	for (size_t i = 0; i < request.exprs.count; i++)
		input = node_join_subqueries(builder, input, request.exprs.items[i]);
	for (size_t i = 0; i < request.aggregates.count; i++)
		input = node_join_subqueries(builder, input, request.aggregates.items[i]);
	add_input(builder, node, input);
	for (int end = first; end <= last; end++)
		add_group_input(compiler, node,
				(struct group_input_spec){ .select = select,
							   .keys = &ends->keys[end],
							   .folds = folds,
							   .filter = end > first ? ends->differ : NULL,
							   .weighs = weighs,
							   .destination = end });
	if (!request.other || !weighs || select != builder->main)
		return;
	add_input(builder, node, request.other);
	add_group_input(
		compiler, node,
		(struct group_input_spec){
			.select = select, .folds = folds, .weighs = true, .other = true, .destination = first });
	builder->circuit->other_from = node;
}

/* Whether the source is read in several passes: one for each end of GROUP BY host, and one for each aggregate that
 * needs its values. In a single pass their keys would multiply the kernel's groups. */
static bool splits_into_passes(const struct builder *builder, const struct select *select)
{
	return select->source_count == 1 && source_type_of(select->sources)->gives_partial_rows &&
	       select->sources->window_kind != WINDOW_ROWS && !builder->counts_every &&
	       !(select->where && expr_holds(select->where, EXPR_SUBQUERY));
}

/* Divides the folds among passes, and returns their number. Folds that need the same value share a pass. The simple
 * folds share the first pass with one such list. */
static size_t divide_folds(struct compiler *compiler, const struct exprs *folds, struct exprs lists[SCAN_LIMIT / 2])
{
	size_t count = 1;

	for (size_t i = 0; i < folds->count; i++) {
		const struct expr *call = folds->items[i];
		size_t list = aggregate_is_simple(call) || aggregate_is_variance(call) ? 0 : 1;

		while (list && list < count && list < SCAN_LIMIT / 4 - 1 &&
		       !expr_equal(lists[list].items[0]->args[0], call->args[0]))
			list++;
		count += list == count;
		exprs_add(compiler, &lists[list], call);
	}
	for (size_t i = 0; count > 1 && i < lists[count - 1].count; i++)
		exprs_add(compiler, &lists[0], lists[count - 1].items[i]);
	return count > 1 ? count - 1 : 1;
}

static bool follows_from(const struct exprs *keys, const struct expr *expr)
{
	if (expr->kind == EXPR_COLUMN || expr->kind == EXPR_END)
		return exprs_find(keys, expr) < keys->count;
	for (size_t i = 0; i < expr->count; i++)
		if (!follows_from(keys, expr->args[i]))
			return false;
	return true;
}

struct exprs needed_keys(struct compiler *compiler, const struct exprs *groups)
{
	struct exprs keys = { 0 };

	for (size_t i = 0; i < groups->count; i++) {
		const struct expr *group = groups->items[i];

		if (!expr_holds(group, EXPR_LOOKUP) || !expr_holds(group, EXPR_COLUMN) || !follows_from(groups, group))
			exprs_add(compiler, &keys, group);
	}
	return keys;
}

/* Whether a table's columns are looked up after the grouping, and so only for the groups that are printed. That needs
 * an answer that is made anew at each tick, as the table may be replaced between ticks. */
static bool looks_up_late(const struct builder *builder, const struct select *select, const struct exprs *calls)
{
	bool late = select == builder->main && splits_into_passes(builder, select) && !select->fill &&
		    !select->counts_empty;

	for (size_t i = 0; i < calls->count; i++)
		late &= aggregate_is_simple(calls->items[i]) || aggregate_is_variance(calls->items[i]);
	return late;
}

struct node *build_groups(struct builder *builder, const struct select *select, const struct exprs *uses)
{
	struct compiler *compiler = builder->compiler;
	struct exprs calls = { 0 }, lists[SCAN_LIMIT / 2] = { 0 };

	for (size_t i = 0; i < uses->count; i++)
		find_calls(compiler, uses->items[i], &calls);

	struct exprs keys =
		looks_up_late(builder, select, &calls) ? needed_keys(compiler, &select->groups) : select->groups;
	struct ends ends = find_ends(compiler, &keys);
	struct node *node = new_group(builder, &keys, &calls, &select->traits);
	const struct exprs *folds = &node->grouping.folds;

	node->grouping.fill = select->fill;
	node->grouping.counts_empty = select->counts_empty;
	node->grouping.tracks_max = builder->context->live || builder->context->estimates;
	for (size_t i = 0; i < select->source_count; i++)
		node->grouping.tracks_max &=
			select->sources[i].traits.constant || source_is_unaggregated(&select->sources[i]);
	if (!splits_into_passes(builder, select)) {
		add_pass(builder, select, node, &ends, folds, true, 0, ends.differ != NULL);
	} else {
		for (size_t list = 0, count = divide_folds(compiler, folds, lists); list < count; list++)
			for (int end = 0; end <= (ends.differ != NULL); end++)
				add_pass(builder, select, node, &ends, &lists[list], !list, end, end);
	}
	if (builder->context->live && select == builder->main)
		builder->circuit->other_from = node;
	node->grouping.append_only = node->append_only;
	node->append_only = false;
	return node;
}

struct node *build_forecast(struct builder *builder, struct node *groups, const struct select *select,
			    const struct exprs *uses)
{
	enum { SERIES_LIMIT = 16 };
	struct compiler *compiler = builder->compiler;
	const struct traits *traits = &select->traits;
	struct exprs calls = { 0 };

	for (size_t i = 0; i < uses->count; i++)
		aggregate_find_series(compiler, uses->items[i], &calls);
	if (!calls.count)
		return groups;
	if (traits->schedule.count != 1 || traits->range != traits->schedule.slides[0] || traits->unbounded ||
	    traits->has_rows_window || traits->since)
		compiler_refuse(compiler, calls.items[0]->span, "%s needs a tumbling window, as in [TUMBLE 1m]",
				calls.items[0]->aggregate->name);

	struct node *node = node_add(builder, NODE_FORECAST, groups);

	node->schedule = traits->schedule;
	for (size_t i = 0; i < calls.count; i++) {
		const struct expr *call = calls.items[i], *series = call->args[0];

		if (holds(&node->row, call))
			continue;
		if (node->exprs.count == SERIES_LIMIT)
			compiler_refuse(compiler, call->span, "a SELECT forecasts at most %d different series",
					SERIES_LIMIT);
		exprs_add(compiler, &node->exprs, expr_over(compiler, &groups->row, series));
		exprs_add(compiler, &node->row,
			  aggregate_call(compiler, call->span, aggregate_named("EXPECTED"), series, NULL));
		exprs_add(compiler, &node->row,
			  aggregate_call(compiler, call->span, aggregate_named("ANOMALY"), series, NULL));
	}
	return node;
}
