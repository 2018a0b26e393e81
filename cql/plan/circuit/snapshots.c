#include "cql/plan/circuit/snapshots.h"

#include <string.h>

/* The part of a circuit below one STREAM or OUTPUT. */
struct region {
	struct builder *builder;
	const struct node *top;
	bool at_end;       /* it is answered once */
	bool every_answer; /* it is printed whole at each tick */
};

static struct node *insert_below(struct builder *builder, struct node *node, size_t side, enum node_kind kind)
{
	struct node *inserted = node_add(builder, kind, node->inputs[side]);

	inserted->schedule = node->schedule;
	return node->inputs[side] = inserted;
}

static bool ticks_with(const struct node *node, const struct schedule *schedule)
{
	return node->schedule.count == schedule->count &&
	       !memcmp(node->schedule.slides, schedule->slides, schedule->count * sizeof *schedule->slides);
}

/* With FILL, or a row for an empty window, a group outlasts its rows. */
static bool keeps_empty_groups(const struct node *node)
{
	return node->grouping.fill || node->grouping.counts_empty;
}

/* Whether all its rows leave at each tick of the schedule. */
static bool tumbles(const struct node *node, const struct schedule *schedule)
{
	if (node->kind == NODE_WINDOW)
		return node->window.range == node->window.slide && ticks_with(node, schedule);
	if (node->kind == NODE_JOIN && join_streamed_side(node))
		return tumbles(join_streamed_side(node), schedule);

	bool all = node->kind == NODE_MAP || node->kind == NODE_INDEX_JOIN || node->kind == NODE_JOIN ||
		   ((node->kind == NODE_GROUP || node->kind == NODE_RANK) && !keeps_empty_groups(node));

	for (size_t i = 0; all && i < node->input_count; i++)
		all = tumbles(node->inputs[i], schedule);
	return all;
}

/* Whether it groups one sliding window, with aggregates that can be merged pane by pane. */
static bool slides(const struct node *group)
{
	const struct window *window = &group->inputs[0]->window;
	bool all = true;

	for (size_t i = 0; i < group->input_count; i++)
		all &= group->inputs[i]->kind == NODE_WINDOW &&
		       !memcmp(&group->inputs[i]->window, window, sizeof *window);
	for (size_t i = 0; i < group->grouping.folds.count; i++)
		all &= aggregate_is_mergeable(group->grouping.folds.items[i]);
	return all;
}

static bool can_snapshot(const struct region *region, const struct node *node)
{
	const struct schedule *schedule = &region->top->schedule;
	bool all = node->kind == NODE_MAP || node->kind == NODE_INDEX_JOIN || node->kind == NODE_RANK;

	if (node->constant || keeps_empty_groups(node))
		return false;
	if (!region->at_end && tumbles(node, schedule))
		return true;
	if (node->kind == NODE_JOIN)
		return join_streamed_side(node) ? can_snapshot(region, join_streamed_side(node)) : region->at_end;
	if (node->kind == NODE_GROUP)
		return region->at_end ||
		       (region->every_answer && ticks_with(node, schedule) &&
			(slides(node) || (region->builder->context->live && node->grouping.append_only)));
	if (node->kind == NODE_RANK && region->at_end && node->inputs[0]->append_only)
		return true;
	for (size_t i = 0; all && i < node->input_count; i++)
		all = can_snapshot(region, node->inputs[i]);
	return all;
}

/* A grouping or a join takes changes too, so it is given snapshots only where those cost no more. */
static bool gets_snapshots(const struct region *region, const struct node *node, size_t side)
{
	bool all = true;

	if (node->kind == NODE_WINDOW)
		return false;
	if (node->kind != NODE_GROUP)
		return can_snapshot(region, node->inputs[side]);
	for (size_t i = 0; i < node->input_count; i++)
		all &= region->at_end ? can_snapshot(region, node->inputs[i])
				      : tumbles(node->inputs[i], &region->top->schedule);
	return all;
}

