#include "cql/exec/memory/admission.h"

#include <sys/param.h>

#include "cql/types/byte_size.h"

/* An eighth of the memory is not given out. It is for the `other` rows, and for whatever these estimates miss. */
enum { SLACK = 8 };
enum { NUMBER_SIZE = 9, USUAL_TEXT_SIZE = 128 }; /* in a tuple */

#define COSTLIEST ((size_t)1 << 28) /* so that no product with a count of rows overflows */

static size_t size_of(const struct expr *const *exprs, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++) {
		enum type type = exprs[i]->type;

		size += type == TYPE_TEXT || type == TYPE_IP || type == TYPE_PREFIX
				? MIN(expr_tuple_size(exprs[i]), (size_t)USUAL_TEXT_SIZE)
				: NUMBER_SIZE;
	}
	return size;
}

static size_t row_size(const struct node *node)
{
	return size_of(node->row.items, node->row.count);
}

static size_t entry_cost(const struct hash_table *hash_table, size_t key_size)
{
	return hash_table_entry_size(hash_table, key_size) * 5 / 4 + (hash_table->listed ? 0 : HASH_TABLE_INDEX_COST);
}

static size_t change_cost(const struct op *op)
{
	return entry_cost(&op->zsets[GROUP_CHANGES].hash_table, row_size(op->node));
}

static size_t group_cost(const struct op *op, const struct lane *lane)
{
	size_t key_size = size_of(lane->keys.items, lane->keys.count);

	return lane->keys.count ? entry_cost(&op->zsets[GROUP_GROUPS].hash_table, key_size) + change_cost(op) : 0;
}

static size_t lane_cost(const struct op *op, const struct lane *lane)
{
	size_t key_size = size_of(lane->keys.items, lane->keys.count), cost = group_cost(op, lane);

	for (size_t i = 0; i < op->node->grouping.folds.count; i++) {
		const struct exprs *values = &lane->feeds[i].values;

		if (values->count && group_keeps_values(op, i))
			cost += entry_cost(&op->zsets[GROUP_VALUES].hash_table,
					   key_size + size_of(values->items, values->count));
	}
	return cost;
}

static size_t sorting_cost(const struct op *op)
{
	return sorter_row_cost(row_size(op->node->inputs[0]), sizeof(link_t));
}

/* Of a row that comes to the operator, there and above. Groups that evict look after their own. */
static size_t cost_in(const struct op *op, size_t side)
{
	const struct node *node = op->node;
	size_t size = row_size(node->inputs[side]), held = entry_cost(&op->zsets->hash_table, size), cost = 0;
	size_t above = op->type == &group_op && (group_evicts(op) || !node->grouping.key_count) ? 0 : room_of_row(op);

	if (op->type == &join_op || op->type == &probe_op)
		above *= MIN((size_t)MAX(op->marks[MARK_FANOUT], 1), COSTLIEST);
	switch (node->kind) {
	case NODE_GROUP:
		for (size_t i = 0; !group_evicts(op) && i < node->grouping.lane_count; i++)
			if (node->grouping.lanes[i].input == side)
				cost += lane_cost(op, &node->grouping.lanes[i]) + above;
		return cost;
	case NODE_JOIN:
		return above + (node->inputs[!side]->fixed ? 0 : held + entry_cost(&op->derived, size));
	case NODE_RANK:
		return node->count < 1 << 10 ? held : 2 * held + above;
	case NODE_STREAM:
		return above + (node->mode == STREAM_MODE_PASS ? 0 : held + sorting_cost(op));
	case NODE_FORECAST:
		return above + 3 * held;
	case NODE_WINDOW:
		return above + held;
	default:
		return above;
	}
}

size_t room_of_row(const struct op *op)
{
	size_t cost = op->parent ? cost_in(op->parent, op->side) : 0;

	return MIN(cost, COSTLIEST);
}

/* Columns are sets of bits, and these are all of them, however many. */
#define EVERY_COLUMN UINT64_MAX

static uint64_t columns_of(const struct expr *expr)
{
	uint64_t columns = 0;

	if (expr->kind == EXPR_INPUT)
		return expr->input.index < 63 ? (uint64_t)1 << expr->input.index : EVERY_COLUMN;
	for (size_t i = 0; i < expr->count; i++)
		columns |= columns_of(expr->args[i]);
	return columns;
}

