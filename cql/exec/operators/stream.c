/* Turns an answer into a stream: the rows that it gained or lost since the last tick, or all of them. At the root the
 * stream is printed. */
#include <sys/param.h>

#include "cql/exec/accuracy/error_bound.h"
#include "cql/exec/accuracy/quality.h"

enum { ROWS }; /* Z-sets: the answer, or its changes */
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
	const struct basis *basis = &op->scheduler->circuit->basis;

	return !op->parent && basis->counts + basis->sums + basis->shares;
}

static void start(struct op *op, struct arena *arena)
{
	op_set_up_zset(op, ROWS, has_support(op) ? ROW_WORDS : SUPPORT, false);
	((struct streamer *)op)->printed = arena_new(arena, struct value, op->node->width + 1);
}

static bool print(struct op *op, const struct value *row, int64_t copies, struct grade grade)
{
	struct value *printed = ((struct streamer *)op)->printed;
	struct sink *sink = op->scheduler->sink;

	if (op->node->mode == STREAM_MODE_COUNTED) {
		printed[0] = value_integer(TYPE_INT, op->scheduler->row_number);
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
	op->row[op->node->width] = value_integer(TYPE_TIME, op->scheduler->clock - op->scheduler->lead);
	return op_emit(op, op->row, copies);
}

static bool begin(struct op *op, struct tick tick)
{
	const struct scheduler *scheduler = op->scheduler;

	tick.start -= tick.start && tick.start != TICK_NO_START ? scheduler->lead : 0;
	tick.end -= tick.end ? scheduler->lead : 0;
	return scheduler->sink->begin(scheduler->sink, &tick, op_error(op));
}

bool stream_flush(struct op *op)
{
	struct streamer *self = (struct streamer *)op;
	bool open = self->open;

	self->open = false;
	return !open || op->scheduler->sink->end(op->scheduler->sink, op_error(op));
}

/* A row that a tick made is as good as that tick. One that is a packet is exact, whatever others were lost. */
static bool print_plain(struct op *op, const struct value *row, int64_t weight)
{
	struct streamer *self = (struct streamer *)op;
	struct scheduler *scheduler = op->scheduler;

	if (self->open && self->tick.end != scheduler->clock && !stream_flush(op))
		return false;
	if (!self->open) {
		self->verdict = quality_at(scheduler, MAX(scheduler->now, scheduler->clock + 1));
		if (scheduler->clock >= scheduler->now)
			self->verdict.quality = self->verdict.sample_error.count ? QUALITY_ESTIMATED : QUALITY_EXACT;
		self->tick = (struct tick){ scheduler->clock, scheduler->clock, .quality = self->verdict.quality };
		self->open = true;
		scheduler->inexact |= self->tick.quality >= QUALITY_ESTIMATED;
		if (!begin(op, self->tick))
			return false;
	}
	if (scheduler->clock >= scheduler->now && scheduler->passing.quality > self->verdict.quality) {
		scheduler->inexact |= scheduler->passing.quality >= QUALITY_ESTIMATED;
		return print(op, row, weight, scheduler->passing);
	}
	if (self->verdict.quality == QUALITY_EXACT)
		return print(op, row, weight, GRADE(QUALITY_EXACT));
	return print(op, row, weight, bound_grade(scheduler, self->verdict, bound_support(scheduler, row)));
}

/* Rows that differ only in what they are ordered by are the same to ISTREAM. */
static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct zset *rows = &op->zsets[ROWS];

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

	int64_t order_size = (int64_t)op->scheduler->key.size;
	struct support support = has_support(op) ? bound_support(op->scheduler, row) : (struct support){ 0 };
	struct entry *entry =
		key_add_row(op, row, op->node->width) && (!has_support(op) || !is_whole(op) ||
							  key_add_bytes(op, (const uint8_t *)&support, sizeof support))
			? key_enter(op, rows, weight)
			: NULL;

	if (entry)
		entry->words[ORDER_SIZE] = order_size;
	if (entry && has_support(op) && (weight < 0) == (op->node->mode == STREAM_MODE_DELETES))
		memcpy(entry->words + SUPPORT, &support, sizeof support);
	return entry && (!zset_is_littered(rows) || zset_sweep(rows, op_error(op)));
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
	return bound_grade(op->scheduler, verdict, support);
}

