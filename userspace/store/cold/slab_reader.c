#include "userspace/store/cold/slab_reader.h"

#include <stdlib.h>

#include "userspace/store/cold/slab_merge.h"
#include "userspace/store/cold/zone_map.h"

/* If more than one in this many rows match, reading whole columns is quicker than reading those rows singly. */
enum { SPARSE = 16 };

struct slab_reader {
	const struct heading *heading;
	struct search search;
	const bool *wanted;
	size_t column_count;
	struct slab_column *columns;
	struct value *row;

	struct slab slab;
	struct slice packed_keys;
	bool keys_unpacked;
	struct number_list distances;
	uint16_t keys[SLAB_ROW_LIMIT];

	struct slab_merge *merge; /* or NULL */
	struct slab_rows sent;    /* those that match, merged or not */

	size_t match_count;
	uint16_t places[SLAB_ROW_LIMIT]; /* of the rows that match, in order */
	/* Each is 0 or 1. The first two are by row, and the third by key. */
	uint8_t matches[SLAB_ROW_LIMIT], passes[SLAB_ROW_LIMIT], key_passes[SLAB_ROW_LIMIT];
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
	reader->slab.unpacker = unpacker;
	reader->columns = calloc(heading->count + SLAB_GRADE_COLUMNS, sizeof *reader->columns);
	reader->row = calloc(heading->count + SLAB_GRADE_COLUMNS, sizeof *reader->row);
	if (!reader->columns || !reader->row) {
		slab_reader_close(reader);
		return NULL;
	}
	reader->column_count = heading->count + SLAB_GRADE_COLUMNS;
	for (size_t i = 0; i < reader->column_count; i++)
		reader->columns[i] = (struct slab_column){ .type = slab_type(heading, i), .place = i };
	return reader;
}

bool slab_reader_merge(struct slab_reader *reader, const struct row_merge *plan)
{
	reader->merge = slab_merge_open(reader->heading, plan, reader->wanted, reader->slab.unpacker);
	return reader->merge;
}

void slab_reader_close(struct slab_reader *reader)
{
	if (!reader)
		return;
	slab_merge_close(reader->merge);
	for (size_t i = 0; i < reader->column_count; i++)
		slab_column_free(&reader->columns[i]);
	number_list_free(&reader->distances);
	free(reader->columns);
	free(reader->row);
	free(reader);
}

static bool admits(const struct slab_reader *reader, const struct search_test *test)
{
	const struct slab_column *column = &reader->columns[test->column];

	return zone_map_admits(reader->slab.unpacker, column->summary, column->type, test);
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
		reader->columns[i].summary = unpack_part(reader->slab.unpacker, &summary);
	for (size_t i = 0; all && i < reader->search.count; i++) {
		const struct search_clause *clause = &reader->search.clauses[i];

		all = false;
		for (size_t j = 0; !all && j < clause->count; j++)
			all = admits(reader, &clause->tests[j]);
	}
	return all || admits(reader, &other);
}

/* A distance that reaches back past the first key leaves the high bits of the difference set. */
static bool unpack_keys(struct slab_reader *reader)
{
	uint64_t distances[NUMBER_RUN], known = 0, high_bits = 0;

	if (reader->keys_unpacked)
		return true;
	if (!number_list_unpack(reader->slab.unpacker, &reader->packed_keys, &reader->distances, reader->slab.rows))
		return false;
	for (size_t first = 0; first < reader->slab.rows; first += NUMBER_RUN) {
		uint16_t *keys = reader->keys + first;

		for (size_t i = 0, count = number_list_read(&reader->distances, first, distances); i < count; i++) {
			uint64_t key = known - distances[i];

			high_bits |= key | distances[i];
			keys[i] = (uint16_t)key;
			known += !distances[i];
		}
	}
	reader->keys_unpacked =
		unpack_check(reader->slab.unpacker, high_bits <= UINT16_MAX && known == reader->slab.key_count);
	return reader->keys_unpacked;
}

/* Sets the rows that pass, and leaves the others as they are. */
static void apply(struct slab_reader *reader, const struct search_test *test, uint8_t *restrict rows)
{
	struct slab_column *column = &reader->columns[test->column];

	if (!admits(reader, test) || !slab_column_unpack(&reader->slab, column))
		return;

	uint8_t *slots = column->keyed ? memset(reader->key_passes, 0, column->slots) : rows;
	bool any = slab_column_test(&reader->slab, column, test, slots);

	if (any && column->keyed && unpack_keys(reader))
		for (size_t row = 0, count = reader->slab.rows; row < count; row++)
			rows[row] |= reader->key_passes[reader->keys[row]];
}

