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
struct tally {
	size_t word_count;
	uint64_t seed; /* keys come from the network, so their hashes must not be known there */
	struct budget *budget;
	struct buffer entries, index;
	size_t count;
	bool listed; /* it has no index: entries are only appended and walked */
};

/* The most that the index takes for each entry. */
enum { TALLY_INDEX_COST = 32 };

static inline const uint8_t *tally_key(const struct tally *tally, const struct entry *entry)
{
	return (const uint8_t *)(entry->words + tally->word_count);
}

static inline size_t tally_entry_size(const struct tally *tally, size_t key_size)
{
	return sizeof(struct entry) + 8 * tally->word_count + ((key_size + 7) & ~(size_t)7);
}

static inline struct entry *tally_at(const struct tally *tally, size_t offset)
{
	return offset < tally->entries.size ? (struct entry *)(tally->entries.bytes + offset) : NULL;
}

static inline size_t tally_offset(const struct tally *tally, const struct entry *entry)
{
	return (size_t)((const uint8_t *)entry - tally->entries.bytes);
}

/* A CPU's own prefetching stops at the end of each page. */
static inline __attribute__((always_inline)) void tally_read_ahead(const struct entry *entry)
{
	__builtin_prefetch((const uint8_t *)entry + 4096);
	__builtin_prefetch((const uint8_t *)entry + 4096 + 64);
}

static inline struct entry *tally_next(const struct tally *tally, const struct entry *entry)
{
	tally_read_ahead(entry);
	return tally_at(tally, tally_offset(tally, entry) + tally_entry_size(tally, entry->key_size));
}

#define tally_for_each(tally, name) for (struct entry *name = tally_at(tally, 0); name; name = tally_next(tally, name))

bool tally_refuse_size(struct error *error);

/* Appends in two steps, between which the caller writes a key of at most `room` bytes. The words are left unset. */
static inline struct entry *tally_begin_entry(struct tally *tally, size_t room, struct error *error)
{
	if (tally->entries.size / 8 >= UINT32_MAX && !tally_refuse_size(error))
		return NULL;
	return (struct entry *)buffer_extend(&tally->entries, tally_entry_size(tally, room), tally->budget, error);
}

static inline void tally_end_entry(struct tally *tally, struct entry *entry, size_t size)
{
	*entry = (struct entry){ 0, (uint32_t)size, false };
	tally->entries.size = tally_offset(tally, entry) + tally_entry_size(tally, size);
	tally->count++;
}

/* NULL if there is none. */
struct entry *tally_find(const struct tally *tally, const uint8_t *key, size_t size);
/* Finds the entry or adds one with zeroed words, which may move the others. NULL on error. */
struct entry *tally_enter(struct tally *tally, const uint8_t *key, size_t size, struct error *error);

/* Adds an entry to a listed one. */
struct entry *tally_append(struct tally *tally, const uint8_t *key, size_t size, struct error *error);

/* Fetches what tally_enter will need, and returns the key's hash. Tallies with one seed hash alike. */
uint32_t tally_foresee(const struct tally *tally, const uint8_t *key, size_t size);

enum { TALLY_BATCH = 64 };

struct tally_key {
	const uint8_t *bytes;
	uint32_t size, hash;
};

void tally_hash_all(const struct tally *tally, struct tally_key *keys, size_t count);
/* tally_enter for up to a batch of hashed keys, whose cache misses then overlap. It gives their words, and marks them
 * as changed. */
bool tally_enter_all(struct tally *tally, const struct tally_key *keys, size_t count, int64_t **words,
		     struct error *error);

struct tally_sieve {
	bool (*keeps)(struct tally_sieve *sieve, const struct entry *entry);
};

/* Removes entries, and gives back their memory. */
bool tally_sift(struct tally *tally, struct tally_sieve *sieve, struct error *error);
/* Gives back all but the entries, which will not move again. They can then only be walked. */
void tally_seal(struct tally *tally);
/* For two of one budget. The first can then only be walked, and the second only cleared or freed. */
void tally_pass_index(struct tally *from, struct tally *to);
/* Empties it, keeping its memory. */
void tally_clear(struct tally *tally);
void tally_free(struct tally *tally);
