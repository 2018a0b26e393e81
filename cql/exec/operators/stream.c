/* Turns an answer into a stream: the rows that it gained or lost since the last tick, or all of them. At the root the
 * stream is printed. */
#include <sys/param.h>

#include "cql/exec/accuracy/error_bound.h"
#include "cql/exec/accuracy/quality.h"

enum { ROWS }; /* bags: the answer, or its changes */
enum {
	ORDER_SIZE = 1,
	SUPPORT,
	ROW_WORDS = SUPPORT + sizeof(struct support) / 8
}; /* a row's key is its ORDER BY values, and then itself */

struct streamer {
	struct op op;
	struct value *printed;  /* row_number, and then the row */
	bool open;              /* a tick of plain rows */
	struct tick tick;       /* that one */
	struct verdict verdict; /* on what is being printed */
	bool unchanged;         /* no row has come or gone since the last answer */
};

static bool is_whole(const struct op *op)
{
	return op->node->mode >= STREAM_MODE_WHOLE;
}

/* Only then do its rows have the words for it. */
static bool has_support(const struct op *op)
{
	const struct basis *basis = &op->machine->circuit->basis;

	return !op->parent && basis->counts + basis->sums + basis->shares;
}

static void start(struct op *op, struct arena *arena)
{
	op_set_up_bag(op, ROWS, has_support(op) ? ROW_WORDS : SUPPORT, false);
	((struct streamer *)op)->printed = arena_new(arena, struct value, op->node->width + 1);
}

static bool print(struct op *op, const struct value *row, int64_t copies, struct grade grade)
{
	struct value *printed = ((struct streamer *)op)->printed;
	struct sink *sink = op->machine->sink;

	if (op->node->mode == STREAM_MODE_COUNTED) {
		printed[0] = value_integer(TYPE_INT, op->machine->row_number);
		memcpy(printed + 1, row, op->node->width * sizeof *row);
		row = printed;
	}
	for (; copies > 0; copies--)
		if (!sink->row(sink, row, grade, op_error(op)))
			return false;
	return true;
}

/* The row is in the operator's own. */
static bool pass_up(struct op *op, int64_t copies)
{
	op->row[op->node->width] = value_integer(TYPE_TIME, op->machine->clock - op->machine->lead);
	return op_emit(op, op->row, copies);
}

static bool begin(struct op *op, struct tick tick)
{
	const struct machine *machine = op->machine;

	tick.start -= tick.start && tick.start != TICK_NO_START ? machine->lead : 0;
	tick.end -= tick.end ? machine->lead : 0;
	return machine->sink->begin(machine->sink, &tick, op_error(op));
}

bool stream_flush(struct op *op)
{
	struct streamer *self = (struct streamer *)op;
	bool open = self->open;

	self->open = false;
	return !open || op->machine->sink->end(op->machine->sink, op_error(op));
}

/* A row that a tick made is as good as that tick. One that is a packet is exact, whatever others were lost. */
static bool print_plain(struct op *op, const struct value *row, int64_t weight)
{
	struct streamer *self = (struct streamer *)op;
	struct machine *machine = op->machine;

	if (self->open && self->tick.end != machine->clock && !stream_flush(op))
		return false;
	if (!self->open) {
		self->verdict = quality_at(machine, MAX(machine->now, machine->clock + 1));
		if (machine->clock >= machine->now)
			self->verdict.quality = self->verdict.doubt.count ? QUALITY_ESTIMATED : QUALITY_EXACT;
		self->tick = (struct tick){ machine->clock, machine->clock, .quality = self->verdict.quality };
		self->open = true;
		machine->inexact |= self->tick.quality >= QUALITY_ESTIMATED;
		if (!begin(op, self->tick))
			return false;
	}
	if (machine->clock >= machine->now && machine->passing.quality > self->verdict.quality) {
		machine->inexact |= machine->passing.quality >= QUALITY_ESTIMATED;
		return print(op, row, weight, machine->passing);
	}
	if (self->verdict.quality == QUALITY_EXACT)
		return print(op, row, weight, GRADE(QUALITY_EXACT));
	return print(op, row, weight, bound_grade(machine, self->verdict, bound_support(machine, row)));
}

