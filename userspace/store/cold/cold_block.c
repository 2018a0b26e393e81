/* docs/store.md gives the bytes. They are kept on disk, so a change needs a new version of the store. */
#include "userspace/store/cold/cold_block.h"

#include <stdlib.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "userspace/store/cold/slab_reader.h"
#include "userspace/store/cold/slab_writer.h"

enum { TICK_LIMIT = 1 << 18 };

/* What the summary stores of each tick, as one list of numbers for each field. Those before FIELD_LENGTH are stored as
 * differences from the tick before. */
enum tick_field { FIELD_END, FIELD_ID, FIELD_BATCH, FIELD_LENGTH, FIELD_MARKS, FIELD_ROWS, FIELD_COUNT };
enum { MARK_QUALITY = 7, MARK_WORST_SHIFT = 3, MARK_PROVISIONAL = 0x40, MARK_NO_START = 0x80 };

struct block_packer {
	struct sink sink;
	struct packer packer;
	struct slab_writer *slab;
	size_t slab_rows, waiting;
	struct buffer summaries, *body, fields[FIELD_COUNT];
	struct pause *pause;
	const struct cold_member *member;
	struct cold_tick current;
	size_t tick_count;
};

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct block_packer *block_packer = CONTAINER_OF(sink, struct block_packer, sink);

	block_packer->current = (struct cold_tick){ .tick = *tick, .worst = tick->quality };
	return ++block_packer->tick_count <= TICK_LIMIT ||
	       error_set(error, ERROR_RUNTIME, "a cold block cannot hold more than %d ticks", TICK_LIMIT);
}

static bool flush(struct block_packer *block_packer)
{
	block_packer->waiting = 0;
	return slab_writer_pack(block_packer->slab, &block_packer->summaries, block_packer->body, block_packer->pause);
}

static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct block_packer *block_packer = CONTAINER_OF(sink, struct block_packer, sink);

	(void)error;
	block_packer->current.rows++;
	block_packer->current.worst = MAX(block_packer->current.worst, grade.quality);
	block_packer->waiting = slab_writer_add(block_packer->slab, values, grade, block_packer->current.tick.end);
	return block_packer->waiting < block_packer->slab_rows || flush(block_packer);
}

static bool end_tick(struct sink *sink, struct error *error)
{
	struct block_packer *block_packer = CONTAINER_OF(sink, struct block_packer, sink);
	const struct tick *tick = &block_packer->current.tick;
	bool has_start = tick->start != TICK_NO_START;
	const uint64_t fields[FIELD_COUNT] = {
		[FIELD_END] = (uint64_t)tick->end,
		[FIELD_ID] = (uint64_t)block_packer->member->id,
		[FIELD_BATCH] = block_packer->member->batch,
		[FIELD_LENGTH] = has_start ? (uint64_t)tick->end - (uint64_t)tick->start : 0,
		[FIELD_MARKS] = tick->quality | block_packer->current.worst << MARK_WORST_SHIFT |
				tick->provisional * MARK_PROVISIONAL | !has_start * MARK_NO_START,
		[FIELD_ROWS] = block_packer->current.rows,
	};

	(void)error;
	for (size_t i = 0; i < FIELD_COUNT; i++)
		pack_bytes(&block_packer->packer, &block_packer->fields[i], (const uint8_t *)&fields[i],
			   sizeof *fields);
	return !block_packer->packer.failed;
}

static void pack_ticks(struct block_packer *block_packer, struct buffer *to)
{
	size_t count = block_packer->tick_count;

	pack_varint(&block_packer->packer, to, count);
	for (size_t field = 0; field < FIELD_COUNT; field++) {
		uint64_t *numbers = (uint64_t *)block_packer->fields[field].bytes;
		size_t skipped = field < FIELD_LENGTH;

		if (skipped)
			pack_varint(&block_packer->packer, to, numbers[0]);
		for (size_t i = count - 1; skipped && i; i--)
			numbers[i] -= numbers[i - 1];
		if (count > skipped)
			pack_numbers(&block_packer->packer, to, numbers + skipped, count - skipped);
	}
}

bool cold_pack(const struct heading *heading, const struct cold_member *members, size_t count, size_t memory,
	       struct buffer *summary, struct buffer *body, struct pause *pause, struct error *error)
{
	struct block_packer block_packer = { .sink = { .begin = begin_tick, .row = add_row, .end = end_tick },
					     .body = body,
					     .pause = pause };
	size_t rows = 0;

	for (size_t i = 0; i < count; i++)
		rows += members[i].rows;
	/* Slabs of one size, so that the last is not a scrap. */
	block_packer.slab_rows = rows ? howmany(rows, howmany(rows, slab_writer_capacity(heading, memory))) : 1;
	packer_open(&block_packer.packer, error);
	block_packer.slab = slab_writer_open(heading, block_packer.slab_rows, &block_packer.packer);

	bool good = block_packer.slab;

