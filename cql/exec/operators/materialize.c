/* Adds up the changes to an answer. At each tick it sends the whole answer, or the rows that it gained or lost since
 * the last. */
#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"
#include "cql/exec/memory/evict.h"
#include "cql/exec/time/idle_skip.h"

enum { DROPPED }; /* marks: the weight of the evicted rows that have yet to leave */

#define NULL_WORD INT64_MIN

/* A whole answer is keyed by all its columns. To ISTREAM and DSTREAM, rows are the same if they show the same, so there
 * the numbers that an error bound needs are words of the entry. */
struct materialize {
	struct op op;
	size_t first_hidden, hidden_count;
	bool unchanged; /* no row has come or gone since the last answer */
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "keep %s", node->mode >= STREAM_MODE_WHOLE ? "the answer" : "the changes to the answer");
}

static bool is_whole(const struct op *op)
{
	return op->node->mode >= STREAM_MODE_WHOLE;
}

/* The STREAM or OUTPUT that it serves. */
static struct op *reader_of(const struct op *op)
{
	return op->parent->node->kind == NODE_SORT ? op->parent->parent : op->parent;
}

static void start(struct op *op, struct arena *arena)
{
	struct materialize *self = OP_OWNER(struct materialize, op);
	const struct error_basis *basis = &op->scheduler->circuit->error_basis;

	self->first_hidden = basis->first;
	self->hidden_count = is_whole(op) || reader_of(op)->parent ? 0 : basis->counts + basis->sums + basis->shares;
	op_make_zsets(op, arena, 1);
	op->zsets->table.word_count += self->hidden_count;
	op_make_output(op, arena);
	for (size_t i = op->node->width; !is_whole(op) && i < op->out.width; i++)
		vector_fill(&op->out.columns[i], &(struct value){ 0 }, op->scheduler->capacity);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct materialize *self = OP_OWNER(struct materialize, op);
	struct row_keys *keys = &op->scheduler->keys;
	int64_t *words[HASH_TABLE_BATCH];

	(void)side;
	self->unchanged = false;
	for (size_t first = 0; first < rows->count; first += keys->count) {
		if (!row_keys_encode(keys, rows->columns, is_whole(op) ? op->out.width : op->node->width, first,
				     rows->count, op_error(op)) ||
		    !zset_enter_all(op->zsets, keys->keys, keys->count, words, op_error(op)))
			return false;
		for (size_t i = 0, row = first; i < keys->count; i++, row++) {
			int64_t weight = *words[i] + rows->weights[row];
			int64_t evicted = op->marks[DROPPED] ? MAX(-weight, 0) : 0;
			bool shown = (rows->weights[row] < 0) == (op->node->mode == STREAM_MODE_DELETES);

			op->marks[DROPPED] -= evicted;
			zset_weigh(op->zsets, entry_of_words(words[i]), weight + evicted);
			for (size_t hidden = 0; shown && hidden < self->hidden_count; hidden++) {
				const struct vector *column = &rows->columns[self->first_hidden + hidden];

				words[i][1 + hidden] = column->nulls[row] ? NULL_WORD : column->integers[row];
			}
		}
	}
	return !zset_needs_sweep(op->zsets) || zset_sweep(op->zsets, op_error(op));
}

static bool forget_changes(struct op *op)
{
	zset_clear(op->zsets);
	return true;
}

static bool send_changes(struct op *op)
{
	struct materialize *self = OP_OWNER(struct materialize, op);
	const struct entry *entry = hash_table_at(&op->zsets->table, op->cursor.offset);
	struct row_batch *out = &op->out;
	const uint8_t *tuples[BATCH_ROWS];

	for (out->count = 0; entry && out->count < op->scheduler->capacity;
	     entry = hash_table_next(&op->zsets->table, entry)) {
		int64_t copies = op->node->mode == STREAM_MODE_DELETES ? -entry->words[0] : entry->words[0];

		for (size_t i = 0; i < self->hidden_count; i++) {
			const struct vector *column = &out->columns[self->first_hidden + i];
			struct value value = value_integer(entry->words[1 + i] == NULL_WORD ? TYPE_NULL : column->type,
							   entry->words[1 + i]);

			vector_set(column, out->count, &value);
		}
		tuples[out->count] = zset_key(op->zsets, entry);
		out->weights[out->count] = copies;
		out->count += copies > 0;
	}
	row_keys_decode(tuples, out->count, out->columns, op->node->width, 0);
	op->cursor.offset = entry ? hash_table_offset(&op->zsets->table, entry) : 0;
	return op_send(op, out, entry ? send_changes : forget_changes);
}

