#include "userspace/store/cold/slab_reader.h"

#include <stdlib.h>

#include "cql/types/tuple.h"
#include "userspace/store/cold/zone_map.h"

enum { ZSTD_BEST_RATIO = 1 << 16 }; /* 4 bytes can stand for 128 KiB */
enum { UNREAD = UINT8_MAX };        /* as a value's type */

struct column {
	enum type type;
	struct slice summary, packed;
	bool unpacked, keyed;
	enum column_coding coding;
	size_t slots, depth;
	const struct column *other; /* that it is stored as a difference from */
	struct numbers numbers, nulls;
	struct buffer sums; /* with CODING_LESS_PREVIOUS, a uint64_t for each slot */

	size_t entry_count, width;
	struct buffer entries; /* as they are stored */
	struct buffer values;  /* each is read when it is first needed */
};

struct slab_reader {
	const struct heading *heading;
	struct search search;
	const bool *wanted;
	struct unpacker *unpacker;
	size_t column_count;
	struct column *columns;
	struct value *row;

	size_t rows, key_count;
	const int64_t *ends;
	struct slice packed_keys;
	bool keys_unpacked;
	struct numbers distances;
	uint16_t keys[SLAB_ROW_LIMIT];
	/* Each is 0 or 1. The first two are by row, the third by slot (a key, or else a row), and the last by
	 * dictionary entry. */
	uint8_t matches[SLAB_ROW_LIMIT], passes[SLAB_ROW_LIMIT], slot_passes[SLAB_ROW_LIMIT],
		entry_passes[SLAB_ROW_LIMIT];
};

struct slab_reader *slab_reader_open(const struct heading *heading, const struct search *search, const bool *wanted,
				     struct unpacker *unpacker)
{
	struct slab_reader *reader = calloc(1, sizeof *reader);

	if (!reader)
		return NULL;
	reader->heading = heading;
	reader->search = search ? *search : (struct search){ 0 };
	reader->wanted = wanted;
	reader->unpacker = unpacker;
	reader->columns = calloc(heading->count + SLAB_GRADE_COLUMNS, sizeof *reader->columns);
	reader->row = calloc(heading->count + SLAB_GRADE_COLUMNS, sizeof *reader->row);
	if (!reader->columns || !reader->row) {
		slab_reader_close(reader);
		return NULL;
	}
	reader->column_count = heading->count + SLAB_GRADE_COLUMNS;
	for (size_t i = 0; i < reader->column_count; i++)
		reader->columns[i].type = slab_type(heading, i);
	return reader;
}

void slab_reader_close(struct slab_reader *reader)
{
	if (!reader)
		return;
	for (size_t i = 0; i < reader->column_count; i++) {
		struct column *column = &reader->columns[i];

		free(column->numbers.planes.bytes);
		free(column->nulls.planes.bytes);
		free(column->sums.bytes);
		free(column->entries.bytes);
		free(column->values.bytes);
	}
	free(reader->distances.planes.bytes);
	free(reader->columns);
	free(reader->row);
	free(reader);
}

static bool admits(const struct slab_reader *reader, const struct search_test *test)
{
	const struct column *column = &reader->columns[test->column];

	return zone_map_admits(reader->unpacker, column->summary, column->type, test);
}

static struct search_test test_for_other(const struct slab_reader *reader)
{
	return (struct search_test){ .column = reader->heading->count + SLAB_QUALITY,
				     .low = value_integer(TYPE_INT, QUALITY_OTHER) };
}

bool slab_reader_admits(struct slab_reader *reader, struct slice summary)
{
	struct search_test other = test_for_other(reader);
	bool all = true;

	for (size_t i = 0; i < reader->column_count; i++)
		reader->columns[i].summary = unpack_part(reader->unpacker, &summary);
	for (size_t i = 0; all && i < reader->search.count; i++) {
		const struct search_clause *clause = &reader->search.clauses[i];

		all = false;
		for (size_t j = 0; !all && j < clause->count; j++)
			all = admits(reader, &clause->tests[j]);
	}
	return all || admits(reader, &other);
}

static bool unpack_keys(struct slab_reader *reader)
{
	size_t known = 0;
	bool sound = true;

	if (reader->keys_unpacked)
		return true;
	if (!unpack_numbers(reader->unpacker, &reader->packed_keys, &reader->distances, reader->rows))
		return false;

	const struct numbers distances = reader->distances;

	for (size_t row = 0, rows = reader->rows; row < rows; row++) {
		uint64_t distance = numbers_at(&distances, row);

		sound &= distance <= known;
		reader->keys[row] = (uint16_t)(known - distance);
		known += !distance;
	}
	reader->keys_unpacked = unpack_check(reader->unpacker, sound && known == reader->key_count);
	return reader->keys_unpacked;
}

