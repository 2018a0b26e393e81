/* ORDER BY with LIMIT, sending changes. It holds all rows in a treap, or only the first where none ever leaves. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/scheduler.h"
#include "cql/exec/state/treap.h"

enum { ROWS, SHOWN };                         /* Z-sets */
enum { ORDER_SIZE = TREAP_WORDS, ROW_WORDS }; /* a row's key is its ORDER BY values, and then itself */
enum { CHANGED, DROPPED }; /* marks: the second is the weight of the evicted rows that have yet to leave */

struct rank {
	struct op op;
	link_t root;
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "the first %" PRId64 " rows%s", node->count, node->orders.count ? " in order" : "");
}

static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 2);
	op->zsets[ROWS].table.word_count = ROW_WORDS;
	op_make_output(op, arena);
}

static bool rebuild(struct op *op)
{
	link_t root = 0;

	zset_for_each(&op->zsets[ROWS], entry)
		if (entry->words[0])
			root = treap_update(&op->zsets[ROWS], root, entry, 0);
	OP_OWNER(struct rank, op)->root = root;
	return true;
}

static bool sweep(struct op *op)
{
	return zset_sweep(&op->zsets[ROWS], op_error(op)) && rebuild(op);
}

static void prune(struct op *op, int64_t kept)
{
	struct zset *rows = &op->zsets[ROWS];
	link_t *root = &OP_OWNER(struct rank, op)->root;

	for (int64_t total; (total = treap_total(rows, *root)) > kept;) {
		struct entry *last = treap_select(rows, *root, total - 1);
		int64_t before = last->words[0];

		zset_weigh(rows, last, MAX(before - (total - kept), 0));
		*root = treap_update(rows, *root, last, before);
	}
}

static bool push(struct op *op, size_t side, const struct row_batch *batch)
{
	struct zset *rows = &op->zsets[ROWS];
	struct row_keys *keys = &op->scheduler->keys;
	link_t *root = &OP_OWNER(struct rank, op)->root;
	size_t order_size;

	(void)side;
	for (size_t row = 0; row < batch->count; row++) {
		struct entry *entry =
			row_keys_encode_ordered(keys, &op->node->orders, batch, row, true, &order_size, op_error(op))
				? zset_add(rows, keys->keys->bytes, keys->keys->size, batch->weights[row], op_error(op))
				: NULL;

		if (!entry)
			return false;

		int64_t before = entry->words[0] - batch->weights[row];

		if (entry->words[0] < 0) { /* it was evicted */
			op->marks[DROPPED] += entry->words[0];
			zset_weigh(rows, entry, 0);
		}
		entry->words[ORDER_SIZE] = (int64_t)order_size;
		*root = treap_update(rows, *root, entry, before);
		if (op->node->inputs[0]->append_only)
			prune(op, op->node->count);
	}
	op->marks[CHANGED] = true;
	return !zset_needs_sweep(rows) || sweep(op);
}

static bool show(struct op *op)
{
	struct zset *rows = &op->zsets[ROWS];
	link_t root = OP_OWNER(struct rank, op)->root;
	int64_t end = MIN(op->node->count, treap_total(rows, root));

	zset_clear(&op->zsets[SHOWN]);
	for (int64_t rank = 0, copies; rank < end; rank += copies) {
		const struct entry *entry = treap_select(rows, root, rank);
		size_t skipped = (size_t)entry->words[ORDER_SIZE];

		copies = MIN(entry->words[0], end - rank);
		if (!zset_add(&op->zsets[SHOWN], zset_key(rows, entry) + skipped, entry->key_size - skipped, copies,
			      op_error(op)))
			return false;
	}
	return op_send_zset(op, &op->zsets[SHOWN], 1, 0, NULL);
}

static bool tick(struct op *op)
{
	bool changed = op->marks[CHANGED];

	if (op->marks[DROPPED])
		op_lose(op, op_tick_in_hand(op));
	op->marks[CHANGED] = false;
	return !changed || op_send_zset(op, &op->zsets[SHOWN], -1, 0, show);
}

static int64_t next_tick(const struct op *op)
{
	return op_tick_if(op, op->marks[CHANGED] || op->marks[DROPPED]);
}

static bool evict(struct op *op)
{
	int64_t total = treap_total(&op->zsets[ROWS], OP_OWNER(struct rank, op)->root);

	op->marks[DROPPED] += total - total / 2;
	op->marks[CHANGED] = true;
	prune(op, total / 2);
	return sweep(op);
}

static op_step *relief(const struct op *op, bool lossy)
{
	if (evict_is_worth_sweeping(&op->zsets[ROWS]))
		return sweep;
	return lossy && zset_count(&op->zsets[ROWS]) > 1 && !evict_rows_expire(op->node) ? evict : NULL;
}

static bool reset(struct op *op)
{
	op->marks[DROPPED] = 0;
	return true;
}

const struct op_type rank_op = { .size = sizeof(struct rank),
				 .describe = describe,
				 .start = start,
				 .push = push,
				 .tick = tick,
				 .next_tick = next_tick,
				 .relief = relief,
				 .reset = reset,
				 .rebuild = rebuild,
				 .timeless = true,
				 .holds_back = true };
