/* docs/store.md gives the bytes. They are kept on disk, so a change needs a new version of the store. */
#include "cql/exec/sink/result_block.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "cql/types/tuple.h"

/* The byte before a tick or a row also holds its quality. */
enum {
	MARK_QUALITY = 0x0f,
	MARK_ROW = 0x10,
	MARK_TICK = 0x20,
	MARK_PROVISIONAL = 0x30,
	MARK_END = 0x40,
	MARK_BOUNDED_ROW = 0x50 /* its error follows its values */
};
enum { FLAG_WINDOWED = 1, FLAG_GRADED = 2, FLAG_STREAMED = 4, FLAG_EVENTS = 8, FLAG_ALL = 15 };
enum { COLUMN_CODES = 3 }; /* type, unit, role */
enum { DOUBLED = 0x80 };   /* a flag in the role's byte */

_Static_assert(QUALITY_OTHER == 4 && TYPE_MAC == 8 && UNIT_TCP_FLAGS == 8 && ROLE_COUNTER == 2,
	       "stored blocks and headings hold these numbers");

enum { NO_MARK };

static bool record_values(struct recorder *recorder, int mark, const struct value *values, size_t count,
			  struct error *error)
{
	size_t room = 1 + count * TUPLE_VALUE_SIZE;

	for (size_t i = 0; i < count; i++)
		room += values[i].type == TYPE_TEXT ? values[i].text.length : 0;

	uint8_t *to = buffer_extend(&recorder->bytes, room, recorder->budget, error);

	if (!to)
		return false;
	if (mark != NO_MARK)
		*to++ = (uint8_t)mark;
	for (size_t i = 0; i < count; i++)
		to = tuple_put(to, &values[i]);
	recorder->bytes.size = (size_t)(to - recorder->bytes.bytes);
	return true;
}

static bool record_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct recorder *recorder = CONTAINER_OF(sink, struct recorder, sink);
	struct value bounds[2] = { [1] = value_integer(TYPE_TIME, tick->end) };

	if (tick->start != TICK_NO_START)
		bounds[0] = value_integer(TYPE_TIME, tick->start);
	recorder->bytes.size = recorder->pending.size; /* drops a tick that failed half-way */
	recorder->tick = *tick;
	recorder->tick_rows = 0;
	return record_values(recorder, (tick->provisional ? MARK_PROVISIONAL : MARK_TICK) | (int)tick->quality, bounds,
			     2, error);
}

static bool record_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct recorder *recorder = CONTAINER_OF(sink, struct recorder, sink);

	recorder->tick.quality = MAX(recorder->tick.quality, grade.quality);
	recorder->tick_rows++;
	return record_values(recorder, (grade.bounded ? MARK_BOUNDED_ROW : MARK_ROW) | (int)grade.quality, values,
			     recorder->column_count, error) &&
	       (!grade.bounded ||
		record_values(recorder, NO_MARK, &(struct value){ .type = TYPE_FLOAT, .real = grade.error }, 1, error));
}

static bool record_end(struct sink *sink, struct error *error)
{
	struct recorder *recorder = CONTAINER_OF(sink, struct recorder, sink);
	const struct tick *tick = &recorder->tick;
	struct block *pending = &recorder->pending;

	if (!record_values(recorder, MARK_END, NULL, 0, error))
		return false;
	if (!pending->size) {
		pending->start = tick->start == TICK_NO_START ? tick->end : tick->start;
		pending->first_end = tick->end;
	}
	pending->last_end = tick->end;
	pending->rows += recorder->tick_rows;
	pending->quality = MAX(pending->quality, tick->quality);
	pending->last_tick = pending->size;
	pending->size = recorder->bytes.size;
	return true;
}

void recorder_start(struct recorder *recorder, size_t column_count, struct budget *budget)
{
	*recorder = (struct recorder){ .sink = { .begin = record_begin, .row = record_row, .end = record_end },
				       .column_count = column_count,
				       .budget = budget };
}

/* Leaves only the ended ticks in the recorder's bytes, in an allocation of just their size. */
static bool split_off_open_tick(struct recorder *recorder, struct buffer *open, struct error *error)
{
	size_t ended = recorder->pending.size, size = recorder->bytes.size - ended;

	if (size) {
		if (!buffer_extend(open, size, recorder->budget, error))
			return false;
		memcpy(open->bytes, recorder->bytes.bytes + ended, size);
	}
	if (!buffer_resize(&recorder->bytes, ended, recorder->budget, error))
		return false;
	recorder->bytes.size = ended;
	return true;
}

bool recorder_take(struct recorder *recorder, struct block **block, struct error *error)
{
	struct buffer open = { 0 };

	*block = NULL;
	if (!recorder->pending.size)
		return true;

	struct block *taken = malloc(sizeof *taken);

	if (!taken)
		return error_no_memory(error);
	if (!split_off_open_tick(recorder, &open, error)) {
		buffer_free(&open, recorder->budget);
		free(taken);
		return false;
	}
	*taken = recorder->pending;
	taken->references = 1;
	taken->budget = recorder->budget;
	taken->bytes = recorder->bytes.bytes;
	taken->mapped = recorder->bytes.mapped;
	recorder->bytes = open;
	recorder->pending = (struct block){ 0 };
	*block = taken;
	return true;
}

void recorder_free(struct recorder *recorder)
{
	if (recorder->budget)
		buffer_free(&recorder->bytes, recorder->budget);
	recorder->pending = (struct block){ 0 };
}

struct block *block_hold(struct block *block)
{
	block->references++;
	return block;
}

