#include "userspace/store/cold/slab_reader.h"

#include <stdlib.h>

#include "userspace/store/cold/slab_dictionary.h"
#include "userspace/store/cold/slab_merge.h"
#include "userspace/store/cold/zone_map.h"

/* If more than one in this many rows match, reading whole columns is quicker than reading those rows singly. */
enum { SPARSE = 16 };

/* A slot's word is its code if the column has a dictionary, and else its value. */
struct column {
	enum type type;
	struct slice summary, packed;
	bool unpacked, keyed;
	enum column_coding coding; /* CODING_DICTIONARY stands for both kinds */
	size_t slots, depth;
	struct column *other; /* that it is stored as a difference from */
	uint64_t first;       /* with CODING_LESS_PREVIOUS, what the first slot is a difference from */
	struct number_list numbers, nulls;
	struct dictionary dictionary;
	bool expanded;
	struct buffer words; /* if expanded, a uint64_t for each slot */
	bool picked;
	struct buffer picks; /* if picked, a struct value for each row that matches */
};

struct slab_reader {
	const struct heading *heading;
	struct search search;
	const bool *wanted;
	struct unpacker *unpacker;
	size_t column_count;
	struct column *columns;
	struct value *row;

	size_t rows, key_count, tick_count;
	const struct slab_tick *ticks;
	struct slice packed_keys;
	bool keys_unpacked;
	struct number_list distances;
	uint16_t keys[SLAB_ROW_LIMIT];

	struct slab_merge *merge; /* or NULL */
	struct slab_rows sent;    /* those that match, merged or not */

	size_t match_count;
	uint16_t places[SLAB_ROW_LIMIT]; /* of the rows that match, in order */
	/* Each is 0 or 1. The first two are by row, the third by key, and the last by dictionary entry. */
	uint8_t matches[SLAB_ROW_LIMIT], passes[SLAB_ROW_LIMIT], key_passes[SLAB_ROW_LIMIT],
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

bool slab_reader_merge(struct slab_reader *reader, const struct row_merge *plan)
{
	reader->merge = slab_merge_open(reader->heading, plan, reader->wanted, reader->unpacker);
	return reader->merge;
}

void slab_reader_close(struct slab_reader *reader)
{
	if (!reader)
		return;
	slab_merge_close(reader->merge);
	for (size_t i = 0; i < reader->column_count; i++) {
		struct column *column = &reader->columns[i];

		number_list_free(&column->numbers);
		number_list_free(&column->nulls);
		dictionary_free(&column->dictionary);
		free(column->words.bytes);
		free(column->picks.bytes);
	}
	number_list_free(&reader->distances);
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

/* A distance that reaches back past the first key leaves the high bits of the difference set. */
static bool unpack_keys(struct slab_reader *reader)
{
	uint64_t distances[NUMBER_RUN], known = 0, high_bits = 0;

	if (reader->keys_unpacked)
		return true;
	if (!number_list_unpack(reader->unpacker, &reader->packed_keys, &reader->distances, reader->rows))
		return false;
	for (size_t first = 0; first < reader->rows; first += NUMBER_RUN) {
		uint16_t *keys = reader->keys + first;

		for (size_t i = 0, count = number_list_read(&reader->distances, first, distances); i < count; i++) {
			uint64_t key = known - distances[i];

			high_bits |= key | distances[i];
			keys[i] = (uint16_t)key;
			known += !distances[i];
		}
	}
	reader->keys_unpacked = unpack_check(reader->unpacker, high_bits <= UINT16_MAX && known == reader->key_count);
	return reader->keys_unpacked;
}

/* Makes stored differences into values. */
static void add_bases(const struct slab_reader *reader, const struct column *column, uint64_t *words)
{
	size_t slots = column->slots, slot = 0;
	uint64_t sum = column->first;

	if (column->coding == CODING_LESS_PREVIOUS) {
		for (; slot < slots; slot++)
			words[slot] = sum += words[slot];
	} else if (column->coding == CODING_LESS_COLUMN) {
		for (const uint64_t *others = (const uint64_t *)column->other->words.bytes; slot < slots; slot++)
			words[slot] += others[slot];
	} else if (column->coding == CODING_LESS_TICK) {
		for (const struct slab_tick *tick = reader->ticks; slot < slots; tick++)
			for (struct slab_tick run = *tick; slot < run.row_end; slot++)
				words[slot] += (uint64_t)run.end;
	}
}

/* Works out the word of every slot. */
static bool expand(struct slab_reader *reader, struct column *column)
{
	if (column->expanded)
		return true;

	uint64_t *words = (uint64_t *)unpack_room(reader->unpacker, &column->words, column->slots * sizeof *words);

	if (!words || (column->coding == CODING_LESS_COLUMN && !expand(reader, column->other)))
		return false;
	for (size_t first = 0; first < column->slots; first += NUMBER_RUN)
		number_list_read(&column->numbers, first, words + first);
	add_bases(reader, column, words);
	column->expanded = true;
	return true;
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

	uint64_t form = unpack_varint(unpacker, from, CODING_LIST_DICTIONARY << 1 | 1);
	bool in_lists = form >> 1 == CODING_LIST_DICTIONARY;

	column->unpacked = true;
	column->expanded = column->picked = false;
	column->keyed = form & 1;
	column->coding = in_lists ? CODING_DICTIONARY : (enum column_coding)(form >> 1);
	column->slots = column->keyed ? reader->key_count : reader->rows;
	column->depth = 0;
	if (column->coding == CODING_DICTIONARY)
		return dictionary_unpack(unpacker, from, &column->dictionary, column->type, column->slots, in_lists) &&
		       number_list_unpack(unpacker, from, &column->numbers, column->slots);
	column->first = column->coding == CODING_LESS_PREVIOUS ? unpack_varint(unpacker, from, UINT64_MAX) : 0;
	return unpack_check(unpacker, (column->type == TYPE_INT || column->type == TYPE_TIME) && column->slots &&
					      (!column->keyed || column->coding < CODING_LESS_TICK)) &&
	       (column->coding != CODING_LESS_COLUMN || unpack_base_column(reader, column, room)) &&
	       number_list_unpack(unpacker, from, &column->numbers, column->slots) &&
	       number_list_unpack(unpacker, from, &column->nulls, column->slots) &&
	       (column->coding != CODING_LESS_PREVIOUS || expand(reader, column));
}

static int64_t tick_end(const struct slab_reader *reader, size_t row)
{
	size_t low = 0, high = reader->tick_count - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (reader->ticks[middle].row_end > row)
			high = middle;
		else
			low = middle + 1;
	}
	return reader->ticks[low].end;
}

static uint64_t word_at(const struct slab_reader *reader, const struct column *column, size_t slot)
{
	if (column->expanded)
		return ((const uint64_t *)column->words.bytes)[slot];

	uint64_t word = number_list_at(&column->numbers, slot);

	if (column->coding == CODING_LESS_COLUMN)
		return word + word_at(reader, column->other, slot);
	return column->coding == CODING_LESS_TICK ? word + (uint64_t)tick_end(reader, slot) : word;
}

static bool may_be_null(const struct column *column)
{
	return !number_list_is_constant(&column->nulls) || column->nulls.numbers.base;
}

/* Whether every slot is known to have the same value. */
static bool is_constant(const struct column *column)
{
	return number_list_is_constant(&column->numbers) &&
	       (column->coding == CODING_DICTIONARY ||
		(column->coding == CODING_PLAIN && number_list_is_constant(&column->nulls)));
}

static struct value value_at(struct slab_reader *reader, const struct column *column, size_t slot)
{
	uint64_t word = word_at(reader, column, slot);

