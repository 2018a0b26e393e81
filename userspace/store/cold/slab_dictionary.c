#include "userspace/store/cold/slab_dictionary.h"

#include <stdlib.h>
#include <sys/param.h>

#include "userspace/store/cold/zone_map.h"

enum { ZSTD_BEST_RATIO = 1 << 16 }; /* 4 bytes can stand for 128 KiB */

static struct value *room_for_values(struct unpacker *unpacker, struct dictionary *dictionary)
{
	return (struct value *)unpack_room(unpacker, &dictionary->values, dictionary->count * sizeof(struct value));
}

static bool unpack_texts(struct unpacker *unpacker, struct slice *from, struct dictionary *dictionary)
{
	size_t size = unpack_varint(unpacker, from, (uint64_t)(from->end - from->at) * ZSTD_BEST_RATIO);
	uint8_t *bytes = unpack_room(unpacker, &dictionary->tuples, size);
	struct value *values = room_for_values(unpacker, dictionary);
	const uint8_t *at = bytes;

	if (!values || !unpack_plane(unpacker, from, bytes, size))
		return false;
	for (size_t i = 0; at && i < dictionary->count; i++)
		at = tuple_read(at, bytes + size, TYPE_TEXT, &values[i]);
	dictionary->expanded = unpack_check(unpacker, at);
	return dictionary->expanded;
}

bool dictionary_unpack(struct unpacker *unpacker, struct slice *from, struct dictionary *dictionary, enum type type,
		       size_t most, bool in_lists)
{
	size_t count = dictionary->count = unpack_varint(unpacker, from, most);

	dictionary->type = type;
	dictionary->expanded = false;
	if (!unpack_check(unpacker, count))
		return false;
	if (type == TYPE_TEXT)
		return unpack_texts(unpacker, from, dictionary);
	dictionary->width = unpack_varint(unpacker, from, TUPLE_VALUE_SIZE);
	for (size_t place = 0; place < dictionary->width && !unpacker->failed; place++) {
		size_t first = dictionary->bytes[place].first = in_lists ? unpack_varint(unpacker, from, count - 1) : 0;

		(in_lists ? number_list_unpack
			  : number_list_unpack_plane)(unpacker, from, &dictionary->bytes[place].list, count - first);
	}
	return unpack_check(unpacker, dictionary->width);
}

void dictionary_free(struct dictionary *dictionary)
{
	for (size_t place = 0; place < TUPLE_VALUE_SIZE; place++)
		number_list_free(&dictionary->bytes[place].list);
	free(dictionary->tuples.bytes);
	free(dictionary->values.bytes);
}

static uint8_t byte_at(const struct dictionary *dictionary, size_t place, size_t code)
{
	size_t first = dictionary->bytes[place].first;

	return code < first ? 0 : (uint8_t)number_list_at(&dictionary->bytes[place].list, code - first);
}

/* Writes one byte of each entry, `stride` bytes apart, where there are zeros. */
static void read_bytes(const struct dictionary *dictionary, size_t place, uint8_t *to, size_t stride)
{
	const struct number_list *list = &dictionary->bytes[place].list;
	uint64_t run[NUMBER_RUN];

	to += dictionary->bytes[place].first * stride;
	for (size_t first = 0; first < list->numbers.count; first += NUMBER_RUN)
		for (size_t i = 0, count = number_list_read(list, first, run); i < count; i++)
			to[(first + i) * stride] = (uint8_t)run[i];
}

static void read_entry(struct unpacker *unpacker, const struct dictionary *dictionary, const uint8_t *tuple,
		       struct value *value)
{
	if (tuple_read(tuple, tuple + dictionary->width, dictionary->type, value))
		return;
	*value = (struct value){ 0 };
	unpack_check(unpacker, false);
}

bool dictionary_expand(struct unpacker *unpacker, struct dictionary *dictionary)
{
	if (dictionary->expanded)
		return true;

	size_t width = dictionary->width;
	uint8_t *tuples = unpack_room(unpacker, &dictionary->tuples, dictionary->count * width);
	struct value *values = room_for_values(unpacker, dictionary);

	if (!values)
		return false;
	memset(tuples, 0, dictionary->count * width);
	for (size_t place = 0; place < width; place++)
		read_bytes(dictionary, place, tuples + place, width);
	for (size_t code = 0; code < dictionary->count; code++)
		read_entry(unpacker, dictionary, tuples + code * width, &values[code]);
	dictionary->expanded = !unpacker->failed;
	return dictionary->expanded;
}

struct value dictionary_at(struct unpacker *unpacker, const struct dictionary *dictionary, size_t code)
{
	uint8_t tuple[TUPLE_VALUE_SIZE];
	struct value value;

	if (dictionary->expanded)
		return ((const struct value *)dictionary->values.bytes)[code];
	for (size_t place = 0; place < dictionary->width; place++)
		tuple[place] = byte_at(dictionary, place, code);
	read_entry(unpacker, dictionary, tuple, &value);
	return value;
}

/* How many bytes both bounds of a test begin with, and those bytes. */
static size_t shared_prefix(const struct dictionary *dictionary, const struct search_test *test,
			    uint8_t low[TUPLE_VALUE_SIZE])
{
	uint8_t high[TUPLE_VALUE_SIZE];
	size_t shared = 0;

	if (dictionary->type == TYPE_TEXT || test->low.type != dictionary->type || test->high.type != dictionary->type)
		return 0;

	size_t size = MIN((size_t)(tuple_put(low, &test->low) - low), dictionary->width);

	tuple_put(high, &test->high);
	while (shared < size && low[shared] == high[shared])
		shared++;
	return shared;
}

/* Values compare as their bytes do, so one that passes begins as both bounds do. The last of those bytes rules out most
 * entries unread. The first is only a tag. */
bool dictionary_test(struct unpacker *unpacker, struct dictionary *dictionary, const struct search_test *test,
		     uint8_t *passes)
{
	uint8_t prefix[TUPLE_VALUE_SIZE];
	size_t count = dictionary->count, shared = shared_prefix(dictionary, test, prefix), done = 0;
	uint8_t sought = shared > 1 ? prefix[shared - 1] : 0;
	bool any = false;

	memset(passes, 0, count);
	if (shared > 1)
		read_bytes(dictionary, shared - 1, passes, 1);
	else if (!dictionary_expand(unpacker, dictionary))
		return false;
	for (uint8_t *at; (at = memchr(passes + done, sought, count - done)); done = (size_t)(at - passes) + 1) {
		struct value value = dictionary_at(unpacker, dictionary, (size_t)(at - passes));

		memset(passes + done, 0, (size_t)(at - passes) - done);
		*at = zone_map_passes(&value, test);
		any |= *at;
	}
	memset(passes + done, 0, count - done);
	return any;
}
