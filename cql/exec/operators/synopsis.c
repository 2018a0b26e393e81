/* Keeps a synopsis of its rows, one for each pane, and sends its entries. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "cql/exec/scheduler.h"
#include "cql/exec/synopses/synopsis_type.h"
#include "cql/plan/resolve/synopsis.h"

enum { WHOLE, SHOWN }; /* Z-sets: its one pane, if it has no window; and the entries that it last sent */
enum { CHANGED };      /* marks */

static const struct synopsis_type *type_of(const struct op *op)
{
	static const struct synopsis_type *const types[SYNOPSIS_KINDS] = { &concise_synopsis, &counting_synopsis,
									   &histogram_synopsis, &wavelet_synopsis };

	return types[op->node->synopsis->kind];
}

static struct sketch sketch_of(struct op *op, struct zset *zset)
{
	return (struct sketch){
		.zset = zset, .size = op->node->synopsis->size, .rng = &op->rng, .error = op_error(op)
	};
}

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "keep %s(%" PRId64 ")", synopsis_kind_name(node->synopsis->kind), node->synopsis->size);
	to->exprs(to, " of ", node->synopsis->keys.items, node->synopsis->keys.count);
}

static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 2);
	op->zsets[WHOLE].table.word_count = op->panes.model.table.word_count = SYNOPSIS_WORDS;
	op->zsets[SHOWN].table.listed = true;
	op_make_output(op, arena);
}

/* The row, of keys and an amount, is in `op->row`. */
static bool add_row(struct op *op, int64_t time, int64_t weight)
{
	const struct synopsis *synopsis = op->node->synopsis;
	struct row_keys *keys = &op->scheduler->keys;
	int64_t pane = op->node->window.pane, own = op->row[synopsis->keys.count].integer, amount;

	if (!own)
		return true;
	if (__builtin_mul_overflow(own, weight, &amount) || amount < 0 || amount >> 52)
		return error_set(op_error(op), ERROR_RUNTIME,
				 "%s is %" PRId64 " in a row, and as the WEIGHT of %s must lie from 0 to 2^52",
				 synopsis->weight ? synopsis->weight->column->name : "a count", own, synopsis->name);

	struct zset *zset = pane ? pane_enter(&op->panes, time - time % pane, op_error(op)) : &op->zsets[WHOLE];
	struct sketch sketch = sketch_of(op, zset);

	if (!zset || (!zset->table.count && !zset_add(zset, &(uint8_t){ TUPLE_UNUSED }, 1, 1, op_error(op))))
		return false;
	op->marks[CHANGED] = true;
	for (size_t i = 0; i < op->node->exprs.count; i++)
		op_gauge_expr(op, op->node->exprs.items[i]);
	return row_keys_encode_values(keys, (struct hash_table_key){ 0 }, op->row, synopsis->keys.count,
				      op_error(op)) &&
	       type_of(op)->add(&sketch, keys->keys->bytes, keys->keys->size, amount);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	(void)side;
	for (size_t row = 0; row < rows->count; row++) {
		row_batch_get(rows, row, op->row);
		if (!add_row(op, MAX(rows->times ? rows->times[row] : 0, op->scheduler->clock), rows->weights[row]))
			return false;
	}
	return true;
}

struct entry_lister {
	struct sketch_reader reader;
	struct op *op;
};

static bool list_entry(struct sketch_reader *reader, const struct sketch_entry *entry)
{
	struct op *op = CONTAINER_OF(reader, struct entry_lister, reader)->op;
	struct row_keys *row = &op->scheduler->keys;
	size_t keys = op->node->synopsis->keys.count, width = op->node->row.count;
	const int64_t own[] = {
		[ENTRY_COUNT] = entry->count, [ENTRY_SLACK] = entry->sample_error, [ENTRY_SPAN] = entry->span
	};

	memset(op->row, 0, keys * sizeof *op->row);
	if (entry->key)
		tuple_get_row(entry->key, op->row, keys);
	for (size_t i = 0; i < LENGTH(own) && keys + i < width; i++)
		op->row[keys + i] = value_integer(TYPE_INT, own[i]);
	return row_keys_encode_values(row, (struct hash_table_key){ 0 }, op->row, width, op_error(op)) &&
	       zset_add(&op->zsets[SHOWN], row->keys->bytes, row->keys->size, 1, op_error(op));
}

static bool send_entries(struct op *op, struct zset *pane, op_step *then)
{
	struct sketch sketch = sketch_of(op, pane);
	struct entry_lister lister = { .reader.take = list_entry, .op = op };

	zset_clear(&op->zsets[SHOWN]);
	return (!pane->table.count || type_of(op)->read(&sketch, &lister.reader)) &&
	       op_send_zset(op, &op->zsets[SHOWN], 1, 0, then);
}

static bool send_whole(struct op *op)
{
	return send_entries(op, &op->zsets[WHOLE], NULL);
}

static bool send_ended_panes(struct op *op)
{
	if (!pane_count(&op->panes) || pane_at(&op->panes, 0)->start + op->node->window.pane > op->scheduler->now) {
		zset_free(&op->zsets[SHOWN]);
		return true;
	}

	bool good = send_entries(op, &pane_at(&op->panes, 0)->rows, send_ended_panes);

	pane_drop_first(&op->panes);
	return good;
}

static bool tick(struct op *op)
{
	bool changed = op->marks[CHANGED];

	op->marks[CHANGED] = false;
	if (op->node->window.pane)
		return send_ended_panes(op);
	return !changed || op_send_zset(op, &op->zsets[SHOWN], -1, 0, send_whole);
}

static int64_t next_tick(const struct op *op)
{
	if (pane_count(&op->panes))
		return pane_at(&op->panes, 0)->start + op->node->window.pane;
	return op_tick_if(op, !op->node->window.pane && op->marks[CHANGED]);
}

/* A synopsis of estimates has no bound. One of weights counts what was summed below. */
static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	const struct synopsis *synopsis = op->node->synopsis;
	struct sample_error *error = &verdict->sample_error;

	(void)period;
	if ((synopsis->base.kind == SOURCE_BODY || synopsis->base.stored) && !sample_is_asked(&synopsis->base.sample) &&
	    sample_error_exists(*error))
		verdict->quality = QUALITY_PARTIAL;
	if (synopsis->weight)
		*error = (struct sample_error){ .count = !error->count || error->sum ? error->sum : INFINITY,
						.stored = error->stored };
}

const struct op_type synopsis_op = { .size = sizeof(struct op),
				     .describe = describe,
				     .start = start,
				     .push = push,
				     .tick = tick,
				     .next_tick = next_tick,
				     .judge = judge,
				     .takes_times = true,
				     .holds_back = true };
