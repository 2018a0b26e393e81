/* GROUP BY, sending every group at each tick. If its rows are those of one tick, it then starts again.
 *
 * It also makes partial aggregates, which go on as rows that weigh what their own rows did. */
#include "cql/exec/operators/group_eviction.h"
#include "cql/exec/operators/group_values.h"
#include "cql/exec/operators/spill.h"

static void start(struct op *op, struct arena *arena)
{
	group_table_start(group_table_of(op), arena, 1, false);
}

static bool starts_again(const struct op *op)
{
	return op->node->grouping.partial || op->node->inputs[0]->snapshot;
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	if (rows->keyless && op->node->grouping.partial)
		return op_send(op, rows, NULL);
	return group_table_add(group_table_of(op), &op->zsets[GROUPS], side, rows);
}

static bool end_tick(struct op *op)
{
	for (size_t i = 0; starts_again(op) && i < op->zset_count; i++)
		zset_clear(&op->zsets[i]);
	if (starts_again(op)) {
		value_counts_clear(&group_table_of(op)->counts);
		spill_forget(op);
	}
	return true;
}

static bool tick(struct op *op)
{
	return spill_exists(op) ? spill_begin_merge(op) && spill_send_groups(op, end_tick)
				: group_table_send(group_table_of(op), end_tick);
}

static int64_t next_tick(const struct op *op)
{
	return op_tick_if(op, op->zsets[GROUPS].table.count || spill_exists(op) || group_table_of(op)->always);
}

static bool free_all(struct op *op)
{
	for (size_t i = 0; i < op->zset_count; i++)
		zset_free(&op->zsets[i]);
	return true;
}

static bool send_early(struct op *op)
{
	return group_table_send(group_table_of(op), free_all);
}

static bool evict(struct op *op)
{
	op_lose(op, starts_again(op) ? op_tick_in_hand(op) : INT64_MAX);
	return group_table_evict(group_table_of(op), &op->zsets[GROUPS]) &&
	       group_table_sweep(group_table_of(op), &op->zsets[GROUPS]);
}

/* Partial aggregates are as good in two parts as in one. */
static op_step *relief(const struct op *op, bool lossy)
{
	if (op->node->grouping.partial)
		return send_early;
	if (!lossy)
		return op->node->grouping.append_only ? spill_relief(op) : NULL;
	return group_table_can_evict(group_table_of(op), &op->zsets[GROUPS]) ? evict : NULL;
}

/* Partial aggregates are held twice while they are sent. */
static size_t tick_memory(const struct op *op)
{
	if (op->node->grouping.partial)
		return op_memory(op);
	return group_table_memory_above(group_table_of(op), &op->zsets[GROUPS], op->zsets[GROUPS].table.count);
}

const struct op_type aggregate_op = { .size = sizeof(struct group_table),
				      .describe = group_table_describe,
				      .start = start,
				      .push = push,
				      .tick = tick,
				      .next_tick = next_tick,
				      .relief = relief,
				      .tick_memory = tick_memory,
				      .before_spill = group_values_spill,
				      .rebuild = group_values_rebuild,
				      .other_row = group_table_other_row,
				      .takes_keyless = true,
				      .timeless = true };
