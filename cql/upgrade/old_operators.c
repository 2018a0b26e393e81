/* Fills today's operators from the nodes of a version 1 circuit.
 *
 * Most tables are copied, with their rows converted. But the rows of an answer have new columns, and snapshots have no
 * counterpart. So an operator that holds an answer has those below it send theirs again. The rows of windows that
 * have not ended, and those that wait at the sources, come last, as if they were new. */
#include "cql/upgrade/conversion.h"

/* A join's words and marks were as operators/hash_join.c has them, and a rank's as rank.c has. */
enum { JOIN_KEY_SIZE = 3, JOIN_MATCHES_WORD };
enum { RANK_ROWS, RANK_SHOWN, RANK_ORDER_SIZE = 4 };
enum { CHANGED }; /* a mark of a rank or a synopsis */
enum { SYNOPSIS_WHOLE, SYNOPSIS_SHOWN };
enum { OLD_FORECAST_SHOWN = 2, FORECAST_SHOWN = 1 };
enum { INPUT_PRESENT = 1 };
enum { STREAM_ORDER_SIZE = 1 };
enum { SERIAL_SIZE = 8 }; /* before each row of a list */

static void convert(struct conversion *conversion, struct op *op, bool sends);

/* The side of a join whose rows can be sent through it again. */
static size_t driving_side(const struct node *join)
{
	return join_streamed_side(join) == join->inputs[1];
}

bool can_send_again(const struct node *node)
{
	bool can = !node->append_only;

	if (node->kind == NODE_JOIN && join_streamed_side(node))
		return can && can_send_again(join_streamed_side(node));
	if (node->kind == NODE_MAP || node->kind == NODE_INDEX_JOIN || node->kind == NODE_SYNOPSIS_ROWS)
		for (size_t i = 0; i < node->input_count; i++)
			can &= can_send_again(node->inputs[i]);
	return can;
}

/* One of a node's tables, which has one word unless it is the first. */
static struct hash_table *read_table(struct conversion *conversion, const struct old_node *node, size_t which)
{
	assert(node);
	return conversion_read(conversion, 0, OLD_PIECE_TABLE(which) + (int64_t)node->part,
			       !which || node->kind == OLD_JOIN ? node->word_count : 1);
}

static struct hash_table *read_pane(struct conversion *conversion, const struct old_node *node, int64_t start)
{
	return conversion_read(conversion, 0, start + (int64_t)node->part, node->word_count);
}

static struct zset *enter_pane(struct conversion *conversion, struct op *op, int64_t start)
{
	struct zset *pane = pane_enter(&op->panes, start, op_error(op));

	conversion_check(conversion, pane);
	return pane;
}

/* Its keys are the operator's rows after `skipped` bytes. They go to the Z-set, if there is one, with their words. */
static void copy_rows(struct conversion *conversion, struct op *op, const struct hash_table *rows, size_t skipped,
		      struct zset *zset, bool sends)
{
	hash_table_for_each(rows, row) {
		if (!row->words[0])
			continue;
		conversion_read_row(conversion, op, hash_table_key(rows, row) + skipped);
		if (zset) {
			struct entry *copy = conversion_hold_row(conversion, zset, (struct hash_table_key){ 0 },
								 op->node->row.count, row->words[0]);

			memcpy(copy->words + 1, row->words + 1, 8 * (rows->word_count - 1));
		}
		if (sends)
			conversion_send(conversion, op, row->words[0]);
	}
}

static void copy_entries(struct conversion *conversion, const struct hash_table *entries, struct zset *zset)
{
	hash_table_for_each(entries, entry) {
		struct entry *copy = zset_add(zset, hash_table_key(entries, entry), entry->key_size, entry->words[0],
					      conversion->compiler.error);

		conversion_check(conversion, copy);
		memcpy(copy->words, entry->words, 8 * entries->word_count);
	}
}

static void rebuild(struct conversion *conversion, struct op *op)
{
	conversion_check(conversion, !op->type->rebuild || op->type->rebuild(op));
}