static bool unpack_texts(struct unpacker *unpacker, struct column *column, struct value *values)
{
	struct slice *from = &column->packed;
	size_t size = unpack_varint(unpacker, from, (uint64_t)(from->end - from->at) * ZSTD_BEST_RATIO);
	uint8_t *bytes = unpack_room(unpacker, &column->entries, size);
	const uint8_t *at = bytes;

	if (!bytes || !unpack_plane(unpacker, from, bytes, size))
		return false;
	for (size_t i = 0; at && i < column->entry_count; i++)
		at = tuple_read(at, bytes + size, TYPE_TEXT, &values[i]);
	return unpack_check(unpacker, at);
}

static bool unpack_dictionary(struct unpacker *unpacker, struct column *column)
{
	size_t count = column->entry_count = unpack_varint(unpacker, &column->packed, column->slots);
	struct value *values = (struct value *)unpack_room(unpacker, &column->values, count * sizeof *values);

	if (!values || !unpack_check(unpacker, count))
		return false;
	if (column->type == TYPE_TEXT)
		return unpack_texts(unpacker, column, values);
	for (size_t i = 0; i < count; i++)
		values[i].type = UNREAD;
	column->width = unpack_varint(unpacker, &column->packed, TUPLE_VALUE_SIZE);

	uint8_t *planes = unpack_room(unpacker, &column->entries, column->width * count);

	for (size_t plane = 0; planes && plane < column->width; plane++)
		unpack_plane(unpacker, &column->packed, planes + plane * count, count);
	return unpack_check(unpacker, column->width);
}

static bool add_up(struct unpacker *unpacker, struct column *column, uint64_t sum)
{
	uint64_t *sums = (uint64_t *)unpack_room(unpacker, &column->sums, column->slots * sizeof *sums);

	for (size_t slot = 0; sums && slot < column->slots; slot++) {
		sum += numbers_at(&column->numbers, slot);
		sums[slot] = sum;
	}
	return sums;
}

static bool unpack_column(struct slab_reader *reader, struct column *column, size_t room);

/* For CODING_LESS_COLUMN. `room` is how many more columns the chain may hold. */
static bool unpack_base_column(struct slab_reader *reader, struct column *column, size_t room)
{
	size_t distance = unpack_varint(reader->unpacker, &column->packed, (size_t)(column - reader->columns));
	struct column *other = column - distance;

	if (!unpack_check(reader->unpacker, distance && room) || !unpack_column(reader, other, room - 1))
		return false;
	column->other = other;
	column->depth = other->depth + 1;
	return unpack_check(reader->unpacker,
			    !other->keyed && other->coding != CODING_DICTIONARY && column->depth <= SLAB_DEPTH_LIMIT);
}

static bool unpack_column(struct slab_reader *reader, struct column *column, size_t room)
{
	struct unpacker *unpacker = reader->unpacker;
	struct slice *from = &column->packed;

	if (column->unpacked)
		return !unpacker->failed;

	uint64_t form = unpack_varint(unpacker, from, CODING_LESS_COLUMN << 1);

	column->unpacked = true;
	column->keyed = form & 1;
	column->coding = (enum column_coding)(form >> 1);
	column->slots = column->keyed ? reader->key_count : reader->rows;
	column->depth = 0;
	if (column->coding == CODING_DICTIONARY)
		return unpack_dictionary(unpacker, column) &&
		       unpack_numbers(unpacker, from, &column->numbers, column->slots);

	uint64_t first = column->coding == CODING_LESS_PREVIOUS ? unpack_varint(unpacker, from, UINT64_MAX) : 0;

	return unpack_check(unpacker, (column->type == TYPE_INT || column->type == TYPE_TIME) && column->slots) &&
	       (column->coding != CODING_LESS_COLUMN || unpack_base_column(reader, column, room)) &&
	       unpack_numbers(unpacker, from, &column->numbers, column->slots) &&
	       unpack_numbers(unpacker, from, &column->nulls, column->slots) &&
	       (column->coding != CODING_LESS_PREVIOUS || add_up(unpacker, column, first));
}

static uint64_t word_at(const struct slab_reader *reader, const struct column *column, size_t slot)
{
	uint64_t word = 0;

	for (; column->coding == CODING_LESS_COLUMN; column = column->other)
		word += numbers_at(&column->numbers, slot);
	if (column->coding == CODING_LESS_PREVIOUS)
		return word + ((const uint64_t *)column->sums.bytes)[slot];
	word += numbers_at(&column->numbers, slot);
	return column->coding == CODING_LESS_TICK ? word + (uint64_t)reader->ends[slot] : word;
}