static void find_ranked(struct node *sort)
{
	const struct node *map = sort->inputs[0], *groups = map->input_count == 1 ? map->inputs[0] : map;

	if (!sort->orders.count || map->kind != NODE_MAP ||
	    (groups->kind != NODE_AGGREGATE && groups->kind != NODE_SLIDING_AGGREGATE) || !groups->snapshot)
		return;

	const struct expr *first = map->exprs.items[sort->orders.items->expr->input.index];

	if (first->kind != EXPR_INPUT || first->type != TYPE_INT || first->input.index < groups->grouping.key_count)
		return;
	sort->ranked_measure = first->input.index - groups->grouping.key_count;

	const struct aggregate *aggregate = groups->grouping.measures[sort->ranked_measure].call->aggregate;

	if (aggregate == aggregate_of_fold(FOLD_COUNT) || aggregate == aggregate_of_fold(FOLD_SUM))
		sort->ranked = groups;
}

static bool only_chooses_columns(const struct node *node)
{
	bool only = node->kind == NODE_MAP && !node->filter;

	for (size_t i = 0; i < node->exprs.count; i++)
		only &= node->exprs.items[i]->kind == EXPR_INPUT || node->exprs.items[i]->kind == EXPR_CONSTANT;
	return only;
}

/* Tells a pass if its packets go straight to a sort that keeps only the first, and answers once. */
static void note_top_packets(struct builder *builder, const struct node *sort)
{
	struct compiler *compiler = builder->compiler;
	const struct node *below = sort->inputs[0];
	struct orders *orders = arena_new(compiler->arena, struct orders, 1);

	for (size_t i = 0; i < sort->orders.count; i++)
		arena_append(compiler->arena, orders->items, orders->count, sort->orders.items[i]);
	/* Anything that is computed on the way might fail for a packet that is left out. */
	for (; only_chooses_columns(below) && below->input_count == 1; below = below->inputs[0])
		for (size_t i = 0; i < orders->count; i++)
			if ((orders->items[i].expr = below->exprs.items[orders->items[i].expr->input.index])->kind !=
			    EXPR_INPUT)
				orders->count = i;
	if (below->kind != NODE_SCAN || builder->circuit->timed)
		return;
	builder->circuit->passes[below->source].top_order = orders;
	builder->circuit->passes[below->source].top_count = sort->count;
}

static void make_snapshot(const struct region *region, struct node *node)
{
	bool sliding =
		node->kind == NODE_GROUP && !region->at_end && !tumbles(node, &region->top->schedule) && slides(node);
	bool *snapshots = arena_new(region->builder->compiler->arena, bool, node->input_count);

	for (size_t side = 0; side < node->input_count; side++)
		snapshots[side] = gets_snapshots(region, node, side);
	for (size_t side = 0; side < node->input_count; side++) {
		if (snapshots[side])
			make_snapshot(region, node->inputs[side]);
		if (sliding) {
			node->window = node->inputs[side]->window;
			node->inputs[side]->kind = NODE_WINDOW_BOUNDS;
			node->inputs[side]->append_only = true;
		}
	}
	node->snapshot = true;
	node->on_demand = region->at_end;
	node->grouping.append_only |= sliding || snapshots[0];
	if (node->kind == NODE_JOIN)
		node->schedule = region->top->schedule;
	node->kind = node->kind == NODE_WINDOW  ? NODE_WINDOW_BOUNDS
		     : node->kind == NODE_RANK  ? NODE_SORT
		     : sliding                  ? NODE_SLIDING_AGGREGATE
		     : node->kind == NODE_GROUP ? NODE_AGGREGATE
						: node->kind;
	if (node->kind == NODE_SORT) {
		find_ranked(node);
		note_top_packets(region->builder, node);
	}
}

/* Whether some of a snapshot's rows would go on as they come, and not at the tick. A tumbling window holds none. */
static bool sends_before_tick(const struct node *node)
{
	bool early = node->kind == NODE_WINDOW;

	if (node->kind == NODE_JOIN && join_streamed_side(node))
		return sends_before_tick(join_streamed_side(node));
	for (size_t i = 0; (node->kind == NODE_MAP || node->kind == NODE_INDEX_JOIN) && i < node->input_count; i++)
		early |= sends_before_tick(node->inputs[i]);
	return early;
}

/* An aggregate holds its keys as bytes that sort, so it can take over a sort by just those, and no row is copied. A
 * live query keeps its sort, which can give way when memory is short. */