/* Gives the operator above a window's bounds the rows of its panes that start from `from` and before `to`. */
static void send_panes(struct conversion *conversion, struct op *bounds, int64_t from, int64_t to)
{
	const struct counterpart *own = counterpart_of(conversion, bounds);
	int64_t clock = conversion->scheduler->clock;

	for_each_old_pane(conversion->old, own->node->part, start)
	{
		if (start < from || start >= to)
			continue;

		const struct hash_table *rows = read_pane(conversion, own->node, start);

		conversion->scheduler->clock = start;
		hash_table_for_each(rows, row) {
			conversion_read_row(conversion, bounds, hash_table_key(rows, row));
			if (own->source && own->source->direct)
				old_source_merge_row(conversion, own->source, row->words[0]);
			else
				conversion_send(conversion, bounds, row->words[0]);
		}
	}
	conversion->scheduler->clock = clock;
}

/* Has an operator send the snapshot of its last tick. */
static void send_last_snapshot(struct conversion *conversion, struct op *op)
{
	const struct counterpart *own = counterpart_of(conversion, op);

	if (own->answers) {
		for_each_old_pane(conversion->old, own->answers->part, start)
			copy_rows(conversion, op, read_pane(conversion, own->answers, start), 0, NULL, true);
	} else if (op->node->kind == NODE_WINDOW_BOUNDS) {
		send_panes(conversion, op, 0, own->node->marks[MARK_ENTERED]);
	} else if (op->node->kind == NODE_SORT) {
		copy_rows(conversion, op, read_table(conversion, own->node, RANK_SHOWN), 0, NULL, true);
	} else if (!is_grouping(op->node) || own->node->marks[MARK_BEGUN]) {
		for (size_t side = 0; side < op->node->input_count; side++)
			if (op->node->inputs[side]->snapshot)
				send_last_snapshot(conversion, op_input(op, side));
		if (op->type->tick)
			conversion_tick(conversion, op, true);
	}
}

static void convert_window(struct conversion *conversion, struct op *op, bool sends)
{
	struct scheduler *scheduler = conversion->scheduler;
	const struct old_node *node = counterpart_of(conversion, op)->node;
	int64_t now = scheduler->now;

	if (!node) {
		scheduler->now = schedule_last(&op->node->schedule, now);
		scheduler->clock = scheduler->now - 1;
		send_last_snapshot(conversion, op_input(op, 0));
		conversion_tick(conversion, op, sends);
		scheduler->clock = scheduler->now = now;
		return;
	}
	op->marks[MARK_ENTERED] = node->marks[MARK_ENTERED];
	if (counterpart_of(conversion, op->parent)->restarts)
		return;
	for_each_old_pane(conversion->old, node->part, start)
		copy_rows(conversion, op, read_pane(conversion, node, start), 0, enter_pane(conversion, op, start),
			  sends && start < node->marks[MARK_ENTERED]);
	rebuild(conversion, op);
}

/* A row's key is its join key and then itself. One whose join key was NULL had none, and a size of -1. */
static void convert_join_side(struct conversion *conversion, struct op *op, size_t side, bool holds)
{
	const struct hash_table *rows = read_table(conversion, counterpart_of(conversion, op)->node, side);
	struct op *input = op_input(op, side);
	size_t width = side && op->node->join == JOIN_KIND_IN ? 0 : input->node->row.count;

	hash_table_for_each(rows, row) {
		int64_t size = row->words[JOIN_KEY_SIZE];
		struct hash_table_key key = { .bytes = size < 0 ? &(uint8_t){ TUPLE_NULL } : hash_table_key(rows, row),
					      .size = (uint32_t)llabs(size) };

		if (!row->words[0])
			continue;
		if (width)
			conversion_read_row(conversion, input, hash_table_key(rows, row) + MAX(size, 0));
		if (!holds) {
			conversion_send(conversion, input, row->words[0]);
			continue;
		}

		struct entry *entry = conversion_hold_row(conversion, &op->zsets[side], key, width, row->words[0]);

		entry->words[JOIN_KEY_SIZE] = size;
		entry->words[JOIN_MATCHES_WORD] = row->words[JOIN_MATCHES_WORD];
	}
}

