#include "cql/exec/state/zset.h"

struct entry *zset_add(struct zset *zset, const uint8_t *key, size_t size, int64_t weight, struct error *error)
{
	size_t count = zset->hash_table.count;
	struct entry *entry = zset->hash_table.listed ? hash_table_append(&zset->hash_table, key, size, error)
						      : hash_table_enter(&zset->hash_table, key, size, error);

	if (!entry)
		return NULL;
	zset->dead += zset->hash_table.count - count;
	zset_weigh(zset, entry, entry->words[0] + weight);
	return entry;
}

static bool is_alive(struct hash_table_sieve *sieve, const struct entry *entry)
{
	(void)sieve;
	return entry->words[0];
}

bool zset_sweep(struct zset *zset, struct error *error)
{
	zset->dead = 0;
	zset->keeping.changed = zset->keeping.reshaped = true;
	return hash_table_sift(&zset->hash_table, &(struct hash_table_sieve){ is_alive }, error);
}

void zset_sweep_before(struct zset *zset, link_t first)
{
	struct buffer *entries = &zset->hash_table.entries;
	const struct entry *entry = zset_at(zset, first);

	entries->size -= hash_table_offset(&zset->hash_table, entry);
	memmove(entries->bytes, entry, entries->size);
	zset->hash_table.count -= zset->dead;
	zset->dead = 0;
	zset->keeping.changed = zset->keeping.reshaped = true;
}

/* Memory that the last filling did not need is given back. */
void zset_clear(struct zset *zset)
{
	if (!zset->hash_table.count)
		return;
	zset->keeping.changed = zset->keeping.reshaped = true;
	zset->dead = 0;
	if (zset->hash_table.entries.capacity > 4 * zset->hash_table.entries.size + 4096 ||
	    zset->hash_table.entries.capacity > zset->hash_table.budget->limit / 16)
		hash_table_free(&zset->hash_table);
	else
		hash_table_clear(&zset->hash_table);
}

bool zset_restore(struct zset *zset, const uint8_t *bytes, size_t size, struct error *error)
{
	for (struct kept kept = { bytes, size, .word_count = zset->hash_table.word_count }; kept_next(&kept);) {
		struct entry *entry = hash_table_enter(&zset->hash_table, kept.key, kept.key_size, error);

		if (!entry)
			return false;
		memcpy(entry->words, kept.words, 8 * kept.word_count);
	}
	zset->keeping.size += size;
	return true;
}

void zset_restored(struct zset *zset)
{
	if (zset->hash_table.listed)
		buffer_free(&zset->hash_table.index, zset->hash_table.budget);
	hash_table_for_each(&zset->hash_table, entry) zset->dead += !entry->words[0];
}

struct zset *shelf_enter(struct shelf *shelf, int64_t start, const struct zset *model, struct error *error)
{
	size_t count = shelf_count(shelf), place = count;

	while (place && shelf_at(shelf, place - 1)->start > start)
		place--;
	if (place && shelf_at(shelf, place - 1)->start == start)
		return &shelf_at(shelf, place - 1)->zset;
	if (!buffer_extend(&shelf->buffer, sizeof(struct shelved), model->hash_table.budget, error))
		return NULL;
	memmove(shelf_at(shelf, place + 1), shelf_at(shelf, place), (count - place) * sizeof(struct shelved));
	*shelf_at(shelf, place) = (struct shelved){ start, *model };
	return &shelf_at(shelf, place)->zset;
}

bool shelf_drop(struct shelf *shelf, struct checkpoint *checkpoint, struct error *error)
{
	struct shelved *first = shelf_at(shelf, 0);
	bool dropped = keeping_drop(&first->zset.keeping, checkpoint, first->start, error);

	hash_table_free(&first->zset.hash_table);
	if (++shelf->first > shelf_count(shelf)) {
		size_t size = shelf_count(shelf) * sizeof(struct shelved);

		memmove(shelf->buffer.bytes, shelf_at(shelf, 0), size);
		shelf->buffer.size = size;
		shelf->first = 0;
	}
	return dropped;
}

void shelf_free(struct shelf *shelf, struct budget *budget)
{
	for (size_t i = 0; i < shelf_count(shelf); i++)
		hash_table_free(&shelf_at(shelf, i)->zset.hash_table);
	buffer_free(&shelf->buffer, budget);
}
