/* The two operators of a synopsis: one keeps it and sends its entries, and one spreads entries back into rows. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "cql/exec/operators/operator.h"
#include "cql/exec/synopses/sketch.h"
#include "cql/plan/resolve/synopsis.h"

enum { WHOLE, SHOWN }; /* Z-sets, if it has no window: its one pane, and the entries that it last sent */
enum { CHANGED };      /* marks */

static const struct synopsis_type *type_of(const struct op *op)
{
	static const struct synopsis_type *const types[SYNOPSIS_KINDS] = { &concise_synopsis, &counting_synopsis,
									   &histogram_synopsis, &wavelet_synopsis };

	return types[op->node->synopsis->kind];
}

static struct sketch sketch_of(struct op *op, struct zset *zset)
{
	return (struct sketch){ zset, op->node->synopsis->size, &op->scheduler->rng, op_error(op) };
}

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_zset(op, WHOLE, SYNOPSIS_WORDS, false);
}

bool synopsis_take(struct op *op, int64_t time, const struct value *row, int64_t weight)
{
	const struct synopsis *synopsis = op->node->synopsis;
	struct scheduler *scheduler = op->scheduler;
	int64_t pane = op->node->window.pane, amount;

	if (row[synopsis->keys.count].type == TYPE_NULL || !row[synopsis->keys.count].integer)
		return true;
	if (__builtin_mul_overflow(row[synopsis->keys.count].integer, weight, &amount) || amount < 0 || amount >> 52)
		return error_set(op_error(op), ERROR_RUNTIME,
				 "%s is %" PRId64 " in a row, and as the WEIGHT of %s must lie from 0 to 2^52",
				 synopsis->weight ? synopsis->weight->column->name : "a count",
				 row[synopsis->keys.count].integer, synopsis->name);
	time = MAX(time, scheduler->clock);

	struct zset *zset =
		pane ? shelf_enter(&op->shelf, time - time % pane, &op->zsets[WHOLE], op_error(op)) : &op->zsets[WHOLE];
	struct sketch sketch = sketch_of(op, zset);

	if (!zset || (!zset->hash_table.count && !zset_add(zset, &(uint8_t){ TUPLE_UNUSED }, 1, 1, op_error(op))))
		return false;
	op->marks[CHANGED] = true;
	for (size_t i = 0; i < op->node->exprs.count; i++)
		op_gauge(op, op->node->exprs.items[i], row);
	key_begin(op);
	return key_add_row(op, row, synopsis->keys.count) &&
	       type_of(op)->add(&sketch, scheduler->key.bytes, scheduler->key.size, amount);
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	(void)side;
	return synopsis_take(op, op->scheduler->clock, row, weight);
}

struct sender {
	struct sketch_reader reader;
	struct op *op;
};

static bool send_entry(struct sketch_reader *reader, const struct sketch_entry *entry)
{
	struct op *op = ((struct sender *)reader)->op;
	size_t keys = op->node->synopsis->keys.count, width = op->node->row.count;
	const int64_t own[] = {
		[ENTRY_COUNT] = entry->count, [ENTRY_SLACK] = entry->sample_error, [ENTRY_SPAN] = entry->span
	};

	memset(op->row, 0, keys * sizeof *op->row);
	if (entry->key)
		tuple_get_row(entry->key, op->row, keys);
	for (size_t i = 0; i < LENGTH(own) && keys + i < width; i++)
		op->row[keys + i] = value_integer(TYPE_INT, own[i]);
	key_begin(op);
	return (op->node->window.pane || (key_add_row(op, op->row, width) && key_enter(op, &op->zsets[SHOWN], 1))) &&
	       op_emit(op, op->row, 1);
}

static bool send_pane(struct op *op, struct zset *zset)
{
	struct sketch sketch = sketch_of(op, zset);
	struct sender sender = { { send_entry }, op };

	return type_of(op)->read(&sketch, &sender.reader);
}