static void convert_join(struct conversion *conversion, struct op *op, bool sends)
{
	const struct old_node *node = counterpart_of(conversion, op)->node;
	size_t driving = driving_side(op->node);
	bool again = sends && can_send_again(op->node->inputs[driving]);

	assert(node);
	op->marks[MARK_FANOUT] = node->marks[MARK_FANOUT];
	if (!op->node->inputs[1]->snapshot)
		memcpy(op->marks, node->marks, MARK_FANOUT * sizeof *op->marks);
	convert(conversion, op_input(op, !driving), false);
	if (!op->node->inputs[!driving]->snapshot)
		convert_join_side(conversion, op, !driving, true);
	rebuild(conversion, op);
	convert(conversion, op_input(op, driving), again);
	if (!again && !op->node->inputs[driving]->snapshot)
		convert_join_side(conversion, op, driving, !sends);
	rebuild(conversion, op);
}

/* Gives an operator the rows that a rank or a stream held. A stream's keys had only the columns that it shows. */
static void send_held_rows(struct conversion *conversion, struct op *op, const struct op *holder)
{
	const struct old_node *node = counterpart_of(conversion, holder)->node;
	const struct hash_table *rows = read_table(conversion, node, 0);
	struct op *input = op_input(op, 0);

	hash_table_for_each(rows, row) {
		const uint8_t *key = hash_table_key(rows, row);

		if (node->kind == OLD_RANK) {
			conversion_read_row(conversion, input, key + row->words[RANK_ORDER_SIZE]);
		} else {
			memset(conversion->new_values, 0, input->node->row.count * sizeof *conversion->new_values);
			tuple_get_row(key + row->words[STREAM_ORDER_SIZE], conversion->new_values, holder->node->width);
		}
		conversion_send(conversion, input, row->words[0]);
	}
}

/* For a rank, a sort, or an operator that keeps an answer or its changes. */
static void convert_answer(struct conversion *conversion, struct op *op)
{
	const struct node *input = op->node->inputs[0];
	bool changes = op->node->kind == NODE_MATERIALIZE && op->node->mode < STREAM_MODE_WHOLE;
	bool again = !input->snapshot && !changes && can_send_again(input);
	const struct op *holder = op;

	while (!counterpart_of(conversion, holder)->node)
		holder = holder->parent;
	convert(conversion, op_input(op, 0), again);
	if (!again && !input->snapshot)
		send_held_rows(conversion, op, holder);
}

static void convert_synopsis(struct conversion *conversion, struct op *op, bool sends)
{
	const struct old_node *node = counterpart_of(conversion, op)->node;

	assert(node);
	op->marks[CHANGED] = node->marks[CHANGED];
	copy_entries(conversion, read_table(conversion, node, SYNOPSIS_WHOLE), &op->zsets[SYNOPSIS_WHOLE]);
	for_each_old_pane(conversion->old, node->part, start)
		copy_entries(conversion, read_pane(conversion, node, start), enter_pane(conversion, op, start));
	copy_rows(conversion, op, read_table(conversion, node, SYNOPSIS_SHOWN), 0, &op->zsets[SYNOPSIS_SHOWN], sends);
}

