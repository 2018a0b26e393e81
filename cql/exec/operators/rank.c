/* ORDER BY with LIMIT. It holds all rows in order, or only the first where none ever leaves. */
#include <sys/param.h>

#include "cql/exec/operators/operator.h"
#include "cql/exec/state/treap.h"

enum { ROWS, SHOWN };                        /* Z-sets */
enum { ORDER_SIZE = TREE_WORDS, ROW_WORDS }; /* a row's key is its ORDER BY values, and then itself */
enum { CHANGED };                            /* marks */

struct ranker {
	struct op op;
	link_t root;
};

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_zset(op, ROWS, ROW_WORDS, false);
	op_set_up_zset(op, SHOWN, 1, false);
}

static bool relink(struct op *op)
{
	link_t root = 0;

	hash_table_for_each(&op->zsets[ROWS].hash_table, entry) if (entry->words[0]) root =
		tree_update(&op->zsets[ROWS], root, entry, 0);
	((struct ranker *)op)->root = root;
	return true;
}

static void prune(struct op *op)
{
	struct zset *rows = &op->zsets[ROWS];
	link_t *root = &((struct ranker *)op)->root;

	for (int64_t total; (total = tree_total(rows, *root)) > op->node->count;) {
		struct entry *last = tree_select(rows, *root, total - 1);
		int64_t before = last->words[0];

		zset_weigh(rows, last, MAX(before - (total - op->node->count), 0));
		*root = tree_update(rows, *root, last, before);
	}
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct zset *rows = &op->zsets[ROWS];
	link_t *root = &((struct ranker *)op)->root;
	size_t width = op->node->row.count;

	(void)side;
	key_begin(op);
	if (!key_add_orders(op, row, width))
		return false;

	int64_t order_size = (int64_t)op->scheduler->key.size;
	struct entry *entry = key_add_row(op, row, width) ? key_enter(op, rows, weight) : NULL;

	if (!entry)
		return false;
	entry->words[ORDER_SIZE] = order_size;
	*root = tree_update(rows, *root, entry, entry->words[0] - weight);
	op->marks[CHANGED] = true;
	if (op->node->inputs[0]->grows)
		prune(op);
	return !zset_is_littered(rows) || (zset_sweep(rows, op_error(op)) && relink(op));
}

static bool send_shown(struct op *op, int64_t sign)
{
	hash_table_for_each(&op->zsets[SHOWN].hash_table, entry)
	{
		tuple_get_row(zset_key(&op->zsets[SHOWN], entry), op->row, op->node->row.count);
		if (!op_emit(op, op->row, sign * entry->words[0]))
			return false;
	}
	return true;
}

static bool tick(struct op *op)
{
	struct zset *rows = &op->zsets[ROWS];
	link_t root = ((struct ranker *)op)->root;
	int64_t end = MIN(op->node->count, tree_total(rows, root));

	if (!op->marks[CHANGED])
		return true;
	op->marks[CHANGED] = false;
	if (!send_shown(op, -1))
		return false;
	zset_clear(&op->zsets[SHOWN]);
	for (int64_t rank = 0, copies; rank < end; rank += copies) {
		const struct entry *entry = tree_select(rows, root, rank);
		size_t skipped = (size_t)entry->words[ORDER_SIZE];

		copies = MIN(entry->words[0], end - rank);
		if (!zset_add(&op->zsets[SHOWN], zset_key(rows, entry) + skipped, entry->key_size - skipped, copies,
			      op_error(op)))
			return false;
	}
	return send_shown(op, 1);
}

static bool is_due(const struct op *op)
{
	return op->marks[CHANGED];
}

const struct op_type rank_op = { sizeof(struct ranker), start, push, NULL, tick, is_due, NULL, relink };