static bool tick(struct op *op)
{
	OP_OWNER(struct materialize, op)->unchanged = true;
	op->cursor.offset = 0;
	if (op->marks[DROPPED])
		op_lose(op, op_tick_in_hand(op));
	if (!op->node->on_demand && op->scheduler->now > op->last_tick)
		return true;
	if (is_whole(op))
		return op_send_zset(op, op->zsets, 1, 0, NULL);
	return quality_may_invent(op) ? forget_changes(op) : send_changes(op);
}

static int64_t next_tick(const struct op *op)
{
	return op_tick_if(op, zset_count(op->zsets));
}

/* A subquery's rows can be sent for many ticks at once, if they all end up in the same place. */
static int64_t idle_in_subquery(const struct op *stream, int64_t first)
{
	const struct op *above = stream->parent;

	if (!stream->node->time_unused)
		return 0;
	if (idle_counts_only_at_end(stream))
		return INT64_MAX;
	while (above->node->kind == NODE_MAP || above->node->kind == NODE_INDEX_JOIN)
		above = above->parent;
	if (above->node->grouping.partial)
		return schedule_next(&above->node->schedule, first - 1);
	return above->node->kind == NODE_WINDOW || above->node->kind == NODE_WINDOW_BOUNDS
		       ? roundup(first, above->node->window.pane)
		       : 0;
}

static int64_t idle_until(const struct op *op, int64_t first)
{
	const struct op *reader = reader_of(op);

	if (op->node->mode != STREAM_MODE_WHOLE || op->node->schedule.count > 1)
		return 0;
	if (reader->parent)
		return reader == op->parent ? MIN(idle_in_subquery(reader, first), op->last_tick) : 0;
	return MIN(MAX(circuit_first_answer(op->scheduler->circuit),
		       OP_OWNER(const struct materialize, op)->unchanged ? op->scheduler->wanted : 0),
		   op->last_tick);
}

/* The root's own answers are not needed, or they would not be idle. */
static bool repeat(struct op *op, int64_t ticks)
{
	if (reader_of(op)->parent)
		return scheduler_call(op, NULL) && op_send_zset(op, op->zsets, ticks, 0, NULL);
	if (op_next_tick(op) >= circuit_first_answer(op->scheduler->circuit)) {
		op->scheduler->skipped_answers = ticks;
		op->scheduler->last_skipped = op->scheduler->clock + 1;
	}
	return true;
}

static bool evict(struct op *op)
{
	op_lose(op, op_tick_in_hand(op));
	if (!is_whole(op)) {
		zset_free(op->zsets);
		return true;
	}
	zset_for_each(op->zsets, entry)
		op->marks[DROPPED] += entry->words[0];

	bool good = evict_rows(op, op->zsets, -1, &(struct exprs){ 0 }, NULL);

	zset_for_each(op->zsets, entry)
		op->marks[DROPPED] -= entry->words[0];
	return good;
}

static bool sweep(struct op *op)
{
	return zset_sweep(op->zsets, op_error(op));
}

static op_step *relief(const struct op *op, bool lossy)
{
	if (evict_is_worth_sweeping(op->zsets))
		return sweep;
	return lossy && zset_count(op->zsets) > 1 && !(is_whole(op) && evict_rows_expire(op->node)) ? evict : NULL;
}

static bool reset(struct op *op)
{
	op->marks[DROPPED] = 0;
	return true;
}

const struct op_type materialize_op = { .size = sizeof(struct materialize),
					.describe = describe,
					.start = start,
					.push = push,
					.tick = tick,
					.next_tick = next_tick,
					.idle_until = idle_until,
					.repeat = repeat,
					.relief = relief,
					.reset = reset };
