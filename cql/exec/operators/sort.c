/* ORDER BY, over rows that never leave. With a LIMIT it holds little more than that many. Ties go by the whole row. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/operators/group_table.h"
#include "cql/exec/operators/spill.h"
#include "cql/exec/state/top_rows.h"

enum { ORDER_SIZE = 1, ROW_WORDS }; /* a row's key is its ORDER BY values, and then itself */
enum { SPARE_ROWS = 64 };

struct sort {
	struct op op;
	link_t worst; /* a row that enough others do not come after; or 0 */
	struct top_rows top;
	size_t count, next;
	int64_t left; /* of the LIMIT */
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "sort%s",
		 !node->orders.count           ? " by every column"
		 : node->orders.items->implied ? " by the group keys"
					       : "");
	for (size_t i = 0; i < node->orders.count && !node->orders.items[i].implied; i++) {
		to->exprs(to, i ? ", " : " by ", &node->orders.items[i].expr, 1);
		to->text(to, "%s", node->orders.items[i].descending ? " DESC" : "");
	}
	if (node->count >= 0)
		to->text(to, ", keeping the first %" PRId64, node->count);
}

static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 1);
	op->zsets->table.word_count = ROW_WORDS;
	op->zsets->table.listed = true;
	op_make_output(op, arena);
	OP_OWNER(struct sort, op)->top = top_rows_new(&op->node->orders, op->node->count, &op->derived.index,
						      op->scheduler->budget, op->scheduler->seed);
}

/* The memory for sorting is taken as the rows come, so that it is there when they must be sent. */
static bool reserve_order(struct op *op)
{
	struct buffer *order = &op->derived.entries;
	size_t needed = op->zsets->table.count * SORTER_ENTRY_COST;

	return needed <= order->capacity || buffer_grow(order, needed, op->scheduler->budget, op_error(op));
}

static struct sorted *order_of(const struct op *op)
{
	return (struct sorted *)op->derived.entries.bytes;
}

static bool sort_rows(struct op *op)
{
	if (!reserve_order(op))
		return false;
	sorter_sort(op->zsets, hash_table_at(&op->zsets->table, 0), op->zsets->table.count, order_of(op));
	op->scheduler->work += 4 * op->zsets->table.count;
	return true;
}

/* Keeps the first rows whose weights add up to `limit`, and at most `most` of them. */
static bool prune(struct op *op, int64_t limit, size_t most)
{
	struct zset *rows = op->zsets;
	size_t count = rows->table.count, kept = 0;

	if (!sort_rows(op))
		return false;
	for (; kept < MIN(count, most) && limit > 0; kept++)
		limit -= zset_at(rows, order_of(op)[kept].link)->words[0];
	for (size_t i = kept; i < count; i++)
		zset_weigh(rows, zset_at(rows, order_of(op)[i].link), 0);

	link_t worst = order_of(op)[kept - 1].link;
	size_t offset = 0; /* where it will lie */

	for (const struct entry *entry = hash_table_at(&rows->table, 0); zset_link(rows, entry) != worst;
	     entry = hash_table_next(&rows->table, entry))
		offset += entry->words[0] ? hash_table_entry_size(&rows->table, entry->key_size) : 0;
	if (!zset_sweep(rows, op_error(op)))
		return false;
	OP_OWNER(struct sort, op)->worst = zset_link(rows, hash_table_at(&rows->table, offset));
	return true;
}

static void pass_bar_down(const struct sort *self)
{
	const struct node *node = self->op.node;

	if (node->ranked)
		group_table_set_bar(self->op.scheduler->ops[node->ranked->place], node->ranked_measure,
				    top_rows_bar(&self->top), node->orders.items->descending);
}

