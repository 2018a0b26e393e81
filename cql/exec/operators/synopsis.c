/* The two operators of a synopsis: one keeps it and sends its entries, and one spreads entries back into rows. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "cql/exec/operators/operator.h"
#include "cql/exec/synopses/sketch.h"
#include "cql/plan/resolve/synopsis.h"

enum { WHOLE, SHOWN }; /* bags, if it has no window: its one pane, and the entries that it last sent */
enum { CHANGED };      /* marks */

static const struct synopsis_type *type_of(const struct op *op)
{
	static const struct synopsis_type *const types[SYNOPSIS_KINDS] = { &concise_synopsis, &counting_synopsis,
									   &histogram_synopsis, &wavelet_synopsis };

	return types[op->node->synopsis->kind];
}

static struct sketch sketch_of(struct op *op, struct bag *bag)
{
	return (struct sketch){ bag, op->node->synopsis->size, &op->machine->chance, op_error(op) };
}

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_bag(op, WHOLE, SYNOPSIS_WORDS, false);
}

bool synopsis_take(struct op *op, int64_t time, const struct value *row, int64_t weight)
{
	const struct synopsis *synopsis = op->node->synopsis;
	struct machine *machine = op->machine;
	int64_t pane = op->node->window.pane, amount;

	if (row[synopsis->keys.count].type == TYPE_NULL || !row[synopsis->keys.count].integer)
		return true;
	if (__builtin_mul_overflow(row[synopsis->keys.count].integer, weight, &amount) || amount < 0 || amount >> 52)
		return error_set(op_error(op), ERROR_RUNTIME,
				 "%s is %" PRId64 " in a row, and as the WEIGHT of %s must lie from 0 to 2^52",
				 synopsis->weight ? synopsis->weight->column->name : "a count",
				 row[synopsis->keys.count].integer, synopsis->name);
	time = MAX(time, machine->clock);

	struct bag *bag =
		pane ? shelf_enter(&op->shelf, time - time % pane, &op->bags[WHOLE], op_error(op)) : &op->bags[WHOLE];
	struct sketch sketch = sketch_of(op, bag);

	if (!bag || (!bag->tally.count && !bag_add(bag, &(uint8_t){ TUPLE_UNUSED }, 1, 1, op_error(op))))
		return false;
	op->marks[CHANGED] = true;
	for (size_t i = 0; i < op->node->exprs.count; i++)
		op_gauge(op, op->node->exprs.items[i], row);
	key_begin(op);
	return key_add_row(op, row, synopsis->keys.count) &&
	       type_of(op)->add(&sketch, machine->key.bytes, machine->key.size, amount);
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	(void)side;
	return synopsis_take(op, op->machine->clock, row, weight);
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
		[ENTRY_COUNT] = entry->count, [ENTRY_SLACK] = entry->doubt, [ENTRY_SPAN] = entry->span
	};

	memset(op->row, 0, keys * sizeof *op->row);
	if (entry->key)
		tuple_get_row(entry->key, op->row, keys);
	for (size_t i = 0; i < LENGTH(own) && keys + i < width; i++)
		op->row[keys + i] = value_integer(TYPE_INT, own[i]);
	key_begin(op);
	return (op->node->window.pane || (key_add_row(op, op->row, width) && key_enter(op, &op->bags[SHOWN], 1))) &&
	       op_emit(op, op->row, 1);
}

static bool send_pane(struct op *op, struct bag *bag)
{
	struct sketch sketch = sketch_of(op, bag);
	struct sender sender = { { send_entry }, op };

	return type_of(op)->read(&sketch, &sender.reader);
}

static bool tick(struct op *op)
{
	struct bag *shown = &op->bags[SHOWN];

	while (shelf_count(&op->shelf) && shelf_at(&op->shelf, 0)->start < op->machine->now)
		if (!send_pane(op, &shelf_at(&op->shelf, 0)->bag) ||
		    !shelf_drop(&op->shelf, op_keeper(op), op_error(op)))
			return false;
	if (op->node->window.pane || !op->marks[CHANGED])
		return true;
	op->marks[CHANGED] = false;
	tally_for_each(&shown->tally, entry) {
		tuple_get_row(bag_key(shown, entry), op->row, op->node->row.count);
		if (!op_emit(op, op->row, -entry->words[0]))
			return false;
	}
	bag_clear(shown);
	return send_pane(op, &op->bags[WHOLE]);
}

static int64_t next(const struct op *op)
{
	if (shelf_count(&op->shelf))
		return shelf_at(&op->shelf, 0)->start + op->node->window.pane;
	return !op->node->window.pane && op->marks[CHANGED] ? cadence_next(&op->node->cadence, op->machine->now)
							    : INT64_MAX;
}

const struct op_type synopsis_op = { sizeof(struct op), start, push, NULL, tick, .next = next };

/* A counting sample misses a value's first rows, and more than `rate` times ln(1/δ) of them only with odds δ. */
static struct doubt doubt_of(const struct op *op, int64_t told)
{
	const struct synopsis *synopsis = op->node->synopsis;

	if (!synopsis_samples(synopsis))
		return (struct doubt){ .slack = (double)told };
	if (told > 1 && synopsis->kind == SYNOPSIS_COUNTING && synopsis->pinned)
		return (struct doubt){ .slack = (double)told * op->machine->plan->risk };
	return (struct doubt){ .count = told > 1 ? (double)told : 0 };
}

/* A stored entry's error also covers any shedding beneath the synopsis. Returns the doubt that gives that error. */
static struct doubt recalled_doubt(const struct op *op, const struct value *own, const struct value *error)
{
	const struct synopsis *synopsis = op->node->synopsis;
	double risk = op->machine->plan->risk, told = (double)own[ENTRY_SLACK].integer,
	       count = (double)own[ENTRY_COUNT].integer;
	double slack = !synopsis_samples(synopsis)                       ? 2 * told
		       : synopsis->kind == SYNOPSIS_COUNTING && told > 1 ? told * risk
									 : 0;
	double margin = error->real * count - slack, root = (sqrt(count + 4 * fmax(margin, 0)) - sqrt(count)) / 2;
	struct doubt doubt = doubt_of(op, own[ENTRY_SLACK].integer);

	if (margin > 1e-6 * count)
		doubt.count = root * root / (2 * risk) + (synopsis->kind == SYNOPSIS_CONCISE ? 0 : doubt.count);
	return doubt;
}

static bool push_spread(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	const struct synopsis *synopsis = op->node->synopsis;
	const struct value *own = row + synopsis->keys.count;
	int64_t count = own[ENTRY_COUNT].integer,
		span = synopsis->kind == SYNOPSIS_WAVELET ? own[ENTRY_SPAN].integer : 1;

	(void)side;
	if (weight > 0)
		op_doubt(op, op->node->window.pane,
			 op->node->weight ? recalled_doubt(op, own, &row[op->node->weight - 1])
					  : doubt_of(op, own[ENTRY_SLACK].integer));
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