	for (block_packer.member = members; good && block_packer.member < members + count; block_packer.member++)
		good = block_play(block_packer.member->bytes, block_packer.member->size, heading, &block_packer.sink,
				  error);
	good = good && (!block_packer.waiting || flush(&block_packer));
	if (good && !block_packer.tick_count) {
		error_set(error, ERROR_RUNTIME, "a cold block needs a tick");
		good = false;
	}
	if (good) {
		pack_ticks(&block_packer, summary);
		pack_varint(&block_packer.packer, summary, block_packer.slab_rows);
		pack_bytes(&block_packer.packer, summary, block_packer.summaries.bytes, block_packer.summaries.size);
	}
	for (size_t i = 0; i < FIELD_COUNT; i++)
		free(block_packer.fields[i].bytes);
	free(block_packer.summaries.bytes);
	slab_writer_close(block_packer.slab);
	packer_close(&block_packer.packer);
	return good && !block_packer.packer.failed;
}

struct cold_reader {
	const struct heading *heading;
	struct unpacker unpacker;
	struct slab_reader *slab;
	struct numbers numbers;
	struct buffer ticks, slab_ticks;
	uint64_t rows, slab_rows;
	bool needs_body;
	const struct row_merge *merge; /* or NULL */
	bool sends_all;

	/* The slab at hand holds the rows from `first` up to `last`. The slices are what follows it. */
	uint64_t first, last;
	struct slice summary, body, summaries, bodies;
	enum { SLAB_UNTRIED, SLAB_SKIPPED, SLAB_LOADED } state;
};

struct cold_reader *cold_open(const struct heading *heading, const struct search *search, const bool *wanted,
			      struct error *error)
{
	struct cold_reader *reader = calloc(1, sizeof *reader);

	if (reader) {
		reader->heading = heading;
		reader->unpacker = (struct unpacker){ .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX };
		reader->slab = slab_reader_open(heading, search, wanted, &reader->unpacker);
	}
	if (reader && reader->slab && reader->unpacker.zstd)
		return reader;
	cold_close(reader);
	error_no_memory(error);
	return NULL;
}

bool cold_merge(struct cold_reader *reader, const struct row_merge *plan, struct error *error)
{
	reader->merge = plan;
	return slab_reader_merge(reader->slab, plan) || error_no_memory(error);
}

void cold_close(struct cold_reader *reader)
{
	if (!reader)
		return;
	slab_reader_close(reader->slab);
	ZSTD_freeDCtx(reader->unpacker.zstd);
	free(reader->numbers.planes.bytes);
	free(reader->ticks.bytes);
	free(reader->slab_ticks.bytes);
	free(reader);
}

/* Fields come in the order of their enum. Returns whether the number makes sense. */
static bool set_field(struct cold_reader *reader, struct cold_tick *tick, enum tick_field field, uint64_t number)
{
	switch (field) {
	case FIELD_END:
		tick->tick.end = (int64_t)number;
		return true;
	case FIELD_ID:
		tick->id = (int64_t)number;
		return true;
	case FIELD_BATCH:
		tick->batch = number;
		return true;
	case FIELD_LENGTH:
		tick->tick.start = (int64_t)((uint64_t)tick->tick.end - number);
		return true;
	case FIELD_MARKS:
		tick->tick.quality = number & MARK_QUALITY;
		tick->worst = number >> MARK_WORST_SHIFT & MARK_QUALITY;
		tick->tick.provisional = number & MARK_PROVISIONAL;
		tick->tick.start = number & MARK_NO_START ? TICK_NO_START : tick->tick.start;
		return tick->tick.quality <= tick->worst && tick->worst <= QUALITY_OTHER;
	default:
		tick->first_row = reader->rows;
		tick->rows = number;
		reader->rows += number;
		return number <= UINT32_MAX;
	}
}

static bool unpack_ticks(struct cold_reader *reader, struct slice *from, struct cold_contents *contents)
{
	struct unpacker *unpacker = &reader->unpacker;
	size_t count = unpack_varint(unpacker, from, TICK_LIMIT);
	struct cold_tick *ticks = (struct cold_tick *)unpack_room(unpacker, &reader->ticks, count * sizeof *ticks);
	bool sound = count;

	if (!ticks)
		return false;
	reader->rows = 0;
	for (enum tick_field field = 0; sound && field < FIELD_COUNT; field++) {
		size_t skipped = field < FIELD_LENGTH;
		uint64_t number = skipped ? unpack_varint(unpacker, from, UINT64_MAX) : 0;

		if (count > skipped && !unpack_numbers(unpacker, from, &reader->numbers, count - skipped))
			return false;
		for (size_t i = 0; i < count; i++) {
			if (i >= skipped)
				number = number * skipped + numbers_at(&reader->numbers, i - skipped);
			sound &= set_field(reader, &ticks[i], field, number);
		}
	}
	for (size_t i = count; sound && i--;)
		ticks[i].last_end =
			i + 1 < count && ticks[i + 1].id == ticks[i].id ? ticks[i + 1].last_end : ticks[i].tick.end;
	*contents = (struct cold_contents){ .ticks = ticks, .count = count };
	return unpack_check(unpacker, sound);
}

bool cold_begin(struct cold_reader *reader, const struct buffer *summary, struct cold_contents *contents,
		struct error *error)
{
	struct unpacker *unpacker = &reader->unpacker;

