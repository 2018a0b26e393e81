#include "cql/exec/state/hash_table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* The index is open-addressed, and between a quarter and half full. */
struct bucket {
	uint32_t hash;
	uint32_t place; /* 1 + the entry's offset in words, or 0 if free */
};

static size_t index_mask(const struct hash_table *table)
{
	return table->index.size / sizeof(struct bucket) - 1;
}

static struct entry *entry_of(const struct hash_table *table, const struct bucket *bucket)
{
	return (struct entry *)(table->entries.bytes + 8 * (size_t)(bucket->place - 1));
}

static struct bucket bucket_of(const struct hash_table *table, const struct entry *entry)
{
	return (struct bucket){ .hash = entry->hash, .place = (uint32_t)(hash_table_offset(table, entry) / 8 + 1) };
}

static uint32_t hash_key(const struct hash_table *table, const uint8_t *key, size_t size)
{
	return (uint32_t)XXH3_64bits_withSeed(key, size, table->seed);
}

/* Most keys are about two words long, and for those a call to memcpy or memcmp costs more than the work. */
static inline bool is_short(size_t size)
{
	return size >= 8 && size <= 24;
}

static inline void copy_key(uint8_t *to, struct hash_table_key key)
{
	if (!is_short(key.size)) {
		memcpy(to, key.bytes, key.size);
		return;
	}
	memcpy(to, key.bytes, 8);
	memcpy(to + key.size / 2 - 4, key.bytes + key.size / 2 - 4, 8);
	memcpy(to + key.size - 8, key.bytes + key.size - 8, 8);
}

static inline bool key_equals(const uint8_t *bytes, struct hash_table_key key)
{
	if (key.size >= 4 && key.size < 8)
		return !memcmp(bytes, key.bytes, 4) && !memcmp(bytes + key.size - 4, key.bytes + key.size - 4, 4);
	if (key.size && key.size < 4)
		return bytes[0] == key.bytes[0] && bytes[key.size / 2] == key.bytes[key.size / 2] &&
		       bytes[key.size - 1] == key.bytes[key.size - 1];
	if (!is_short(key.size))
		return !memcmp(bytes, key.bytes, key.size);
	return !memcmp(bytes, key.bytes, 8) && !memcmp(bytes + key.size / 2 - 4, key.bytes + key.size / 2 - 4, 8) &&
	       !memcmp(bytes + key.size - 8, key.bytes + key.size - 8, 8);
}

/* The key's bucket, or the free one where it would go. */
static inline struct bucket *probe(const struct hash_table *table, size_t start, struct hash_table_key key)
{
	struct bucket *buckets = (struct bucket *)table->index.bytes;
	size_t mask = index_mask(table);

	for (size_t i = start & mask;; i = (i + 1) & mask) {
		if (!buckets[i].place)
			return &buckets[i];
		if (buckets[i].hash != key.hash)
			continue;

		const struct entry *entry = entry_of(table, &buckets[i]);

		if (entry->key_size == key.size && key_equals(hash_table_key(table, entry), key))
			return &buckets[i];
	}
}

static bool rebuild_index(struct hash_table *table, struct error *error)
{
	size_t count = 8;

	while (count <= 2 * table->count)
		count *= 2;
	if (!buffer_resize(&table->index, count * sizeof(struct bucket), table->budget, error))
		return false;
	table->index.size = table->index.capacity;
	if (table->budget->expect_probes)
		table->budget->expect_probes(table->index.bytes, table->index.size);

	struct bucket *buckets = memset(table->index.bytes, 0, table->index.size);

	for (const struct entry *entry = hash_table_at(table, 0); entry;) {
		struct bucket batch[HASH_TABLE_BATCH];
		size_t taken = 0;

		for (; entry && taken < HASH_TABLE_BATCH; entry = hash_table_next(table, entry)) {
			__builtin_prefetch(&buckets[entry->hash & (count - 1)]);
			batch[taken++] = bucket_of(table, entry);
		}
		for (const struct bucket *bucket = batch; bucket < batch + taken; bucket++) {
			size_t i = bucket->hash & (count - 1);

			while (buckets[i].place)
				i = (i + 1) & (count - 1);
			buckets[i] = *bucket;
		}
	}
	return true;
}

struct entry *hash_table_find(const struct hash_table *table, const uint8_t *key, size_t size)
{
	if (!table->count)
		return NULL;

	uint32_t hash = hash_key(table, key, size);
	const struct bucket *bucket =
		probe(table, hash, (struct hash_table_key){ .bytes = key, .size = (uint32_t)size, .hash = hash });

	return bucket->place ? entry_of(table, bucket) : NULL;
}

bool hash_table_refuse_size(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "the rows of one step of the query take more than the limit of 32 GiB");
}

struct entry *hash_table_append(struct hash_table *table, const uint8_t *key, size_t size, struct error *error)
{
	struct entry *entry = hash_table_begin_entry(table, size, error);

	if (!entry)
		return NULL;
	hash_table_end_entry(table, entry, size);
	memset(entry->words, 0, 8 * table->word_count);
	memcpy(entry->words + table->word_count, key, size);
	return entry;
}

uint32_t hash_table_prefetch(const struct hash_table *table, const uint8_t *key, size_t size)
{
	uint32_t hash = hash_key(table, key, size);

	if (table->index.size)
		__builtin_prefetch((const struct bucket *)table->index.bytes + (hash & index_mask(table)));
	return hash;
}

