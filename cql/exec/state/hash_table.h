/* A hash table from keys of any length to a fixed number of words. Entries lie end to end, in the order they came. */
#pragma once

#include "cql/exec/memory/budget.h"

/* The key follows the words. */
struct entry {
	uint32_t hash;
	uint32_t key_size : 31, changed : 1; /* the flag is its owner's to use */
	int64_t words[];
};

/* Set the first three and leave the rest zero. */
struct hash_table {
	size_t word_count;
	uint64_t seed; /* keys come from the network, so their hashes must not be known there */
	struct budget *budget;
	struct buffer entries, index;
	size_t count;
	bool listed; /* it has no index: entries are only appended and walked */
};

/* The most that the index takes for each entry. */
enum { HASH_TABLE_INDEX_COST = 32 };

static inline const uint8_t *hash_table_key(const struct hash_table *hash_table, const struct entry *entry)
{
	return (const uint8_t *)(entry->words + hash_table->word_count);
}

static inline size_t hash_table_entry_size(const struct hash_table *hash_table, size_t key_size)
{
	return sizeof(struct entry) + 8 * hash_table->word_count + ((key_size + 7) & ~(size_t)7);
}

static inline struct entry *hash_table_at(const struct hash_table *hash_table, size_t offset)
{
	return offset < hash_table->entries.size ? (struct entry *)(hash_table->entries.bytes + offset) : NULL;
}

static inline size_t hash_table_offset(const struct hash_table *hash_table, const struct entry *entry)
{
	return (size_t)((const uint8_t *)entry - hash_table->entries.bytes);
}

/* A CPU's own prefetching stops at the end of each page. */
static inline __attribute__((always_inline)) void hash_table_read_ahead(const struct entry *entry)
{
	__builtin_prefetch((const uint8_t *)entry + 4096);
	__builtin_prefetch((const uint8_t *)entry + 4096 + 64);
}

static inline struct entry *hash_table_next(const struct hash_table *hash_table, const struct entry *entry)
{
	hash_table_read_ahead(entry);
	return hash_table_at(hash_table,
			     hash_table_offset(hash_table, entry) + hash_table_entry_size(hash_table, entry->key_size));
}

#define hash_table_for_each(hash_table, name)                                                                          \
	for (struct entry *name = hash_table_at(hash_table, 0); name; name = hash_table_next(hash_table, name))

bool hash_table_refuse_size(struct error *error);

/* Appends in two steps, between which the caller writes a key of at most `room` bytes. The words are left unset. */
static inline struct entry *hash_table_begin_entry(struct hash_table *hash_table, size_t room, struct error *error)
{
	if (hash_table->entries.size / 8 >= UINT32_MAX && !hash_table_refuse_size(error))
		return NULL;
	return (struct entry *)buffer_extend(&hash_table->entries, hash_table_entry_size(hash_table, room),
					     hash_table->budget, error);
}

static inline void hash_table_end_entry(struct hash_table *hash_table, struct entry *entry, size_t size)
{
	*entry = (struct entry){ 0, (uint32_t)size, false };
	hash_table->entries.size = hash_table_offset(hash_table, entry) + hash_table_entry_size(hash_table, size);
	hash_table->count++;
}

/* NULL if there is none. */
struct entry *hash_table_find(const struct hash_table *hash_table, const uint8_t *key, size_t size);
/* Finds the entry or adds one with zeroed words, which may move the others. NULL on error. */
struct entry *hash_table_enter(struct hash_table *hash_table, const uint8_t *key, size_t size, struct error *error);

/* Adds an entry to a listed one. */
struct entry *hash_table_append(struct hash_table *hash_table, const uint8_t *key, size_t size, struct error *error);

/* Fetches what hash_table_enter will need, and returns the key's hash. Hash tables with one seed hash alike. */
uint32_t hash_table_foresee(const struct hash_table *hash_table, const uint8_t *key, size_t size);

enum { HASH_TABLE_BATCH = 64 };

struct hash_table_key {
	const uint8_t *bytes;
	uint32_t size, hash;
};

void hash_table_hash_all(const struct hash_table *hash_table, struct hash_table_key *keys, size_t count);
/* hash_table_enter for up to a batch of hashed keys, whose cache misses then overlap. It gives their words, and marks
 * them as changed. */
bool hash_table_enter_all(struct hash_table *hash_table, const struct hash_table_key *keys, size_t count,
			  int64_t **words, struct error *error);

struct hash_table_sieve {
	bool (*keeps)(struct hash_table_sieve *sieve, const struct entry *entry);
};

/* Removes entries, and gives back their memory. */
bool hash_table_sift(struct hash_table *hash_table, struct hash_table_sieve *sieve, struct error *error);
/* Gives back all but the entries, which will not move again. They can then only be walked. */
void hash_table_seal(struct hash_table *hash_table);
/* For two of one budget. The first can then only be walked, and the second only cleared or freed. */
void hash_table_pass_index(struct hash_table *from, struct hash_table *to);
/* Empties it, keeping its memory. */
void hash_table_clear(struct hash_table *hash_table);
void hash_table_free(struct hash_table *hash_table);