	unpacker->error = error;
	unpacker->failed = false;
	if (!unpack_check(unpacker, summary->size))
		return false;

	struct slice from = { .at = summary->bytes, .end = summary->bytes + summary->size };

	if (!unpack_ticks(reader, &from, contents))
		return false;
	reader->slab_rows = unpack_varint(unpacker, &from, slab_row_limit(reader->heading));
	reader->summaries = from;
	reader->sends_all = false;
	reader->first = reader->last = 0;
	for (uint64_t row = 0; unpack_check(unpacker, reader->slab_rows) && row < reader->rows;
	     row += reader->slab_rows)
		contents->needs_body |= slab_reader_admits(reader->slab, unpack_part(unpacker, &from));
	reader->needs_body = contents->needs_body;
	return !unpacker->failed;
}

void cold_promise_all(struct cold_reader *reader)
{
	reader->sends_all = true;
}

/* The time of an answer's rows is the instant before its end. */
static bool may_merge(const struct cold_reader *reader, const struct tick *a, const struct tick *b)
{
	const struct row_merge *merge = reader->merge;

	return merge && merge->across_answers && reader->sends_all && a->end > 0 && b->end > 0 &&
	       (!merge->period || (a->end - 1) / merge->period == (b->end - 1) / merge->period);
}

/* `tick` is any that has a row in the slab. */
static bool load_slab(struct cold_reader *reader, const struct cold_tick *tick)
{
	while (tick->first_row > reader->first)
		tick--;

	size_t count = 1;

	while (tick[count - 1].first_row + tick[count - 1].rows < reader->last)
		count++;

	struct slab_tick *ticks =
		(struct slab_tick *)unpack_room(&reader->unpacker, &reader->slab_ticks, count * sizeof *ticks);

	if (!ticks)
		return false;
	for (size_t i = 0; i < count; i++)
		ticks[i] =
			(struct slab_tick){ .row_end =
						    MIN(tick[i].first_row + tick[i].rows, reader->last) - reader->first,
					    .end = tick[i].tick.end,
					    .stays_apart = !i || !may_merge(reader, &tick[i - 1].tick, &tick[i].tick) };
	return slab_reader_load(reader->slab, reader->summary, reader->body, ticks, count);
}

static bool reach(struct cold_reader *reader, const struct cold_tick *tick, uint64_t row)
{
	while (row >= reader->last && !reader->unpacker.failed) {
		reader->first = reader->last;
		reader->last = MIN(reader->last + reader->slab_rows, reader->rows);
		reader->summary = unpack_part(&reader->unpacker, &reader->summaries);
		reader->body = unpack_part(&reader->unpacker, &reader->bodies);
		reader->state = SLAB_UNTRIED;
	}
	if (reader->state == SLAB_UNTRIED && !reader->unpacker.failed)
		reader->state = slab_reader_admits(reader->slab, reader->summary) && load_slab(reader, tick)
					? SLAB_LOADED
					: SLAB_SKIPPED;
	return !reader->unpacker.failed;
}

static bool enter_body(struct cold_reader *reader, const struct buffer *body, struct error *error)
{
	reader->unpacker.error = error;
	if (!unpack_check(&reader->unpacker, body->size))
		return false;
	if (!reader->last)
		reader->bodies = (struct slice){ .at = body->bytes, .end = body->bytes + body->size };
	return true;
}

bool cold_unpack(struct cold_reader *reader, const struct buffer *body, struct error *error)
{
	return !reader->needs_body ||
	       (enter_body(reader, body, error) && reach(reader, (const struct cold_tick *)reader->ticks.bytes, 0) &&
		(reader->state != SLAB_LOADED || slab_reader_unpack(reader->slab)));
}

/* One of the sinks is NULL. */
static bool send_tick(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick,
		      struct sink *by_row, struct slab_sink *by_column, struct error *error)
{
	uint64_t end = tick->first_row + tick->rows;

	if (!reader->needs_body)
		return true;
	if (!enter_body(reader, body, error))
		return false;
	for (uint64_t row = tick->first_row; row < end; row = reader->last) {
		if (!reach(reader, tick, row))
			return false;

		size_t first = row - reader->first, last = MIN(end, reader->last) - reader->first;

		if (reader->state == SLAB_LOADED &&
		    !(by_row ? slab_reader_send(reader->slab, first, last, by_row)
			     : slab_reader_send_columns(reader->slab, first, last, by_column)))
			return false;
	}
	return true;
}

bool cold_send(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick, struct sink *sink,
	       struct error *error)
{
	return send_tick(reader, body, tick, sink, NULL, error);
}

bool cold_send_columns(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick,
		       struct slab_sink *sink, struct error *error)
{
	return send_tick(reader, body, tick, NULL, sink, error);
}

bool cold_play(struct cold_reader *reader, const struct buffer *body, const struct cold_tick *tick, struct sink *sink,
	       struct error *error)
{
	return sink->begin(sink, &tick->tick, error) && cold_send(reader, body, tick, sink, error) &&
	       sink->end(sink, error);
}