/* Whether the index must grow. Near the memory limit it fills to three quarters first, and memory is asked for. */
static bool must_grow(const struct hash_table *table)
{
	size_t filled = table->count * sizeof(struct bucket);

	if (2 * filled < table->index.size)
		return false;
	if (4 * filled >= 3 * table->index.size || !budget_is_tight(table->budget, table->index.size) ||
	    table->index.mapped)
		return true;
	table->budget->wanted = true;
	return false;
}

static bool make_room(struct hash_table *table, struct error *error)
{
	return !must_grow(table) || rebuild_index(table, error);
}

struct entry *hash_table_enter(struct hash_table *table, const uint8_t *key, size_t size, struct error *error)
{
	if (!make_room(table, error))
		return NULL;

	uint32_t hash = hash_key(table, key, size);
	struct bucket *bucket =
		probe(table, hash, (struct hash_table_key){ .bytes = key, .size = (uint32_t)size, .hash = hash });

	if (bucket->place)
		return entry_of(table, bucket);

	struct entry *entry = hash_table_append(table, key, size, error);

	if (!entry)
		return NULL;
	entry->hash = hash;
	*bucket = bucket_of(table, entry);
	return entry;
}

__attribute__((flatten)) void hash_table_hash_all(const struct hash_table *table, struct hash_table_key *keys,
						  size_t count)
{
	for (size_t i = 0; i < count; i++)
		keys[i].hash = hash_table_prefetch(table, keys[i].bytes, keys[i].size);
}

/* Finds where each key's probe will probably end, and prefetches that entry. */
static void prefetch_entries(const struct hash_table *table, const struct hash_table_key *keys, size_t count,
			     uint32_t *starts)
{
	const struct bucket *buckets = (const struct bucket *)table->index.bytes;
	size_t mask = index_mask(table);

	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&buckets[keys[i].hash & mask]);
	for (size_t i = 0; i < count; i++) {
		size_t at = keys[i].hash & mask;

		while (buckets[at].place && buckets[at].hash != keys[i].hash)
			at = (at + 1) & mask;
		starts[i] = (uint32_t)at;
		if (!buckets[at].place)
			continue;

		const struct entry *entry = entry_of(table, &buckets[at]);

		__builtin_prefetch(entry);
		__builtin_prefetch(entry->words + table->word_count / 2);
		__builtin_prefetch(hash_table_key(table, entry));
		__builtin_prefetch(hash_table_key(table, entry) + keys[i].size);
	}
}

void hash_table_prefetch_all(const struct hash_table *table, struct hash_table_key *keys, size_t count)
{
	uint32_t starts[HASH_TABLE_BATCH];

	hash_table_hash_all(table, keys, count);
	if (table->index.size)
		prefetch_entries(table, keys, count, starts);
}

bool hash_table_enter_all(struct hash_table *table, const struct hash_table_key *keys, size_t count, int64_t **words,
			  struct error *error)
{
	uint32_t starts[HASH_TABLE_BATCH], places[HASH_TABLE_BATCH];

	if (!make_room(table, error))
		return false;
	prefetch_entries(table, keys, count, starts);
	for (size_t i = 0; i < count; i++) {
		if (must_grow(table)) {
			if (!rebuild_index(table, error))
				return false;
			prefetch_entries(table, keys + i, count - i, starts + i);
		}

		struct hash_table_key key = keys[i];
		struct bucket *bucket = probe(table, starts[i], key);

		if (!bucket->place) {
			struct entry *entry = hash_table_begin_entry(table, key.size, error);

			if (!entry)
				return false;
			hash_table_read_ahead(entry);
			*entry = (struct entry){ .hash = key.hash, .key_size = key.size };
			memset(entry->words, 0, 8 * table->word_count);
			copy_key((uint8_t *)(entry->words + table->word_count), key);
			table->count++;
			*bucket = bucket_of(table, entry);
		}
		places[i] = bucket->place;
	}
	for (size_t i = 0; i < count; i++)
		words[i] = entry_of(table, &(struct bucket){ .place = places[i] })->words;
	return true;
}

bool hash_table_retain(struct hash_table *table, struct hash_table_filter *filter, struct error *error)
{
	size_t kept = 0, size;

	table->count = 0;
	for (size_t offset = 0; offset < table->entries.size; offset += size) {
		const struct entry *entry = hash_table_at(table, offset);

		size = hash_table_entry_size(table, entry->key_size);
		if (filter->keeps(filter, entry)) {
			memmove(table->entries.bytes + kept, entry, size);
			kept += size;
			table->count++;
		}
	}
	table->entries.size = kept;
	if (table->listed) /* keep the memory: the list will soon grow back */
		return true;
	buffer_trim(&table->entries, table->budget);
	return rebuild_index(table, error);
}

void hash_table_seal(struct hash_table *table)
{
	buffer_free(&table->index, table->budget);
	buffer_trim(&table->entries, table->budget);
}

/* An index that is far too large would make clearing cost more than filling. */
void hash_table_clear(struct hash_table *table)
{
	if (table->index.size / 4 > table->count * HASH_TABLE_INDEX_COST)
		buffer_free(&table->index, table->budget);
	else if (table->index.size)
		memset(table->index.bytes, 0, table->index.size);
	table->entries.size = table->count = 0;
}

void hash_table_free(struct hash_table *table)
{
	buffer_free(&table->index, table->budget);
	buffer_free(&table->entries, table->budget);
	table->count = 0;
}