/* With `sends`, it also sends its present answer to its parent. */
static void convert(struct conversion *conversion, struct op *op, bool sends)
{
	const struct old_node *node = counterpart_of(conversion, op)->node;
	enum node_kind kind = op->node->kind;
	bool passes = kind == NODE_MAP || kind == NODE_INDEX_JOIN || kind == NODE_SYNOPSIS_ROWS;

	if (!counterpart_of(conversion, op)->row.places || counterpart_of(conversion, op)->was_leaf)
		return;
	if (node)
		op->largest = value_integer(TYPE_FLOAT, node->marks[OLD_MARKS - 1]).real;
	if (kind == NODE_JOIN)
		convert_join(conversion, op, sends);
	else if (kind == NODE_MATERIALIZE || kind == NODE_RANK || kind == NODE_SORT)
		convert_answer(conversion, op);
	else
		for (size_t side = 0; side < op->node->input_count; side++)
			convert(conversion, op_input(op, side), (passes && sends) || kind == NODE_FORECAST);

	switch (kind) {
	case NODE_CHANGE_LOG:
		copy_rows(conversion, op,
			  read_table(conversion, counterpart_of(conversion, op_input(op, 0))->node, INPUT_PRESENT), 0,
			  op->zsets, sends);
		break;
	case NODE_WINDOW:
		convert_window(conversion, op, sends);
		break;
	case NODE_ROWS:
		copy_rows(conversion, op, read_table(conversion, node, 0), SERIAL_SIZE, op->zsets, sends);
		rebuild(conversion, op);
		break;
	case NODE_GROUP:
	case NODE_AGGREGATE:
		if (is_grouping(op->node) && !op->node->inputs[0]->snapshot)
			old_groups_convert(conversion, op, sends);
		break;
	case NODE_RANK:
		op->marks[CHANGED] = true;
		copy_rows(conversion, op, read_table(conversion, node, RANK_SHOWN), 0, &op->zsets[RANK_SHOWN], sends);
		break;
	case NODE_INDEX_JOIN:
		assert(node);
		op->marks[0] = MAX(op->marks[0], node->marks[MARK_FANOUT]);
		break;
	case NODE_LIMIT:
	case NODE_COUNT:
		assert(node);
		op->marks[0] = node->marks[0]; /* the rows that have passed */
		break;
	case NODE_SYNOPSIS:
		convert_synopsis(conversion, op, sends);
		break;
	case NODE_FORECAST:
		old_forecast_convert(conversion, op);
		copy_rows(conversion, op, read_table(conversion, node, OLD_FORECAST_SHOWN), 0,
			  &op->zsets[FORECAST_SHOWN], sends);
		break;
	default:
		break;
	}
}

static void give_waiting_rows(struct conversion *conversion, struct op *source, const struct old_node *node)
{
	for_each_old_pane(conversion->old, node->part, start)
	{
		const struct hash_table *rows = read_pane(conversion, node, start);

		hash_table_for_each(rows, row) {
			conversion_read_row(conversion, source, hash_table_key(rows, row) + SERIAL_SIZE);
			conversion_give(conversion, source, start, row->words[0]);
		}
	}
}

static bool feeds_extreme(const struct op *window)
{
	const struct op *above = window->parent;
	bool extreme = false;

	while (above->node->kind == NODE_MAP && above->node->input_count == 1)
		above = above->parent;
	for (size_t i = 0; above->node->kind == NODE_GROUP && i < above->node->grouping.folds.count; i++) {
		enum fold_kind kind = above->node->grouping.folds.items[i]->aggregate->fold;

		extreme |= kind == FOLD_MIN || kind == FOLD_MAX;
	}
	return extreme;
}

/* A MIN or MAX over a window of time dropped the values that a later one had beaten, and now needs them all. So the
 * window's rows leave and come again, which changes nothing else. */
static void send_window_again(struct conversion *conversion, struct op *op)
{
	for (int64_t sign = -1; sign <= 1; sign += 2) {
		for (size_t i = 0; i < pane_place(&op->panes, op->marks[MARK_ENTERED]); i++) {
			const struct zset *rows = &pane_at(&op->panes, i)->rows;

			zset_for_each(rows, row) {
				if (!row->words[0] || zset_is_keyless(rows, row))
					continue;
				tuple_get_row(zset_key(rows, row), conversion->new_values, op->node->row.count);
				conversion_send(conversion, op, sign * row->words[0]);
			}
		}
	}
}

void old_operators_convert(struct conversion *conversion)
{
	convert(conversion, scheduler_root(conversion->scheduler), false);
	for_each_op(conversion->scheduler, op) {
		const struct old_node *node = counterpart_of(conversion, op)->node;

		if (node && op->node->kind == NODE_WINDOW_BOUNDS)
			send_panes(conversion, op,
				   op->parent->node->kind == NODE_SLIDING_AGGREGATE ? 0 : node->marks[MARK_ENTERED],
				   INT64_MAX);
		if (op->node->kind == NODE_WINDOW && feeds_extreme(op))
			send_window_again(conversion, op);
		if (node && !op->node->input_count)
			give_waiting_rows(conversion, op, node);
	}
	for (size_t i = 0; i < conversion->source_count; i++)
		old_source_convert(conversion, conversion->sources[i]);
}
