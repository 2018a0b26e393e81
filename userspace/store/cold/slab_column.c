#include "userspace/store/cold/slab_column.h"

#include <stdlib.h>

/* Makes stored differences into values. */
static void add_bases(const struct slab *slab, const struct slab_column *column, uint64_t *words)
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
		for (const struct slab_tick *tick = slab->ticks; slot < slots; tick++)
			for (struct slab_tick run = *tick; slot < run.row_end; slot++)
				words[slot] += (uint64_t)run.end;
	}
}

bool slab_column_expand(const struct slab *slab, struct slab_column *column)
{
	if (column->expanded)
		return true;

	uint64_t *words = (uint64_t *)unpack_room(slab->unpacker, &column->words, column->slots * sizeof *words);

	if (!words || (column->coding == CODING_LESS_COLUMN && !slab_column_expand(slab, column->other)))
		return false;
	for (size_t first = 0; first < column->slots; first += NUMBER_RUN)
		number_list_read(&column->numbers, first, words + first);
	add_bases(slab, column, words);
	column->expanded = true;
	return true;
}

static bool unpack_column(const struct slab *slab, struct slab_column *column, size_t room);

/* For CODING_LESS_COLUMN. `room` is how many more columns the chain may hold. */
static bool unpack_base_column(const struct slab *slab, struct slab_column *column, size_t room)
{
	size_t distance = unpack_varint(slab->unpacker, &column->packed, column->place);
	struct slab_column *other = column - distance;

	if (!unpack_check(slab->unpacker, distance && room) || !unpack_column(slab, other, room - 1))
		return false;
	column->other = other;
	column->depth = other->depth + 1;
	return unpack_check(slab->unpacker,
			    !other->keyed && other->coding != CODING_DICTIONARY && column->depth <= SLAB_DEPTH_LIMIT);
}

static bool unpack_column(const struct slab *slab, struct slab_column *column, size_t room)
{
	struct unpacker *unpacker = slab->unpacker;
	struct slice *from = &column->packed;

	if (column->unpacked)
		return !unpacker->failed;

	uint64_t form = unpack_varint(unpacker, from, CODING_LIST_DICTIONARY << 1 | 1);
	bool in_lists = form >> 1 == CODING_LIST_DICTIONARY;

	column->unpacked = true;
	column->expanded = column->picked = false;
	column->keyed = form & 1;
	column->coding = in_lists ? CODING_DICTIONARY : (enum column_coding)(form >> 1);
	column->slots = column->keyed ? slab->key_count : slab->rows;
	column->depth = 0;
	if (column->coding == CODING_DICTIONARY)
		return dictionary_unpack(unpacker, from, &column->dictionary, column->type, column->slots, in_lists) &&
		       number_list_unpack(unpacker, from, &column->numbers, column->slots);
	column->first = column->coding == CODING_LESS_PREVIOUS ? unpack_varint(unpacker, from, UINT64_MAX) : 0;
	return unpack_check(unpacker, (column->type == TYPE_INT || column->type == TYPE_TIME) && column->slots &&
					      (!column->keyed || column->coding < CODING_LESS_TICK)) &&
	       (column->coding != CODING_LESS_COLUMN || unpack_base_column(slab, column, room)) &&
	       number_list_unpack(unpacker, from, &column->numbers, column->slots) &&
	       number_list_unpack(unpacker, from, &column->nulls, column->slots) &&
	       (column->coding != CODING_LESS_PREVIOUS || slab_column_expand(slab, column));
}

static int64_t tick_end(const struct slab *slab, size_t row)
{
	size_t low = 0, high = slab->tick_count - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (slab->ticks[middle].row_end > row)
			high = middle;
		else
			low = middle + 1;
	}
	return slab->ticks[low].end;
}

static uint64_t word_at(const struct slab *slab, const struct slab_column *column, size_t slot)
{
	if (column->expanded)
		return ((const uint64_t *)column->words.bytes)[slot];

	uint64_t word = number_list_at(&column->numbers, slot);

	if (column->coding == CODING_LESS_COLUMN)
		return word + word_at(slab, column->other, slot);
	return column->coding == CODING_LESS_TICK ? word + (uint64_t)tick_end(slab, slot) : word;
}

bool slab_column_may_be_null(const struct slab_column *column)
{
	return !number_list_is_constant(&column->nulls) || column->nulls.numbers.base;
}

bool slab_column_is_constant(const struct slab_column *column)
{
	return number_list_is_constant(&column->numbers) &&
	       (column->coding == CODING_DICTIONARY ||
		(column->coding == CODING_PLAIN && number_list_is_constant(&column->nulls)));
}

struct value slab_column_value_at(const struct slab *slab, const struct slab_column *column, size_t slot)
{
	uint64_t word = word_at(slab, column, slot);

	if (column->coding != CODING_DICTIONARY)
		return slab_column_may_be_null(column) && number_list_at(&column->nulls, slot)
			       ? (struct value){ 0 }
			       : value_integer(column->type, (int64_t)word);
	if (word < column->dictionary.count)
		return dictionary_at(slab->unpacker, &column->dictionary, word);
	unpack_check(slab->unpacker, false);
	return (struct value){ 0 };
}

static bool test_codes(const struct slab *slab, struct slab_column *column, const struct search_test *test,
		       uint8_t *restrict slots)
{
	size_t entry_count = column->dictionary.count;
	uint64_t codes[NUMBER_RUN];
	uint8_t entry_passes[SLAB_ROW_LIMIT], any = 0;

	if (!dictionary_test(slab->unpacker, &column->dictionary, test, entry_passes))
		return false;
	for (size_t first = 0; first < column->slots; first += NUMBER_RUN) {
		for (size_t i = 0, count = number_list_read(&column->numbers, first, codes); i < count; i++) {
			if (codes[i] >= entry_count)
				return unpack_check(slab->unpacker, false);
			any |= slots[first + i] |= entry_passes[codes[i]];
		}
	}
	return any;
}

static bool test_numbers(const struct slab *slab, struct slab_column *column, const struct search_test *test,
			 uint8_t *restrict slots)
{
	int64_t low = test->low.type ? test->low.integer : INT64_MIN;
	int64_t high = test->high.type ? test->high.integer : INT64_MAX;
	bool any = false, nullable = slab_column_may_be_null(column);

	if (low > high || !slab_column_expand(slab, column))
		return false;

	const uint64_t *words = (const uint64_t *)column->words.bytes;

	for (size_t slot = 0, count = column->slots; slot < count; slot++)
		if (words[slot] - (uint64_t)low <= (uint64_t)high - (uint64_t)low &&
		    !(nullable && number_list_at(&column->nulls, slot)))
			slots[slot] = any = true;
	return any;
}

bool slab_column_unpack(const struct slab *slab, struct slab_column *column)
{
	return unpack_column(slab, column, SLAB_DEPTH_LIMIT);
}

bool slab_column_test(const struct slab *slab, struct slab_column *column, const struct search_test *test,
		      uint8_t *slots)
{
	return (column->coding == CODING_DICTIONARY ? test_codes : test_numbers)(slab, column, test, slots);
}

void slab_column_free(struct slab_column *column)
{
	number_list_free(&column->numbers);
	number_list_free(&column->nulls);
	dictionary_free(&column->dictionary);
	free(column->words.bytes);
	free(column->picks.bytes);
}