/* Lists the rows that match. Where one does, the next few often do too, so they are not searched for. */
static void list_matches(struct slab_reader *reader)
{
	enum { STRETCH = 16 };
	size_t count = 0, row = 0;

	for (const uint8_t *at; (at = memchr(reader->matches + row, 1, reader->slab.rows - row));) {
		row = (size_t)(at - reader->matches);
		for (size_t end = MIN(row + STRETCH, reader->slab.rows); row < end; row++) {
			reader->places[count] = (uint16_t)row;
			count += reader->matches[row];
		}
	}
	reader->match_count = count;
}

static void match(struct slab_reader *reader)
{
	struct search_test other = test_for_other(reader);

	if (!reader->search.count) {
		for (size_t row = reader->match_count; row < reader->slab.rows; row++)
			reader->places[row] = (uint16_t)row;
		reader->match_count = reader->slab.rows;
		return;
	}
	for (size_t i = 0; i < reader->search.count && (!i || memchr(reader->matches, 1, reader->slab.rows)); i++) {
		const struct search_clause *clause = &reader->search.clauses[i];
		uint8_t *passes = memset(i ? reader->passes : reader->matches, 0, reader->slab.rows);

		for (size_t j = 0; j < clause->count; j++)
			apply(reader, &clause->tests[j], passes);
		for (size_t row = 0; i && row < reader->slab.rows; row++)
			reader->matches[row] &= passes[row];
	}
	apply(reader, &other, reader->matches);
	list_matches(reader);
}

static bool is_dense(const struct slab_reader *reader)
{
	return reader->match_count > reader->slab.rows / SPARSE;
}

/* Whether every row is a true count, with no error. */
static bool is_exact(struct slab_reader *reader)
{
	struct slab_column *quality = &reader->columns[reader->heading->count + SLAB_QUALITY];
	struct slab_column *error = &reader->columns[reader->heading->count + SLAB_ERROR];

	return slab_column_unpack(&reader->slab, quality) && slab_column_unpack(&reader->slab, error) &&
	       slab_column_is_constant(quality) && slab_column_is_constant(error) &&
	       slab_column_value_at(&reader->slab, quality, 0).integer <= QUALITY_SHORT &&
	       slab_column_value_at(&reader->slab, error, 0).type == TYPE_NULL;
}

bool slab_reader_load(struct slab_reader *reader, struct slice summary, struct slice body,
		      const struct slab_tick *ticks, size_t tick_count)
{
	reader->slab.rows = ticks[tick_count - 1].row_end;
	reader->slab.ticks = ticks;
	reader->slab.tick_count = tick_count;
	reader->keys_unpacked = false;
	reader->slab.key_count = unpack_varint(reader->slab.unpacker, &body, reader->slab.rows);
	if (reader->slab.key_count)
		reader->packed_keys = unpack_part(reader->slab.unpacker, &body);
	for (size_t i = 0; i < reader->column_count; i++) {
		reader->columns[i].summary = unpack_part(reader->slab.unpacker, &summary);
		reader->columns[i].packed = unpack_part(reader->slab.unpacker, &body);
		reader->columns[i].unpacked = false;
	}
	if (!reader->slab.unpacker->failed)
		match(reader);
	reader->sent = (struct slab_rows){ .reader = reader, .places = reader->places, .count = reader->match_count };
	if (reader->merge && !reader->slab.unpacker->failed && is_dense(reader) && is_exact(reader))
		reader->sent = slab_merge_run(reader->merge, reader->sent, ticks);
	return !reader->slab.unpacker->failed;
}

static bool is_wanted(const struct slab_reader *reader, size_t column)
{
	return !reader->wanted || column >= reader->heading->count || reader->wanted[column];
}

static bool make_readable(struct slab_reader *reader, struct slab_column *column)
{
	if (!slab_column_unpack(&reader->slab, column) || (column->keyed && !unpack_keys(reader)))
		return false;

	struct dictionary *dictionary = column->coding == CODING_DICTIONARY ? &column->dictionary : NULL;

	if (dictionary && reader->match_count > dictionary->count / 4 &&
	    !dictionary_expand(reader->slab.unpacker, dictionary))
		return false;
	return !is_dense(reader) || slab_column_is_constant(column) || slab_column_expand(&reader->slab, column);
}

