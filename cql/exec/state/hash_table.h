/* A hash table from keys of any length to a fixed number of words. Entries are contiguous, in order of insertion. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "cql/types/arena.h"

/* The key follows the words. */
struct entry {
	uint32_t hash;
	uint32_t key_size;
	int64_t words[];
};

/* Set the first three members, and leave the rest zero. */
struct hash_table {
	size_t word_count;
	uint64_t seed; /* secret, because keys come from the network */
	struct budget *budget;
	struct buffer entries, index;
	size_t count;
	bool listed; /* it has no index: entries are only appended and walked */
};

/* The most bytes that the index takes for each entry. */
enum { HASH_TABLE_INDEX_COST = 32 };

static inline const uint8_t *hash_table_key(const struct hash_table *table, const struct entry *entry)
{
	return (const uint8_t *)(entry->words + table->word_count);
}

static inline size_t hash_table_entry_size(const struct hash_table *table, size_t key_size)
{
	return sizeof(struct entry) + 8 * table->word_count + ((key_size + 7) & ~(size_t)7);
}

static inline struct entry *entry_of_words(int64_t *words)
{
	return CONTAINER_OF(words, struct entry, words);
}

static inline size_t hash_table_memory(const struct hash_table *table)
{
	return table->entries.capacity + table->index.capacity;
}

static inline struct entry *hash_table_at(const struct hash_table *table, size_t offset)
{
	return offset < table->entries.size ? (struct entry *)(table->entries.bytes + offset) : NULL;
}

static inline size_t hash_table_offset(const struct hash_table *table, const struct entry *entry)
{
	return (size_t)((const uint8_t *)entry - table->entries.bytes);
}

/* A CPU's own prefetching stops at the end of each page. */
static inline __attribute__((always_inline)) void hash_table_read_ahead(const struct entry *entry)
{
	__builtin_prefetch((const uint8_t *)entry + 4096);
	__builtin_prefetch((const uint8_t *)entry + 4096 + 64);
}

static inline struct entry *hash_table_next(const struct hash_table *table, const struct entry *entry)
{
	hash_table_read_ahead(entry);
	return hash_table_at(table, hash_table_offset(table, entry) + hash_table_entry_size(table, entry->key_size));
}

#define hash_table_for_each(table, name)                                                                               \
	for (struct entry *name = hash_table_at(table, 0); name; name = hash_table_next(table, name))

bool hash_table_refuse_size(struct error *error);

/* Appends in two steps, between which the caller writes a key of at most `room` bytes. The words are left unset. */
static inline struct entry *hash_table_begin_entry(struct hash_table *table, size_t room, struct error *error)
{
	if (table->entries.size / 8 >= UINT32_MAX && !hash_table_refuse_size(error))
		return NULL;
	return (struct entry *)buffer_extend(&table->entries, hash_table_entry_size(table, room), table->budget, error);
}

static inline void hash_table_end_entry(struct hash_table *table, struct entry *entry, size_t size)
{
	*entry = (struct entry){ .key_size = (uint32_t)size };
	table->entries.size = hash_table_offset(table, entry) + hash_table_entry_size(table, size);
	table->count++;
}

/* NULL if there is none. */
struct entry *hash_table_find(const struct hash_table *table, const uint8_t *key, size_t size);
/* Finds the entry or adds one with zeroed words, which may move the others. NULL on error. */
struct entry *hash_table_enter(struct hash_table *table, const uint8_t *key, size_t size, struct error *error);

/* Adds an entry to a table that has no index. */
struct entry *hash_table_append(struct hash_table *table, const uint8_t *key, size_t size, struct error *error);

/* Prefetches the key's place in the index, and returns its hash. Tables with the same seed give the same hash. */
uint32_t hash_table_prefetch(const struct hash_table *table, const uint8_t *key, size_t size);

enum { HASH_TABLE_BATCH = 64 };

struct hash_table_key {
	const uint8_t *bytes;
	uint32_t size, hash;
};

void hash_table_hash_all(const struct hash_table *table, struct hash_table_key *keys, size_t count);
/* Prefetches the entries of up to HASH_TABLE_BATCH keys that will be looked up one by one. */
void hash_table_prefetch_all(const struct hash_table *table, struct hash_table_key *keys, size_t count);
/* hash_table_enter for up to HASH_TABLE_BATCH hashed keys, whose cache misses then overlap. Sets their `words`. */
bool hash_table_enter_all(struct hash_table *table, const struct hash_table_key *keys, size_t count, int64_t **words,
			  struct error *error);

struct hash_table_filter {
	bool (*keeps)(struct hash_table_filter *filter, const struct entry *entry);
};

/* Removes the entries that are not to be kept, and frees their memory. */
bool hash_table_retain(struct hash_table *table, struct hash_table_filter *filter, struct error *error);
/* Frees the index and any spare room. The entries will not move again, and can then only be walked. */
void hash_table_seal(struct hash_table *table);
/* Empties it, keeping its memory. */
void hash_table_clear(struct hash_table *table);
void hash_table_free(struct hash_table *table);