static void sort_in_aggregate(const struct builder *builder, struct node *top)
{
	const struct node *sort = top->inputs[0];

	if (builder->context->live || sort->count >= 0 || !only_chooses_columns(sort->inputs[0]))
		return;

	struct node *map = sort->inputs[0], *groups = map->input_count == 1 ? map->inputs[0] : map;

	if (groups->kind != NODE_AGGREGATE || !groups->snapshot || groups->grouping.partial ||
	    !groups->grouping.key_count || sort->orders.count < groups->grouping.key_count)
		return;
	for (size_t key = 0; key < groups->grouping.key_count; key++) {
		const struct order *order = &sort->orders.items[key];
		const struct expr *column = map->exprs.items[order->expr->input.index];

		if (order->descending || !order->nulls_first || column->kind != EXPR_INPUT ||
		    column->input.index != key)
			return;
	}
	groups->grouping.sorted = true;
	top->inputs[0] = map;
}

static void insert_sort(struct builder *builder, struct node *top)
{
	struct node *sort = insert_below(builder, top, 0, NODE_SORT);

	for (size_t i = 0; i < top->orders.count; i++)
		if (top->mode >= STREAM_MODE_WHOLE || top->orders.items[i].expr->input.index < top->width)
			arena_append(builder->compiler->arena, sort->orders.items, sort->orders.count,
				     top->orders.items[i]);
	sort->count = -1;
	sort->snapshot = true;
	sort->on_demand = top->on_demand;
}

/* A STREAM or OUTPUT takes the rows of each tick. This makes the nodes below it send those, sorted if `ordered`. */
static void prepare_answers(struct builder *builder, struct node *top, bool ordered, bool every_answer)
{
	struct region region = {
		.builder = builder, .top = top, .at_end = top->mode == STREAM_MODE_LAST, .every_answer = every_answer
	};
	bool growing = region.at_end && top->inputs[0]->append_only;

	/* The rows of a subquery's answer have the time of its tick. A sort would hold them until then. */
	bool too_early = top->kind == NODE_STREAM && !ordered && sends_before_tick(top->inputs[0]);

	top->on_demand = top->mode > STREAM_MODE_WHOLE;
	if ((top->mode == STREAM_MODE_WHOLE || region.at_end) && !too_early && can_snapshot(&region, top->inputs[0])) {
		make_snapshot(&region, top->inputs[0]);
	} else if (!growing) {
		struct node *held = insert_below(builder, top, 0, NODE_MATERIALIZE);

		held->mode = top->mode;
		held->width = top->width;
		held->of_groups = top->of_groups;
		held->snapshot = true;
		held->on_demand = top->on_demand;
	}
	if (ordered && top->inputs[0]->kind != NODE_SORT)
		insert_sort(builder, top);
	if (ordered)
		sort_in_aggregate(builder, top);
}

/* Where a node needs the changes of a tumbling aggregate, a window holds the aggregate's rows, as they are far fewer
 * than its input's. */
static void hold_after_grouping(struct builder *builder, struct node *node, size_t side)
{
	struct node *input = node->inputs[side], *below = input;

	while (below->kind == NODE_MAP && below->input_count == 1)
		below = below->inputs[0];
	if ((below->kind != NODE_GROUP && below->kind != NODE_RANK) || below->schedule.count != 1 ||
	    !tumbles(input, &below->schedule))
		return;

	struct node *window = insert_below(builder, node, side, NODE_WINDOW);
	int64_t slide = below->schedule.slides[0];

	window->schedule = below->schedule;
	window->window = (struct window){ .range = slide, .slide = slide, .pane = slide };
	make_snapshot(&(struct region){ .builder = builder, .top = window }, input);
}

static bool is_grouping(const struct node *node)
{
	return node->kind == NODE_GROUP || node->kind == NODE_AGGREGATE || node->kind == NODE_SLIDING_AGGREGATE;
}

/* A grouping merges a scan's rows itself, so they need not be merged on their way to it. In a query over files that is
 * answered once, that also holds past a subquery which computes nothing. */
