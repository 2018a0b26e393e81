#include "cql/exec/state/checkpoint.h"

#include <string.h>

enum { STRING_SIZE = 256 << 10 };

static bool append_part(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error)
{
	const struct part_checkpoint *part = (struct part_checkpoint *)checkpoint;

	return part->whole->append(part->whole, piece + part->part, bytes, size, error);
}

static bool drop_part(struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	const struct part_checkpoint *part = (struct part_checkpoint *)checkpoint;

	return part->whole->drop(part->whole, piece + part->part, error);
}

struct part_checkpoint part_checkpoint(struct checkpoint *whole, size_t part)
{
	return (struct part_checkpoint){ { append_part, drop_part }, whole, (int64_t)part };
}

bool checkpoint_refuse(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "the store has no state that suits its plan");
}

bool keeping_drop(struct keeping *keeping, struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	bool held = keeping->size;

	keeping->size = 0;
	return !held || checkpoint->drop(checkpoint, piece, error);
}

/* A piece that has grown to twice its hash table is written anew, so each change is written at most three times. */
bool keeping_save(struct keeping *keeping, struct checkpoint *checkpoint, int64_t piece,
		  const struct hash_table *hash_table, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer string = { 0 };
	bool whole = keeping->reshaped || keeping->size > 2 * hash_table->entries.size;

	if (!checkpoint || !keeping->changed)
		return true;

	bool good = !whole || keeping_drop(keeping, checkpoint, piece, error);

	for (struct entry *entry = hash_table_at(hash_table, 0), *next; good && entry; entry = next) {
		size_t size = hash_table_entry_size(hash_table, entry->key_size),
		       used = size - (-(size_t)entry->key_size & 7);
		uint8_t *to = whole || entry->changed ? buffer_extend(&string, used, &budget, error) : NULL;

		good = to || !(whole || entry->changed);
		next = hash_table_next(hash_table, entry);
		entry->changed = false;
		if (to)
			memcpy(to, entry, used);
		if (good && string.size && (string.size >= STRING_SIZE || !next)) {
			good = checkpoint->append(checkpoint, piece, string.bytes, string.size, error);
			keeping->size += string.size;
			string.size = 0;
		}
	}
	keeping->changed = keeping->reshaped = false;
	buffer_free(&string, &budget);
	return good;
}

bool kept_next(struct kept *kept)
{
	size_t fixed = sizeof(struct entry) + 8 * kept->word_count;
	struct entry entry;

	if (kept->size < fixed)
		return false;
	memcpy(&entry, kept->bytes, sizeof entry);
	if (kept->size - fixed < entry.key_size)
		return false;
	kept->words = kept->bytes + sizeof entry;
	kept->key = kept->bytes + fixed;
	kept->key_size = entry.key_size;
	kept->bytes += fixed + entry.key_size;
	kept->size -= fixed + entry.key_size;
	return true;
}
