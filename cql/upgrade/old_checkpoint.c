#include "cql/upgrade/old_checkpoint.h"

#include <string.h>

enum { PARTS = 1000000 };

struct stored_string {
	int64_t piece;
	size_t offset, size;
};

bool old_checkpoint_add(struct old_checkpoint *old, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error)
{
	struct stored_string string = { .piece = piece, .offset = old->bytes.size, .size = size };

	old->budget.limit = SIZE_MAX;

	uint8_t *copy = buffer_extend(&old->bytes, size + 1, &old->budget, error);
	uint8_t *listed = copy ? buffer_extend(&old->strings, sizeof string, &old->budget, error) : NULL;

	if (!listed)
		return false;
	memcpy(copy, bytes, size);
	memcpy(listed, &string, sizeof string);
	return true;
}

void old_checkpoint_free(struct old_checkpoint *old)
{
	buffer_free(&old->strings, &old->budget);
	buffer_free(&old->bytes, &old->budget);
}

/* NULL past the last. */
static const struct stored_string *string_at(const struct old_checkpoint *old, size_t place)
{
	return place < old->strings.size / sizeof(struct stored_string)
		       ? (const struct stored_string *)old->strings.bytes + place
		       : NULL;
}

/* The place of the first string of that piece or a later one. */
static size_t place_of(const struct old_checkpoint *old, int64_t piece)
{
	size_t low = 0, high = old->strings.size / sizeof(struct stored_string);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (string_at(old, middle)->piece < piece)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct hash_table_key old_string(const struct old_checkpoint *old, int64_t piece, size_t which)
{
	const struct stored_string *string = string_at(old, place_of(old, piece) + which);

	if (!string || string->piece != piece)
		return (struct hash_table_key){ 0 };
	return (struct hash_table_key){ .bytes = old->bytes.bytes + string->offset, .size = (uint32_t)string->size };
}

int64_t old_next_pane(const struct old_checkpoint *old, size_t part, int64_t from)
{
	const struct stored_string *string;

	for (size_t place = place_of(old, from + (int64_t)part); (string = string_at(old, place)); place++)
		if (string->piece % PARTS == (int64_t)part)
			return string->piece - (int64_t)part;
	return INT64_MAX;
}

/* An entry is a hash and a key's size, of 32 bits each, then its words, then the key. The size's top bit is a flag. */
bool old_read_entries(const struct old_checkpoint *old, int64_t piece, struct hash_table *table, struct error *error)
{
	size_t words = 8 * table->word_count, fixed = 8 + words;
	struct hash_table_key string;

	for (size_t which = 0; (string = old_string(old, piece, which)).bytes; which++) {
		for (const uint8_t *next = string.bytes, *end = next + string.size; next < end;) {
			uint32_t key_size;

			if ((size_t)(end - next) < fixed)
				return checkpoint_refuse(error);
			memcpy(&key_size, next + 4, sizeof key_size);
			key_size &= INT32_MAX;
			if ((size_t)(end - next) - fixed < key_size)
				return checkpoint_refuse(error);

			struct entry *entry = hash_table_enter(table, next + fixed, key_size, error);

			if (!entry)
				return false;
			memcpy(entry->words, next + 8, words);
			next += fixed + key_size;
		}
	}
	return true;
}