/* Lists the rows that may be in the answer. */
static bool choose_rows(struct sort *self, const struct row_batch *rows, uint16_t *chosen, size_t *count)
{
	struct vector columns[TOP_ROWS_COLUMNS];

	*count = 0;
	for (size_t row = 0; self->op.node->count && row < rows->count; row++) {
		chosen[*count] = (uint16_t)row;
		*count += rows->weights[row] > 0;
	}
	for (size_t i = 0; i < self->top.width; i++)
		columns[i] = rows->columns[self->top.orders[i].expr->input.index];
	return top_rows_take(&self->top, columns, chosen, count, op_error(&self->op));
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct sort *self = OP_OWNER(struct sort, op);
	struct row_keys *keys = &op->scheduler->keys;
	int64_t limit = op->node->count;
	uint16_t chosen[BATCH_ROWS];
	size_t order_size, count;

	(void)side;
	if (!choose_rows(self, rows, chosen, &count))
		return false;
	pass_bar_down(self);
	for (size_t i = 0; i < count; i++) {
		const struct entry *worst = zset_at(op->zsets, self->worst);
		size_t row = chosen[i];

		if (worst &&
		    !row_keys_encode_ordered(keys, &op->node->orders, rows, row, false, &order_size, op_error(op)))
			return false;
		if (worst &&
		    tuple_compare(keys->keys->bytes, order_size, zset_key(op->zsets, worst), worst->key_size) > 0)
			continue;

		struct entry *entry =
			row_keys_encode_ordered(keys, &op->node->orders, rows, row, true, &order_size, op_error(op))
				? zset_add(op->zsets, keys->keys->bytes, keys->keys->size, rows->weights[row],
					   op_error(op))
				: NULL;

		if (!entry)
			return false;
		entry->words[ORDER_SIZE] = (int64_t)order_size;
		if (limit > 0 && (uint64_t)op->zsets->table.count / 2 >= (uint64_t)limit + SPARE_ROWS / 2 &&
		    !prune(op, limit, SIZE_MAX))
			return false;
	}
	return reserve_order(op);
}

static bool forget_bar(struct op *op)
{
	struct sort *self = OP_OWNER(struct sort, op);

	self->worst = 0;
	top_rows_forget(&self->top);
	pass_bar_down(self);
	return true;
}

static bool end_tick(struct op *op)
{
	if (!op->node->inputs[0]->snapshot)
		return true;
	spill_forget(op);
	zset_clear(op->zsets);
	if (!op->zsets->table.entries.capacity)
		hash_table_free(&op->derived);
	return forget_bar(op);
}

static bool send_more(struct op *op)
{
	struct sort *self = OP_OWNER(struct sort, op);
	struct row_batch *out = &op->out;
	const uint8_t *tuples[BATCH_ROWS];
	size_t end = MIN(self->count, self->next + op->scheduler->capacity);

	for (size_t i = self->next; i < end; i++)
		__builtin_prefetch(zset_at(op->zsets, order_of(op)[i].link));
	for (out->count = 0; self->next < end && self->left; out->count++) {
		const struct entry *entry = zset_at(op->zsets, order_of(op)[self->next++].link);

		tuples[out->count] = zset_key(op->zsets, entry) + entry->words[ORDER_SIZE];
		out->weights[out->count] = MIN(entry->words[0], self->left);
		self->left -= op->node->count < 0 ? 0 : out->weights[out->count];
	}
	row_keys_decode(tuples, out->count, out->columns, out->width, 0);
	return op_send(op, out, self->next < self->count && self->left ? send_more : end_tick);
}

static bool send_spilled(struct op *op)
{
	struct sort *self = OP_OWNER(struct sort, op);

	zset_clear(op->zsets);
	if (!op->runs->entry || !self->left)
		return end_tick(op);
	while (op->runs->entry && self->left && !spill_part_is_full(op->zsets)) {
		struct entry *entry = spill_load_entry(op, 0);

		if (!entry)
			return false;
		entry->words[0] = MIN(entry->words[0], self->left);
		self->left -= op->node->count < 0 ? 0 : entry->words[0];
	}
	return op_send_zset(op, op->zsets, 1, ORDER_SIZE, send_spilled);
}

static bool tick(struct op *op)
{
	struct sort *self = OP_OWNER(struct sort, op);

	self->count = op->zsets->table.count;
	self->next = 0;
	self->left = op->node->count < 0 ? INT64_MAX : op->node->count;
	return spill_exists(op) ? spill_begin_merge(op) && send_spilled(op) : sort_rows(op) && send_more(op);
}

static int64_t next_tick(const struct op *op)
{
	return op_tick_if(op, op->zsets->table.count || spill_exists(op));
}

/* The first half stay, and no row that would come after them is taken. */
static bool evict(struct op *op)
{
	size_t count = op->zsets->table.count;

	op_lose(op, op->node->inputs[0]->snapshot ? op_tick_in_hand(op) : INT64_MAX);
	op->scheduler->lost_rows += op->scheduler->circuit->lists_packets;
	if (!prune(op, INT64_MAX, count / 2))
		return false;
	buffer_trim(&op->zsets->table.entries, op->scheduler->budget);
	hash_table_free(&op->derived);
	return reserve_order(op);
}

static op_step *relief(const struct op *op, bool lossy)
{
	return lossy && op->zsets->table.count > 1 ? evict : spill_relief(op);
}

const struct op_type sort_op = { .size = sizeof(struct sort),
				 .describe = describe,
				 .start = start,
				 .push = push,
				 .tick = tick,
				 .next_tick = next_tick,
				 .relief = relief,
				 .rebuild = forget_bar,
				 .timeless = true };