static bool send_sorted(struct op *op, struct sorter *sorter)
{
	const struct zset *rows = &op->zsets[ROWS];

	for (size_t i = 0; i < sorter->count; i++) {
		const struct sorted *sorted = sorter_row(sorter, i);
		link_t link;

		memcpy(&link, sorted->bytes + sorted->key_size, sizeof link);

		const struct entry *entry = zset_at(rows, link);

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
	struct sorter sorter = { -1, .budget = op->scheduler->budget };
	struct zset *rows = &op->zsets[ROWS];
	struct buffer *key = &op->scheduler->key;
	bool good = true;

	for (struct entry *entry = hash_table_at(&rows->hash_table, 0); good && entry;
	     entry = hash_table_next(&rows->hash_table, entry)) {
		link_t link = zset_link(rows, entry);

		key_begin(op);
		good = copies_of(op, entry) <= 0 ||
		       (key_add_bytes(op, zset_key(rows, entry), entry->key_size) &&
			key_add_bytes(op, (const uint8_t *)&link, sizeof link) &&
			sorter_add(&sorter, key->bytes, entry->key_size, sizeof link, op_error(op)));
	}
	good = good && sorter_sort(&sorter, op_error(op)) && send_sorted(op, &sorter);
	*count = sorter.count;
	sorter_free(&sorter);
	if (!is_whole(op))
		zset_clear(rows);
	return good;
}

static bool print_other(struct op *op, size_t *count)
{
	const struct circuit *circuit = op->scheduler->circuit;
	const struct value *row;

	if (!circuit->other_from || !group_other(op->scheduler->ops[circuit->other_from->place], &row))
		return true;
	for (size_t i = 0; i < op->node->width; i++)
		op->row[i] = expr_evaluate(circuit->other_outputs.items[i], op_over(op, row));
	++*count;
	return !op->scheduler->evaluation.failed && print(op, op->row, 1, GRADE(QUALITY_OTHER));
}

bool stream_answer(struct op *op, struct tick tick)
{
	struct scheduler *scheduler = op->scheduler;
	struct sink *sink = scheduler->sink;
	size_t count;

	((struct streamer *)op)->unchanged = true;
	((struct streamer *)op)->verdict =
		quality_at(scheduler, op->node->mode == STREAM_MODE_COUNTED ? scheduler->clock + 1 : scheduler->now);
	tick.quality = ((struct streamer *)op)->verdict.quality;
	if (!begin(op, tick) || !send(op, &count) || !print_other(op, &count) || !sink->end(sink, op_error(op)))
		return false;
	if (tick.quality >= QUALITY_ESTIMATED && !tick.provisional) {
		scheduler->inexact = true;
		if (!count && !scheduler->plan->heading.events)
			sink_report_empty(scheduler->notices, scheduler->now - scheduler->lead, tick.quality);
	}
	return true;
}

bool stream_is_unchanged(const struct op *op)
{
	return ((const struct streamer *)op)->unchanged;
}

bool stream_repeat(struct op *op, int64_t ticks)
{
	const struct zset *rows = &op->zsets[ROWS];

	hash_table_for_each(&rows->hash_table, entry)
	{
		int64_t copies;

		if (__builtin_mul_overflow(copies_of(op, entry), ticks, &copies))
			return error_set(op_error(op), ERROR_RUNTIME, "overflow: a subquery has more than 2^63 rows");
		tuple_get_row(zset_key(rows, entry) + entry->words[ORDER_SIZE], op->row, op->node->width);
		if (copies > 0 && !pass_up(op, copies))
			return false;
	}
	return true;
}

int64_t stream_first_answer(const struct op *op)
{
	const struct traits *traits = &op->scheduler->circuit->traits;

	return traits->since && !traits->range && !traits->unbounded && !traits->counted ? traits->since + 1 : 0;
}

/* Stored answers say nothing of time that was not watched, so a subquery over them has no zeros for it. */
static bool is_gap_in_history(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;

	return scheduler->plan->reads_history && op->node->empty_after &&
	       !coverage_of_window(&scheduler->coverage, scheduler->now - op->node->empty_after, scheduler->now)
			.watched;
}

static bool tick(struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;
	const struct traits *traits = &scheduler->circuit->traits;
	int64_t end = scheduler->now, start = traits->range ? end - traits->range : INT64_MAX;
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
			     (start != TICK_NO_START && (scheduler->live || scheduler->plan->reads_history) &&
			      traits->range && !coverage_of_window(&scheduler->coverage, start, end).watched)))
		return true;
	return stream_answer(op, (struct tick){ start, .end = end });
}

/* Live, the root answers every tick, so that an answer that has become empty is known to be. */
static bool is_due(const struct op *op)
{
	return op->node->mode != STREAM_MODE_PASS && op->node->mode <= STREAM_MODE_WHOLE &&
	       (zset_count(&op->zsets[ROWS]) || (op->scheduler->live && !op->parent));
}

const struct op_type stream_op = { sizeof(struct streamer), start, push, NULL, tick, .is_due = is_due };