/* Rows that differ only in what they are ordered by are the same to ISTREAM. */
static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct bag *rows = &op->bags[ROWS];

	(void)side;
	if (op->node->mode == STREAM_MODE_PASS && !op->parent)
		return print_plain(op, row, weight);
	if (op->node->mode == STREAM_MODE_PASS) {
		memcpy(op->row, row, op->node->width * sizeof *row);
		return pass_up(op, weight);
	}
	((struct streamer *)op)->unchanged = false;
	key_begin(op);
	if (!key_add_orders(op, row, is_whole(op) ? SIZE_MAX : op->node->width))
		return false;

	int64_t order_size = (int64_t)op->machine->key.size;
	struct support support = has_support(op) ? bound_support(op->machine, row) : (struct support){ 0 };
	struct entry *entry =
		key_add_row(op, row, op->node->width) && (!has_support(op) || !is_whole(op) ||
							  key_add_bytes(op, (const uint8_t *)&support, sizeof support))
			? key_enter(op, rows, weight)
			: NULL;

	if (entry)
		entry->words[ORDER_SIZE] = order_size;
	if (entry && has_support(op) && (weight < 0) == (op->node->mode == STREAM_MODE_DELETES))
		memcpy(entry->words + SUPPORT, &support, sizeof support);
	return entry && (!bag_is_littered(rows) || bag_sweep(rows, op_error(op)));
}

static int64_t copies_of(const struct op *op, const struct entry *entry)
{
	return op->node->mode == STREAM_MODE_DELETES ? -entry->words[0] : entry->words[0];
}

static struct grade grade_of(const struct op *op, const struct entry *entry)
{
	struct verdict verdict = ((const struct streamer *)op)->verdict;
	struct support support;

	if (!has_support(op))
		return GRADE(verdict.quality);
	memcpy(&support, entry->words + SUPPORT, sizeof support);
	return bound_grade(op->machine, verdict, support);
}

static bool send_sorted(struct op *op, struct sorter *sorter)
{
	const struct bag *rows = &op->bags[ROWS];

	for (size_t i = 0; i < sorter->count; i++) {
		const struct sorted *sorted = sorter_row(sorter, i);
		link_t link;

		memcpy(&link, sorted->bytes + sorted->key_size, sizeof link);

		const struct entry *entry = bag_at(rows, link);

		tuple_get_row(sorted->bytes + entry->words[ORDER_SIZE], op->row, op->node->width);
		if (!(op->parent ? pass_up(op, copies_of(op, entry))
				 : print(op, op->row, copies_of(op, entry), grade_of(op, entry))))
			return false;
	}
	return true;
}

/* `count` is set to the different rows sent. */
static bool send(struct op *op, size_t *count)
{
	struct sorter sorter = { -1, .budget = op->machine->budget };
	struct bag *rows = &op->bags[ROWS];
	struct buffer *key = &op->machine->key;
	bool good = true;

	for (struct entry *entry = tally_at(&rows->tally, 0); good && entry; entry = tally_next(&rows->tally, entry)) {
		link_t link = bag_link(rows, entry);

		key_begin(op);
		good = copies_of(op, entry) <= 0 ||
		       (key_add_bytes(op, bag_key(rows, entry), entry->key_size) &&
			key_add_bytes(op, (const uint8_t *)&link, sizeof link) &&
			sorter_add(&sorter, key->bytes, entry->key_size, sizeof link, op_error(op)));
	}
	good = good && sorter_sort(&sorter, op_error(op)) && send_sorted(op, &sorter);
	*count = sorter.count;
	sorter_free(&sorter);
	if (!is_whole(op))
		bag_clear(rows);
	return good;
}