	if (column->coding != CODING_DICTIONARY)
		return may_be_null(column) && number_list_at(&column->nulls, slot)
			       ? (struct value){ 0 }
			       : value_integer(column->type, (int64_t)word);
	if (word < column->dictionary.count)
		return dictionary_at(reader->unpacker, &column->dictionary, word);
	unpack_check(reader->unpacker, false);
	return (struct value){ 0 };
}

/* These set the slots that pass, and return whether there is any. */

static bool test_codes(struct slab_reader *reader, struct column *column, const struct search_test *test,
		       uint8_t *restrict slots)
{
	size_t entry_count = column->dictionary.count;
	uint64_t codes[NUMBER_RUN];
	uint8_t any = 0;

	if (!dictionary_test(reader->unpacker, &column->dictionary, test, reader->entry_passes))
		return false;
	for (size_t first = 0; first < column->slots; first += NUMBER_RUN) {
		for (size_t i = 0, count = number_list_read(&column->numbers, first, codes); i < count; i++) {
			if (codes[i] >= entry_count)
				return unpack_check(reader->unpacker, false);
			any |= slots[first + i] |= reader->entry_passes[codes[i]];
		}
	}
	return any;
}

static bool test_numbers(struct slab_reader *reader, struct column *column, const struct search_test *test,
			 uint8_t *restrict slots)
{
	int64_t low = test->low.type ? test->low.integer : INT64_MIN;
	int64_t high = test->high.type ? test->high.integer : INT64_MAX;
	bool any = false, nullable = may_be_null(column);

	if (low > high || !expand(reader, column))
		return false;

	const uint64_t *words = (const uint64_t *)column->words.bytes;

	for (size_t slot = 0, count = column->slots; slot < count; slot++)
		if (words[slot] - (uint64_t)low <= (uint64_t)high - (uint64_t)low &&
		    !(nullable && number_list_at(&column->nulls, slot)))
			slots[slot] = any = true;
	return any;
}

/* Sets the rows that pass, and leaves the others as they are. */
static void apply(struct slab_reader *reader, const struct search_test *test, uint8_t *restrict rows)
{
	struct column *column = &reader->columns[test->column];

	if (!admits(reader, test) || !unpack_column(reader, column, SLAB_DEPTH_LIMIT))
		return;

	uint8_t *slots = column->keyed ? memset(reader->key_passes, 0, column->slots) : rows;
	bool any = (column->coding == CODING_DICTIONARY ? test_codes : test_numbers)(reader, column, test, slots);

	if (any && column->keyed && unpack_keys(reader))
		for (size_t row = 0, count = reader->rows; row < count; row++)
			rows[row] |= reader->key_passes[reader->keys[row]];
}

/* Lists the rows that match. Where one does, the next few often do too, so they are not searched for. */
static void list_matches(struct slab_reader *reader)
{
	enum { STRETCH = 16 };
	size_t count = 0, row = 0;

	for (const uint8_t *at; (at = memchr(reader->matches + row, 1, reader->rows - row));) {
		row = (size_t)(at - reader->matches);
		for (size_t end = MIN(row + STRETCH, reader->rows); row < end; row++) {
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
		for (size_t row = reader->match_count; row < reader->rows; row++)
			reader->places[row] = (uint16_t)row;
		reader->match_count = reader->rows;
		return;
	}
	for (size_t i = 0; i < reader->search.count && (!i || memchr(reader->matches, 1, reader->rows)); i++) {
		const struct search_clause *clause = &reader->search.clauses[i];
		uint8_t *passes = memset(i ? reader->passes : reader->matches, 0, reader->rows);

		for (size_t j = 0; j < clause->count; j++)
			apply(reader, &clause->tests[j], passes);
		for (size_t row = 0; i && row < reader->rows; row++)
			reader->matches[row] &= passes[row];
	}
	apply(reader, &other, reader->matches);
	list_matches(reader);
}

static bool is_dense(const struct slab_reader *reader)
{
	return reader->match_count > reader->rows / SPARSE;
}

/* Whether every row is a true count, with no error. */
static bool is_exact(struct slab_reader *reader)
{
	struct column *quality = &reader->columns[reader->heading->count + SLAB_QUALITY];
	struct column *error = &reader->columns[reader->heading->count + SLAB_ERROR];

	return unpack_column(reader, quality, SLAB_DEPTH_LIMIT) && unpack_column(reader, error, SLAB_DEPTH_LIMIT) &&
	       is_constant(quality) && is_constant(error) && value_at(reader, quality, 0).integer <= QUALITY_SHORT &&
	       value_at(reader, error, 0).type == TYPE_NULL;
}

bool slab_reader_load(struct slab_reader *reader, struct slice summary, struct slice body,
		      const struct slab_tick *ticks, size_t tick_count)
{
	reader->rows = ticks[tick_count - 1].row_end;
	reader->ticks = ticks;
	reader->tick_count = tick_count;
	reader->keys_unpacked = false;
	reader->key_count = unpack_varint(reader->unpacker, &body, reader->rows);
	if (reader->key_count)
		reader->packed_keys = unpack_part(reader->unpacker, &body);
	for (size_t i = 0; i < reader->column_count; i++) {
		reader->columns[i].summary = unpack_part(reader->unpacker, &summary);
		reader->columns[i].packed = unpack_part(reader->unpacker, &body);
		reader->columns[i].unpacked = false;
	}
	if (!reader->unpacker->failed)
		match(reader);
	reader->sent = (struct slab_rows){ .reader = reader, .places = reader->places, .count = reader->match_count };
	if (reader->merge && !reader->unpacker->failed && is_dense(reader) && is_exact(reader))
		reader->sent = slab_merge_run(reader->merge, reader->sent, ticks);
	return !reader->unpacker->failed;
}

static bool is_wanted(const struct slab_reader *reader, size_t column)
{
	return !reader->wanted || column >= reader->heading->count || reader->wanted[column];
}

static bool make_readable(struct slab_reader *reader, struct column *column)
{
	if (!unpack_column(reader, column, SLAB_DEPTH_LIMIT) || (column->keyed && !unpack_keys(reader)))
		return false;

	struct dictionary *dictionary = column->coding == CODING_DICTIONARY ? &column->dictionary : NULL;

	if (dictionary && reader->match_count > dictionary->count / 4 &&
	    !dictionary_expand(reader->unpacker, dictionary))
		return false;
	return !is_dense(reader) || is_constant(column) || expand(reader, column);
}

static bool make_wanted_readable(struct slab_reader *reader)
{
	for (size_t i = 0; i < reader->column_count; i++)
		if (is_wanted(reader, i) && !make_readable(reader, &reader->columns[i]))
			return false;
	return true;
}

static struct value value_of_row(struct slab_reader *reader, const struct column *column, size_t row)
{
	return value_at(reader, column, column->keyed ? reader->keys[row] : row);
}

static bool pick(struct slab_reader *reader, struct column *column)
{
	struct value *values =
		(struct value *)unpack_room(reader->unpacker, &column->picks, reader->match_count * sizeof *values);

	for (size_t i = 0; values && i < reader->match_count; i++)
		values[i] = value_of_row(reader, column, reader->places[i]);
	column->picked = !reader->unpacker->failed;
	return column->picked;
}

bool slab_reader_unpack(struct slab_reader *reader)
{
	for (size_t i = 0; reader->match_count && i < reader->column_count; i++) {
		struct column *column = &reader->columns[i];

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
		struct column *column = &reader->columns[i];

		if (is_wanted(reader, i))
			reader->row[i] = value_of_row(reader, column, row);
	}
	*grade = (struct grade){ .quality = (enum quality)grades[SLAB_QUALITY].integer,
				 .bounded = grades[SLAB_ERROR].type != TYPE_NULL,
				 .error = grades[SLAB_ERROR].real };
	return unpack_check(reader->unpacker, (uint64_t)grades[SLAB_QUALITY].integer <= QUALITY_OTHER);
}

bool slab_reader_send(struct slab_reader *reader, size_t first, size_t last, struct sink *sink)
{
	struct slab_rows rows = rows_between(reader, first, last);
	struct grade grade;

	if (rows.count && !make_wanted_readable(reader))
		return false;
	for (size_t i = 0; i < rows.count; i++)
		if (!read_row(reader, rows.places[i], &grade) ||
		    !sink->row(sink, reader->row, grade, reader->unpacker->error))
			return false;
	return true;
}

bool slab_reader_send_columns(struct slab_reader *reader, size_t first, size_t last, struct slab_sink *sink)
{
	for (struct slab_rows rest = rows_between(reader, first, last), rows; rest.count;
	     slab_rows_skip(&rest, rows.count)) {
		rows = rest;
		rows.count = MIN(rest.count, (size_t)BATCH_ROWS);
		if (!sink->take(sink, rows, reader->unpacker->error))
			return false;
	}
	return true;
}

/* The slot of each row: its place, or else its key, which goes into `keys`. */
static const uint16_t *find_slots(struct slab_rows rows, const struct column *column, uint16_t keys[BATCH_ROWS])
{
	if (!column->keyed)
		return rows.places;
	for (size_t i = 0; i < rows.count; i++)
		keys[i] = rows.reader->keys[rows.places[i]];
	return keys;
}

/* For an expanded column with an expanded dictionary. False if a code has no entry. */
static bool gather_entries(const struct column *column, const uint16_t *slots, size_t count, struct vector to)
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
static void gather_words(struct slab_rows rows, const struct column *column, uint64_t *restrict to)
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

uint64_t slab_rows_word_limit(struct slab_rows rows, size_t place, enum slab_word part)
{
	struct column *column = &rows.reader->columns[place];

	if (!make_readable(rows.reader, column) || is_constant(column))
		return 1;
	if (column->coding == CODING_DICTIONARY)
		return part == SLAB_WORD_VALUE ? column->dictionary.count : 1;
	return part == SLAB_WORD_VALUE ? UINT64_MAX : 1U + may_be_null(column);
}

bool slab_rows_words(struct slab_rows rows, size_t place, enum slab_word part, uint64_t *words)
{
	const struct column *column = &rows.reader->columns[place];
	bool sound = true;

	if (part == SLAB_WORD_VALUE)
		gather_words(rows, column, words);
	for (size_t i = 0; part == SLAB_WORD_NULL && i < rows.count; i++)
		words[i] = value_of_row(rows.reader, column, rows.places[i]).type == TYPE_NULL;
	for (size_t i = 0; column->coding == CODING_DICTIONARY && i < rows.count; i++)
		sound &= words[i] < column->dictionary.count;
	return unpack_check(rows.reader->unpacker, sound);
}

bool slab_rows_read(struct slab_rows rows, size_t place, const struct vector *to)
{
	struct slab_reader *reader = rows.reader;
	struct column *column = &reader->columns[place];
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
	} else if (is_constant(column)) {
		value = value_at(reader, column, 0);
		vector_fill(to, &value, rows.count);
	} else if (column->expanded && coded && column->dictionary.expanded) {
		unpack_check(reader->unpacker, gather_entries(column, find_slots(rows, column, keys), rows.count, *to));
	} else if (column->expanded && !coded && !may_be_null(column)) {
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
			return unpack_check(reader->unpacker, false);
	return !reader->unpacker->failed;
}