static const struct value *entry_at(struct slab_reader *reader, const struct column *column, size_t index)
{
	struct value *value = (struct value *)column->values.bytes + index;
	uint8_t bytes[TUPLE_VALUE_SIZE];

	if (value->type != UNREAD)
		return value;
	for (size_t plane = 0; plane < column->width; plane++)
		bytes[plane] = column->entries.bytes[plane * column->entry_count + index];
	if (!unpack_check(reader->unpacker, tuple_read(bytes, bytes + column->width, column->type, value)))
		*value = (struct value){ 0 };
	return value;
}

static size_t code_at(struct slab_reader *reader, const struct column *column, size_t slot)
{
	uint64_t code = numbers_at(&column->numbers, slot);

	return code < column->entry_count ? code : unpack_check(reader->unpacker, false);
}

static void read_value(struct slab_reader *reader, const struct column *column, size_t slot, struct value *value)
{
	if (column->coding == CODING_DICTIONARY) {
		*value = *entry_at(reader, column, code_at(reader, column, slot));
		return;
	}
	memset(value, 0, sizeof *value);
	if (!numbers_at(&column->nulls, slot)) {
		value->type = column->type;
		value->integer = (int64_t)word_at(reader, column, slot);
	}
}

/* Values compare as their bytes do, so the first planes rule out most entries unread: those that differ from the bytes
 * with which both bounds begin. Returns whether any passes. */
static bool test_entries(struct slab_reader *reader, const struct column *column, const struct search_test *test)
{
	uint8_t low[TUPLE_VALUE_SIZE], high[TUPLE_VALUE_SIZE], *passes = reader->entry_passes;
	size_t count = column->entry_count, shared = 0;
	bool any = false;

	if (column->type != TYPE_TEXT && test->low.type == column->type && test->high.type == column->type)
		shared = MIN((size_t)(tuple_put(low, &test->low) - low), column->width);
	if (shared)
		tuple_put(high, &test->high);
	memset(passes, 1, count);
	for (size_t plane = 0; plane < shared && low[plane] == high[plane]; plane++) {
		const uint8_t *bytes = column->entries.bytes + plane * count, byte = low[plane];

		for (size_t i = 0; i < count; i++)
			passes[i] &= bytes[i] == byte;
	}
	for (size_t i = 0; i < count; i++) {
		passes[i] = passes[i] && zone_map_passes(entry_at(reader, column, i), test);
		any |= passes[i];
	}
	return any;
}

/* What a loop reads is copied first: it would else be read again after each byte that is written. */
static void test_codes(struct slab_reader *reader, const struct column *column, uint8_t *slots)
{
	const struct numbers codes = column->numbers;
	size_t entry_count = column->entry_count;
	bool sound = true;

	for (size_t slot = 0; slot < codes.count; slot++) {
		uint64_t code = numbers_at(&codes, slot);

		if (code >= entry_count)
			sound = false;
		else if (reader->entry_passes[code])
			slots[slot] = 1;
	}
	unpack_check(reader->unpacker, sound);
}

/* Sets the rows that pass, and leaves the others as they are. */
static void apply(struct slab_reader *reader, const struct search_test *test, uint8_t *rows)
{
	struct column *column = &reader->columns[test->column];
	struct value value;

	if (!admits(reader, test) || !unpack_column(reader, column, SLAB_DEPTH_LIMIT) ||
	    (column->coding == CODING_DICTIONARY && !test_entries(reader, column, test)) ||
	    (column->keyed && !unpack_keys(reader)))
		return;

	uint8_t *slots = column->keyed ? memset(reader->slot_passes, 0, column->slots) : rows;

	if (column->coding == CODING_DICTIONARY)
		test_codes(reader, column, slots);
	for (size_t slot = 0; column->coding != CODING_DICTIONARY && slot < column->slots; slot++) {
		read_value(reader, column, slot, &value);
		slots[slot] |= zone_map_passes(&value, test);
	}
	for (size_t row = 0, count = column->keyed ? reader->rows : 0; row < count; row++)
		rows[row] |= slots[reader->keys[row]];
}

static void match(struct slab_reader *reader)
{
	struct search_test other = test_for_other(reader);

	memset(reader->matches, 1, reader->rows);
	for (size_t i = 0; i < reader->search.count && memchr(reader->matches, 1, reader->rows); i++) {
		const struct search_clause *clause = &reader->search.clauses[i];
		uint8_t *passes = memset(i ? reader->passes : reader->matches, 0, reader->rows);

		for (size_t j = 0; j < clause->count; j++)
			apply(reader, &clause->tests[j], passes);
		for (size_t row = 0; i && row < reader->rows; row++)
			reader->matches[row] &= passes[row];
	}
	if (reader->search.count)
		apply(reader, &other, reader->matches);
}