static void skip_partial_aggregate(const struct builder *builder, struct node **link)
{
	bool passes_rows =
		only_chooses_columns(*link) || ((*link)->kind == NODE_STREAM && (*link)->mode == STREAM_MODE_PASS);
	bool once = !builder->context->live && !builder->circuit->timed;

	for (size_t side = 0; passes_rows && once && side < (*link)->input_count; side++)
		skip_partial_aggregate(builder, &(*link)->inputs[side]);
	if ((*link)->kind == NODE_WINDOW_BOUNDS)
		link = &(*link)->inputs[0];
	if (!(*link)->grouping.partial || (*link)->inputs[0]->kind != NODE_SCAN)
		return;
	(*link)->inputs[0]->cumulative = (*link)->cumulative;
	*link = (*link)->inputs[0];
}

/* Tells a window the group keys of a DISTINCT aggregate above it. Short of memory, it keeps the groups that have most
 * values. */
static void note_distinct_keys(struct node *grouping, const struct group_input *group_input)
{
	struct node *window = grouping->inputs[group_input->input];

	for (size_t i = 0; window->kind == NODE_WINDOW && i < grouping->grouping.folds.count; i++)
		if (group_input->fold_inputs[i].values.count && grouping->grouping.folds.items[i]->distinct)
			window->exprs = group_input->keys;
}

/* The same for the grouping of a DISTINCT or an EXCEPT, whose rows the one above it counts. */
static void note_outer_keys(struct compiler *compiler, struct node *grouping, const struct group_input *group_input)
{
	struct node *below = grouping->inputs[group_input->input];
	struct exprs keys = group_input->keys;

	for (; below->kind == NODE_MAP && below->input_count == 1; below = below->inputs[0]) {
		struct exprs mapped = { 0 };

		for (size_t i = 0; i < keys.count; i++)
			if (keys.items[i]->kind == EXPR_INPUT)
				exprs_add(compiler, &mapped, below->exprs.items[keys.items[i]->input.index]);
		keys = mapped;
	}
	if (!is_grouping(below) || below->grouping.partial ||
	    (below->grouping.measure_count && !below->inputs[0]->subtracts))
		return;
	for (size_t i = 0; i < keys.count; i++)
		if (keys.items[i]->kind == EXPR_INPUT && keys.items[i]->input.index < below->grouping.key_count)
			exprs_intern(compiler, &below->exprs, keys.items[i]);
}

/* Whether the order in which rows come to a node can show in the answer. */
static bool keeps_order(const struct node *node, bool ordered)
{
	switch (node->kind) {
	case NODE_MAP:
	case NODE_JOIN:
	case NODE_INDEX_JOIN:
	case NODE_STREAM:
	case NODE_SYNOPSIS_ROWS:
	case NODE_WINDOW_BOUNDS:
		return ordered;
	default:
		return node->kind == NODE_OUTPUT || node->kind == NODE_ROWS || node->kind == NODE_LIMIT ||
		       node->kind == NODE_COUNT || node->kind == NODE_SAMPLE || node->kind == NODE_SYNOPSIS;
	}
}

static void rewrite(struct builder *builder, struct node *node, bool ordered, bool every_answer)
{
	ordered = keeps_order(node, ordered);
	if ((node->kind == NODE_STREAM || node->kind == NODE_OUTPUT) && node->mode != STREAM_MODE_PASS)
		prepare_answers(builder, node, ordered, every_answer);
	for (size_t side = 0; side < node->input_count; side++) {
		if (!node->inputs[side]->snapshot)
			hold_after_grouping(builder, node, side);
		if (is_grouping(node))
			skip_partial_aggregate(builder, &node->inputs[side]);
		rewrite(builder, node->inputs[side], ordered, false);
		if (node->inputs[side]->kind == NODE_INPUT && !node->inputs[side]->append_only)
			insert_below(builder, node, side, NODE_CHANGE_LOG);
	}
	for (size_t i = 0; i < node->grouping.group_input_count; i++) {
		note_distinct_keys(node, &node->grouping.group_inputs[i]);
		note_outer_keys(builder->compiler, node, &node->grouping.group_inputs[i]);
	}
}

void snapshots_choose(struct builder *builder, struct node *root, bool every_answer)
{
	rewrite(builder, root, true, every_answer);
}