static bool print_other(struct op *op, size_t *count)
{
	const struct circuit *circuit = op->machine->circuit;
	const struct value *row;

	if (!circuit->other_from || !group_other(op->machine->ops[circuit->other_from->place], &row))
		return true;
	for (size_t i = 0; i < op->node->width; i++)
		op->row[i] = expr_evaluate(circuit->other_outputs.items[i], op_over(op, row));
	++*count;
	return !op->machine->evaluation.failed && print(op, op->row, 1, GRADE(QUALITY_OTHER));
}

bool stream_answer(struct op *op, struct tick tick)
{
	struct machine *machine = op->machine;
	struct sink *sink = machine->sink;
	size_t count;

	((struct streamer *)op)->unchanged = true;
	((struct streamer *)op)->verdict =
		quality_at(machine, op->node->mode == STREAM_MODE_COUNTED ? machine->clock + 1 : machine->now);
	tick.quality = ((struct streamer *)op)->verdict.quality;
	if (!begin(op, tick) || !send(op, &count) || !print_other(op, &count) || !sink->end(sink, op_error(op)))
		return false;
	if (tick.quality >= QUALITY_ESTIMATED && !tick.provisional) {
		machine->inexact = true;
		if (!count && !machine->plan->heading.events)
			sink_report_empty(machine->notices, machine->now - machine->lead, tick.quality);
	}
	return true;
}

bool stream_is_unchanged(const struct op *op)
{
	return ((const struct streamer *)op)->unchanged;
}

bool stream_repeat(struct op *op, int64_t ticks)
{
	const struct bag *rows = &op->bags[ROWS];

	tally_for_each(&rows->tally, entry) {
		int64_t copies;

		if (__builtin_mul_overflow(copies_of(op, entry), ticks, &copies))
			return error_set(op_error(op), ERROR_RUNTIME, "overflow: a subquery has more than 2^63 rows");
		tuple_get_row(bag_key(rows, entry) + entry->words[ORDER_SIZE], op->row, op->node->width);
		if (copies > 0 && !pass_up(op, copies))
			return false;
	}
	return true;
}

int64_t stream_first_answer(const struct op *op)
{
	const struct traits *traits = &op->machine->circuit->traits;

	return traits->since && !traits->range && !traits->unbounded && !traits->counted ? traits->since + 1 : 0;
}

/* Stored answers say nothing of time that was not watched, so a subquery over them has no zeros for it. */
static bool is_gap_in_history(const struct op *op)
{
	const struct machine *machine = op->machine;

	return machine->plan->recalls && op->node->empty_after &&
	       !coverage_of_window(&machine->coverage, machine->now - op->node->empty_after, machine->now).watched;
}

static bool tick(struct op *op)
{
	const struct machine *machine = op->machine;
	const struct traits *traits = &machine->circuit->traits;
	int64_t end = machine->now, start = traits->range ? end - traits->range : INT64_MAX;
	size_t count;

	if (op->node->mode == STREAM_MODE_PASS || op->node->mode > STREAM_MODE_WHOLE)
		return true;
	if (op->parent)
		return (is_whole(op) && is_gap_in_history(op)) || send(op, &count);
	if (traits->since)
		start = MIN(start, traits->since);
	if (traits->unbounded || traits->counted || start == INT64_MAX)
		start = TICK_NO_START;
	/* Time that was not watched has no zeros to print, and neither has that before SINCE. */
	if (is_whole(op) && (end < stream_first_answer(op) ||
			     (start != TICK_NO_START && (machine->live || machine->plan->recalls) && traits->range &&
			      !coverage_of_window(&machine->coverage, start, end).watched)))
		return true;
	return stream_answer(op, (struct tick){ start, .end = end });
}

/* Live, the root answers every tick, so that an answer that has become empty is known to be. */
static bool is_due(const struct op *op)
{
	return op->node->mode != STREAM_MODE_PASS && op->node->mode <= STREAM_MODE_WHOLE &&
	       (bag_count(&op->bags[ROWS]) || (op->machine->live && !op->parent));
}

const struct op_type stream_op = { sizeof(struct streamer), start, push, NULL, tick, .is_due = is_due };