bool slab_reader_load(struct slab_reader *reader, struct slice summary, struct slice body, const int64_t *ends,
		      size_t rows)
{
	reader->rows = rows;
	reader->ends = ends;
	reader->keys_unpacked = false;
	reader->key_count = unpack_varint(reader->unpacker, &body, rows);
	if (reader->key_count)
		reader->packed_keys = unpack_part(reader->unpacker, &body);
	for (size_t i = 0; i < reader->column_count; i++) {
		reader->columns[i].summary = unpack_part(reader->unpacker, &summary);
		reader->columns[i].packed = unpack_part(reader->unpacker, &body);
		reader->columns[i].unpacked = false;
	}
	if (!reader->unpacker->failed)
		match(reader);
	return !reader->unpacker->failed;
}

static bool is_wanted(const struct slab_reader *reader, size_t column)
{
	return !reader->wanted || column >= reader->heading->count || reader->wanted[column];
}

static bool make_readable(struct slab_reader *reader, struct column *column)
{
	return (column->unpacked || unpack_column(reader, column, SLAB_DEPTH_LIMIT)) &&
	       (!column->keyed || unpack_keys(reader));
}

/* A dictionary's entries are read ahead only if so many rows match that most will be needed. */
bool slab_reader_unpack(struct slab_reader *reader)
{
	size_t matching = 0;

	for (size_t row = 0; row < reader->rows; row++)
		matching += reader->matches[row];
	for (size_t i = 0; matching && i < reader->column_count; i++) {
		struct column *column = &reader->columns[i];

		if (!is_wanted(reader, i))
			continue;
		if (!make_readable(reader, column))
			return false;
		if (column->coding == CODING_DICTIONARY && matching > reader->rows / 2)
			for (size_t entry = 0; entry < column->entry_count; entry++)
				entry_at(reader, column, entry);
	}
	return !reader->unpacker->failed;
}

static bool read_row(struct slab_reader *reader, size_t row, struct grade *grade)
{
	const struct value *grades = reader->row + reader->heading->count;

	for (size_t i = 0; i < reader->column_count; i++) {
		struct column *column = &reader->columns[i];

		if (!is_wanted(reader, i))
			continue;
		if (!make_readable(reader, column))
			return false;
		read_value(reader, column, column->keyed ? reader->keys[row] : row, &reader->row[i]);
	}
	*grade = (struct grade){ .quality = (enum quality)grades[SLAB_QUALITY].integer,
				 .bounded = grades[SLAB_ERROR].type != TYPE_NULL,
				 .error = grades[SLAB_ERROR].real };
	return unpack_check(reader->unpacker, (uint64_t)grades[SLAB_QUALITY].integer <= QUALITY_OTHER);
}

bool slab_reader_send(struct slab_reader *reader, size_t first, size_t last, struct sink *sink)
{
	const uint8_t *end = reader->matches + last;
	struct grade grade;

	for (const uint8_t *at = reader->matches + first; (at = memchr(at, 1, (size_t)(end - at))); at++)
		if (!read_row(reader, (size_t)(at - reader->matches), &grade) ||
		    !sink->row(sink, reader->row, grade, reader->unpacker->error))
			return false;
	return true;
}

bool slab_reader_send_columns(struct slab_reader *reader, size_t first, size_t last, struct slab_sink *sink)
{
	uint16_t places[BATCH_ROWS];

	for (const uint8_t *at; (at = memchr(reader->matches + first, 1, last - first));) {
		struct slab_rows rows = { .reader = reader, .places = places };

		for (first = (size_t)(at - reader->matches); first < last && rows.count < BATCH_ROWS;) {
			places[rows.count++] = (uint16_t)first++;
			if (first == last || reader->matches[first])
				continue;
			at = memchr(reader->matches + first, 1, last - first);
			first = at ? (size_t)(at - reader->matches) : last;
		}
		if (!sink->take(sink, rows, reader->unpacker->error))
			return false;
	}
	return true;
}

bool slab_rows_read(struct slab_rows rows, size_t place, const struct vector *to)
{
	struct slab_reader *reader = rows.reader;
	const struct vector vector = *to;

	if (!make_readable(reader, &reader->columns[place]))
		return false;

	const struct column column = reader->columns[place];

	for (size_t i = 0; i < rows.count; i++) {
		size_t slot = column.keyed ? reader->keys[rows.places[i]] : rows.places[i];

		if (column.coding == CODING_DICTIONARY) {
			vector_set(&vector, i, entry_at(reader, &column, code_at(reader, &column, slot)));
		} else {
			bool null = numbers_at(&column.nulls, slot);

			vector.integers[i] = null ? 0 : (int64_t)word_at(reader, &column, slot);
			vector.nulls[i] = null;
		}
	}
	for (size_t i = 0; place == reader->heading->count + SLAB_QUALITY && i < rows.count; i++)
		unpack_check(reader->unpacker, (uint64_t)vector.integers[i] <= QUALITY_OTHER);
	return !reader->unpacker->failed;
}