static bool make_wanted_readable(struct slab_reader *reader)
{
	for (size_t i = 0; i < reader->column_count; i++)
		if (is_wanted(reader, i) && !make_readable(reader, &reader->columns[i]))
			return false;
	return true;
}

static struct value value_of_row(struct slab_reader *reader, const struct slab_column *column, size_t row)
{
	return slab_column_value_at(&reader->slab, column, column->keyed ? reader->keys[row] : row);
}

static bool pick(struct slab_reader *reader, struct slab_column *column)
{
	struct value *values = (struct value *)unpack_room(reader->slab.unpacker, &column->picks,
							   reader->match_count * sizeof *values);

	for (size_t i = 0; values && i < reader->match_count; i++)
		values[i] = value_of_row(reader, column, reader->places[i]);
	column->picked = !reader->slab.unpacker->failed;
	return column->picked;
}

bool slab_reader_unpack(struct slab_reader *reader)
{
	for (size_t i = 0; reader->match_count && i < reader->column_count; i++) {
		struct slab_column *column = &reader->columns[i];

		if (is_wanted(reader, i) &&
		    (!make_readable(reader, column) || (!is_dense(reader) && !pick(reader, column))))
			return false;
	}
	return true;
}

static size_t count_before(struct slab_rows rows, size_t place)
{
	size_t low = 0, high = rows.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (rows.places[middle] < place)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Those of the rows to be sent that lie from `first` up to `last`. */
static struct slab_rows rows_between(const struct slab_reader *reader, size_t first, size_t last)
{
	struct slab_rows rows = reader->sent;

	slab_rows_skip(&rows, count_before(rows, first));
	rows.count = count_before(rows, last);
	return rows;
}

static bool read_row(struct slab_reader *reader, size_t row, struct grade *grade)
{
	const struct value *grades = reader->row + reader->heading->count;

	for (size_t i = 0; i < reader->column_count; i++) {
		struct slab_column *column = &reader->columns[i];

		if (is_wanted(reader, i))
			reader->row[i] = value_of_row(reader, column, row);
	}
	*grade = (struct grade){ .quality = (enum quality)grades[SLAB_QUALITY].integer,
				 .bounded = grades[SLAB_ERROR].type != TYPE_NULL,
				 .error = grades[SLAB_ERROR].real };
	return unpack_check(reader->slab.unpacker, (uint64_t)grades[SLAB_QUALITY].integer <= QUALITY_OTHER);
}

bool slab_reader_send(struct slab_reader *reader, size_t first, size_t last, struct sink *sink)
{
	struct slab_rows rows = rows_between(reader, first, last);
	struct grade grade;

	if (rows.count && !make_wanted_readable(reader))
		return false;
	for (size_t i = 0; i < rows.count; i++)
		if (!read_row(reader, rows.places[i], &grade) ||
		    !sink->row(sink, reader->row, grade, reader->slab.unpacker->error))
			return false;
	return true;
}

bool slab_reader_send_columns(struct slab_reader *reader, size_t first, size_t last, struct slab_sink *sink)
{
	for (struct slab_rows rest = rows_between(reader, first, last), rows; rest.count;
	     slab_rows_skip(&rest, rows.count)) {
		rows = rest;
		rows.count = MIN(rest.count, (size_t)BATCH_ROWS);
		if (!sink->take(sink, rows, reader->slab.unpacker->error))
			return false;
	}
	return true;
}

/* The slot of each row: its place, or else its key, which goes into `keys`. */
static const uint16_t *find_slots(struct slab_rows rows, const struct slab_column *column, uint16_t keys[BATCH_ROWS])
{
	if (!column->keyed)
		return rows.places;
	for (size_t i = 0; i < rows.count; i++)
		keys[i] = rows.reader->keys[rows.places[i]];
	return keys;
}

/* For an expanded column with an expanded dictionary. False if a code has no entry. */
static bool gather_entries(const struct slab_column *column, const uint16_t *slots, size_t count, struct vector to)
{
	const struct value *entries = (const struct value *)column->dictionary.values.bytes;
	const uint64_t *codes = (const uint64_t *)column->words.bytes;

	for (size_t i = 0, entry_count = column->dictionary.count; i < count; i++) {
		if (codes[slots[i]] >= entry_count)
			return false;
		vector_set(&to, i, &entries[codes[slots[i]]]);
	}
	return true;
}

/* For an expanded column. */
static void gather_words(struct slab_rows rows, const struct slab_column *column, uint64_t *restrict to)
{
	const uint64_t *words = (const uint64_t *)column->words.bytes;
	uint16_t keys[BATCH_ROWS];
	const uint16_t *slots = find_slots(rows, column, keys);

	if (!column->keyed && !rows.counts && (size_t)(slots[rows.count - 1] - slots[0]) == rows.count - 1)
		memcpy(to, words + slots[0], rows.count * sizeof *words);
	else
		for (size_t i = 0; i < rows.count; i++)
			to[i] = words[slots[i]];
}

/* For an expanded column: a number that is above all its words, or else UINT64_MAX. */
static uint64_t limit_of_words(const struct slab_column *column)
{
	const uint64_t *words = (const uint64_t *)column->words.bytes;
	uint64_t bits = 0;

#pragma GCC unroll 4
	for (size_t slot = 0; slot < column->slots; slot++)
		bits |= words[slot];
	return bits + (bits < UINT64_MAX);
}

uint64_t slab_rows_word_limit(struct slab_rows rows, size_t place, enum slab_word part)
{
	struct slab_column *column = &rows.reader->columns[place];

	if (!make_readable(rows.reader, column) || slab_column_is_constant(column))
		return 1;
	if (column->coding == CODING_DICTIONARY)
		return part == SLAB_WORD_VALUE ? column->dictionary.count : 1;
	return part == SLAB_WORD_VALUE ? limit_of_words(column) : 1U + slab_column_may_be_null(column);
}

bool slab_rows_words(struct slab_rows rows, size_t place, enum slab_word part, uint64_t *words)
{
	const struct slab_column *column = &rows.reader->columns[place];
	bool sound = true;

	if (part == SLAB_WORD_VALUE)
		gather_words(rows, column, words);
	for (size_t i = 0; part == SLAB_WORD_NULL && i < rows.count; i++)
		words[i] = value_of_row(rows.reader, column, rows.places[i]).type == TYPE_NULL;
	for (size_t i = 0; column->coding == CODING_DICTIONARY && i < rows.count; i++)
		sound &= words[i] < column->dictionary.count;
	return unpack_check(rows.reader->slab.unpacker, sound);
}

bool slab_rows_read(struct slab_rows rows, size_t place, const struct vector *to)
{
	struct slab_reader *reader = rows.reader;
	struct slab_column *column = &reader->columns[place];
	uint16_t keys[BATCH_ROWS];

	if (!make_readable(reader, column))
		return false;

	bool coded = column->coding == CODING_DICTIONARY;
	struct value value;
	const int64_t *totals = rows.counts ? slab_merge_totals(reader->merge, place) : NULL;

	if (totals) {
		memset(to->nulls, 0, rows.count);
		memcpy(to->integers, totals + (rows.places - reader->sent.places), rows.count * sizeof *totals);
	} else if (column->picked) {
		const struct value *picks = (const struct value *)column->picks.bytes + (rows.places - reader->places);

		for (size_t i = 0; i < rows.count; i++)
			vector_set(to, i, &picks[i]);
	} else if (slab_column_is_constant(column)) {
		value = slab_column_value_at(&reader->slab, column, 0);
		vector_fill(to, &value, rows.count);
	} else if (column->expanded && coded && column->dictionary.expanded) {
		unpack_check(reader->slab.unpacker,
			     gather_entries(column, find_slots(rows, column, keys), rows.count, *to));
	} else if (column->expanded && !coded && !slab_column_may_be_null(column)) {
		memset(to->nulls, 0, rows.count);
		gather_words(rows, column, (uint64_t *)to->integers);
	} else {
		for (size_t i = 0; i < rows.count; i++) {
			value = value_of_row(reader, column, rows.places[i]);
			vector_set(to, i, &value);
		}
	}
	for (size_t i = 0; place == reader->heading->count + SLAB_QUALITY && i < rows.count; i++)
		if ((uint64_t)to->integers[i] > QUALITY_OTHER)
			return unpack_check(reader->slab.unpacker, false);
	return !reader->slab.unpacker->failed;
}