void block_release(struct block *block)
{
	if (!block || --block->references)
		return;
	buffer_free(&(struct buffer){ .bytes = block->bytes, .capacity = block->size, .mapped = block->mapped },
		    block->budget);
	free(block);
}

static bool damaged(const char *what, struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "%s is damaged", what);
}

struct player {
	const uint8_t *at, *end; /* `at` is NULL after damage */
	const struct heading *heading;
	struct value *values;
};

static bool take_mark(struct player *player, int mark, enum quality *quality)
{
	if (player->at == player->end || *player->at < mark || *player->at > mark + QUALITY_OTHER)
		return false;
	*quality = *player->at++ & MARK_QUALITY;
	return true;
}

static bool take_value(struct player *player, enum type type, struct value *value)
{
	player->at = tuple_read(player->at, player->end, type, value);
	return player->at;
}

static bool take_tick(struct player *player, struct tick *tick)
{
	struct value start, end;

	tick->provisional = take_mark(player, MARK_PROVISIONAL, &tick->quality);
	if (!(tick->provisional || take_mark(player, MARK_TICK, &tick->quality)) ||
	    !take_value(player, TYPE_TIME, &start) || !take_value(player, TYPE_TIME, &end) || end.type == TYPE_NULL)
		return false;
	tick->start = start.type == TYPE_NULL ? TICK_NO_START : start.integer;
	tick->end = end.integer;
	return true;
}

static bool play_tick(struct player *player, struct sink *sink, struct error *error)
{
	static const char what[] = "a block of answers";
	struct value bound = { 0 };
	struct grade grade;
	struct tick tick;

	if (!take_tick(player, &tick))
		return damaged(what, error);
	if (!sink->begin(sink, &tick, error))
		return false;
	while ((grade.bounded = take_mark(player, MARK_BOUNDED_ROW, &grade.quality)) ||
	       take_mark(player, MARK_ROW, &grade.quality)) {
		for (size_t i = 0; i < player->heading->count; i++)
			if (!take_value(player, player->heading->columns[i].type, &player->values[i]))
				return damaged(what, error);
		if (grade.bounded && (!take_value(player, TYPE_FLOAT, &bound) || bound.type == TYPE_NULL))
			return damaged(what, error);
		grade.error = grade.bounded ? bound.real : 0;
		if (!sink->row(sink, player->values, grade, error))
			return false;
	}
	if (player->at == player->end || *player->at++ != MARK_END)
		return damaged(what, error);
	return sink->end(sink, error);
}

bool block_play(const uint8_t *bytes, size_t size, const struct heading *heading, struct sink *sink,
		struct error *error)
{
	if (!size)
		return true;

	struct player player = { .at = bytes,
				 .end = bytes + size,
				 .heading = heading,
				 .values = calloc(heading->count + 1, sizeof(struct value)) };
	bool good = true;

	if (!player.values)
		return error_no_memory(error);
	while (good && player.at < player.end)
		good = play_tick(&player, sink, error);
	free(player.values);
	return good;
}

bool heading_encode(const struct heading *heading, struct buffer *bytes, struct budget *budget, struct error *error)
{
	size_t size = 1;

	for (size_t i = 0; i < heading->count; i++)
		size += COLUMN_CODES + strlen(heading->columns[i].name) + 1;

	uint8_t *to = buffer_extend(bytes, size, budget, error);

	if (!to)
		return false;
	*to++ = heading->windowed * FLAG_WINDOWED | heading->graded * FLAG_GRADED | heading->streamed * FLAG_STREAMED |
		heading->events * FLAG_EVENTS;
	for (size_t i = 0; i < heading->count; i++) {
		const struct heading_column *column = &heading->columns[i];

		*to++ = column->type;
		*to++ = column->unit;
		*to++ = column->role | column->doubled * DOUBLED;
		to = mempcpy(to, column->name, strlen(column->name) + 1);
	}
	return true;
}

/* 0 if the bytes are damaged. */
static size_t count_columns(const uint8_t *at, const uint8_t *end)
{
	size_t count = 0;

	for (; at < end; at++, count++) {
		if (end - at <= COLUMN_CODES || at[0] > TYPE_MAC || at[1] > UNIT_TCP_FLAGS ||
		    (at[2] & ~DOUBLED) > ROLE_COUNTER)
			return 0;
		at = memchr(at + COLUMN_CODES, 0, (size_t)(end - at - COLUMN_CODES));
		if (!at)
			return 0;
	}
	return count;
}

struct heading *heading_decode(const uint8_t *bytes, size_t size, struct error *error)
{
	size_t count = size && *bytes <= FLAG_ALL ? count_columns(bytes + 1, bytes + size) : 0;

	if (!count) {
		damaged("the list of an answer's columns", error);
		return NULL;
	}

	struct heading *heading = malloc(sizeof *heading + count * sizeof(struct heading_column) + size);

	if (!heading) {
		error_no_memory(error);
		return NULL;
	}

	struct heading_column *columns = (struct heading_column *)(heading + 1);
	const uint8_t *at = memcpy(columns + count, bytes + 1, size - 1);

	*heading = (struct heading){ .columns = columns,
				     .count = count,
				     .windowed = *bytes & FLAG_WINDOWED,
				     .graded = *bytes & FLAG_GRADED,
				     .streamed = *bytes & FLAG_STREAMED,
				     .events = *bytes & FLAG_EVENTS };
	for (size_t i = 0; i < count; i++) {
		columns[i] = (struct heading_column){ .name = (const char *)at + COLUMN_CODES,
						      .type = at[0],
						      .unit = at[1],
						      .role = at[2] & ~DOUBLED,
						      .doubled = at[2] & DOUBLED };
		at += COLUMN_CODES + strlen(columns[i].name) + 1;
	}
	return heading;
}