static bool tick(struct op *op)
{
	struct zset *shown = &op->zsets[SHOWN];

	while (shelf_count(&op->shelf) && shelf_at(&op->shelf, 0)->start < op->scheduler->now)
		if (!send_pane(op, &shelf_at(&op->shelf, 0)->zset) ||
		    !shelf_drop(&op->shelf, op_checkpoint(op), op_error(op)))
			return false;
	if (op->node->window.pane || !op->marks[CHANGED])
		return true;
	op->marks[CHANGED] = false;
	hash_table_for_each(&shown->hash_table, entry)
	{
		tuple_get_row(zset_key(shown, entry), op->row, op->node->row.count);
		if (!op_emit(op, op->row, -entry->words[0]))
			return false;
	}
	zset_clear(shown);
	return send_pane(op, &op->zsets[WHOLE]);
}

static int64_t next(const struct op *op)
{
	if (shelf_count(&op->shelf))
		return shelf_at(&op->shelf, 0)->start + op->node->window.pane;
	return !op->node->window.pane && op->marks[CHANGED] ? cadence_next(&op->node->cadence, op->scheduler->now)
							    : INT64_MAX;
}

const struct op_type synopsis_op = { sizeof(struct op), start, push, NULL, tick, .next = next };

/* A counting sample misses a value's first rows, and more than `rate` times ln(1/δ) of them only with odds δ. */
static struct sample_error sample_error_of(const struct op *op, int64_t told)
{
	const struct synopsis *synopsis = op->node->synopsis;

	if (!synopsis_samples(synopsis))
		return (struct sample_error){ .slack = (double)told };
	if (told > 1 && synopsis->kind == SYNOPSIS_COUNTING && synopsis->pinned)
		return (struct sample_error){ .slack = (double)told * op->scheduler->plan->risk };
	return (struct sample_error){ .count = told > 1 ? (double)told : 0 };
}

/* A stored entry's error also covers any shedding beneath the synopsis. Returns the sample error that gives that error.
 */
static struct sample_error recalled_sample_error(const struct op *op, const struct value *own,
						 const struct value *error)
{
	const struct synopsis *synopsis = op->node->synopsis;
	double risk = op->scheduler->plan->risk, told = (double)own[ENTRY_SLACK].integer,
	       count = (double)own[ENTRY_COUNT].integer;
	double slack = !synopsis_samples(synopsis)                       ? 2 * told
		       : synopsis->kind == SYNOPSIS_COUNTING && told > 1 ? told * risk
									 : 0;
	double margin = error->real * count - slack, root = (sqrt(count + 4 * fmax(margin, 0)) - sqrt(count)) / 2;
	struct sample_error sample_error = sample_error_of(op, own[ENTRY_SLACK].integer);

	if (margin > 1e-6 * count)
		sample_error.count =
			root * root / (2 * risk) + (synopsis->kind == SYNOPSIS_CONCISE ? 0 : sample_error.count);
	return sample_error;
}

static bool push_spread(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	const struct synopsis *synopsis = op->node->synopsis;
	const struct value *own = row + synopsis->keys.count;
	int64_t count = own[ENTRY_COUNT].integer,
		span = synopsis->kind == SYNOPSIS_WAVELET ? own[ENTRY_SPAN].integer : 1;

	(void)side;
	if (weight > 0)
		op_sample_error(op, op->node->window.pane,
				op->node->weight ? recalled_sample_error(op, own, &row[op->node->weight - 1])
						 : sample_error_of(op, own[ENTRY_SLACK].integer));
	for (size_t i = 0; i < op->node->exprs.count; i++)
		op_gauge(op, op->node->exprs.items[i], row);
	if (synopsis->listed)
		return !count || op_emit(op, row, weight);
	memcpy(op->row, row, synopsis->keys.count * sizeof *row);
	for (int64_t i = 0; i < span; i++) {
		int64_t share = sketch_share(count, i + 1, span) - sketch_share(count, i, span);

		if (i)
			op->row->integer = wavelet_value(wavelet_step(op->row->integer) + 1);
		if (share && !op_emit(op, op->row, share * weight))
			return false;
	}
	return true;
}

const struct op_type spread_op = { sizeof(struct op), .push = push_spread };