/* What those of the expressions read. */
static uint64_t columns_behind(const struct exprs *exprs, uint64_t which)
{
	uint64_t columns = 0;

	for (size_t i = 0; i < exprs->count; i++)
		if (which >> MIN(i, 63) & 1)
			columns |= columns_of(exprs->items[i]);
	return columns;
}

/* Its keys are columns of the rows that this operator sends. */
static struct room_group group_above(const struct op *op)
{
	const struct op *above = op->parent;
	struct room_group group = { 0 };

	if (above && (above->type == &window_op || above->node->kind == NODE_MAP)) {
		group = group_above(above);
		if (above->node->kind == NODE_MAP)
			group.keys = columns_behind(&above->node->exprs, group.keys);
	} else if (above && above->type == &group_op && !group_evicts(above)) {
		for (size_t i = 0; i < above->node->grouping.lane_count; i++) {
			const struct lane *lane = &above->node->grouping.lanes[i];

			if (lane->input != op->side || !lane->keys.count)
				continue;
			group.cost += group_cost(above, lane) + room_of_row(above);
			group.keys |= columns_behind(&lane->keys, EVERY_COLUMN);
		}
	}
	return group;
}

struct room_group room_of_group(const struct op *leaf)
{
	const struct logical *logical = leaf->scheduler->plan->leaves[leaf->node->source].logical;
	struct room_group group = group_above(leaf);

	group.keys = columns_behind(&logical->outputs, group.keys);
	if (group.keys >> MIN(logical->keys.count, 63) || group.cost >= room_of_row(leaf))
		return (struct room_group){ 0 };
	return group;
}

static size_t growth_of(const struct hash_table *hash_table)
{
	return hash_table->entries.size / 4 + hash_table->index.size;
}

/* What an operator may yet take with no new rows: its own may change or enter, and its Z-sets are due to grow. */
static size_t headroom_of(const struct op *op)
{
	size_t growth = growth_of(&op->derived), rows = zset_count(op->zsets);

	if (op->node->fixed)
		return 0;
	for (size_t zset = 0; zset < OP_ZSETS; zset++)
		growth += growth_of(&op->zsets[zset].hash_table);
	switch (op->node->kind) {
	case NODE_GROUP:
		return group_evicts(op) ? group_headroom(op) : growth + rows * (change_cost(op) + room_of_row(op));
	case NODE_JOIN:
		return growth + (op->node->join == JOIN_MATCHES ? 0 : rows * room_of_row(op));
	case NODE_STREAM:
		return growth + rows * (sorting_cost(op) + room_of_row(op));
	case NODE_WINDOW:
		return window_waiting(op) * room_of_row(op);
	default:
		return growth;
	}
}

size_t room_promised(const struct scheduler *scheduler)
{
	size_t size = scheduler->budget->used;

	for_each_op(scheduler, op)
		size += headroom_of(op);
	return size;
}

static size_t most_panes(const struct scheduler *scheduler)
{
	int64_t most = 1;

	for_each_op(scheduler, op)
		if (op->type == &window_op)
			most = MAX(most, op->node->window.range / op->node->window.pane);
	return (size_t)most;
}

size_t room_needed(const struct scheduler *scheduler, size_t more)
{
	return (room_promised(scheduler) + more) / (SLACK - 1 - (most_panes(scheduler) > 1)) * SLACK + SLACK;
}

static size_t left_of(size_t memory, size_t taken)
{
	size_t usable = memory - memory / SLACK;

	return size_less(usable, taken);
}

/* Another eighth is shared equally by a window's panes, so that a flood cannot starve the later ones. Under an
 * allowance that has been lowered, they have that share of what the older panes give back as they leave. */
size_t room_now(struct scheduler *scheduler)
{
	size_t eighth = scheduler->allowance / SLACK, panes = most_panes(scheduler), own = eighth / panes;
	size_t taken = room_promised(scheduler), left = left_of(scheduler->allowance, taken);

	if (left >= own)
		scheduler->ample = scheduler->allowance;
	else if (panes > 1)
		return MIN(own, MAX(left, left_of(MIN(scheduler->ample, scheduler->budget->limit), taken)));
	return left > eighth ? left - eighth + own : MIN(left, own);
}

bool room_make(struct scheduler *scheduler, size_t wanted, size_t *room)
{
	*room = room_now(scheduler);
	for_each_op(scheduler, op) {
		if (wanted <= *room || op->type != &group_op || group_headroom(op) <= scheduler->allowance / 4)
			continue;
		if (!group_evict(op))
			return false;
		*room = room_now(scheduler);
	}
	return true;
}
