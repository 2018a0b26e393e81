/* Rows with weights: the one form of state that a circuit's operators have, and so the one that is kept.
 *
 * An entry's first word is its weight. One that weighs nothing is dead, and stays until half of them are. Entries name
 * each other by links, which are worked out anew whenever entries have moved or been restored. */
#pragma once

#include "cql/exec/state/checkpoint.h"
#include "cql/types/tuple.h"

struct zset {
	struct hash_table hash_table;
	struct keeping keeping;
	size_t dead;
};

/* 1 + an entry's offset in words, or 0 for none. */
typedef uint32_t link_t;

static inline struct entry *zset_at(const struct zset *zset, link_t link)
{
	return link ? (struct entry *)(zset->hash_table.entries.bytes + 8 * (size_t)(link - 1)) : NULL;
}

static inline link_t zset_link(const struct zset *zset, const struct entry *entry)
{
	return (link_t)(hash_table_offset(&zset->hash_table, entry) / 8 + 1);
}

static inline const uint8_t *zset_key(const struct zset *zset, const struct entry *entry)
{
	return hash_table_key(&zset->hash_table, entry);
}

static inline size_t zset_count(const struct zset *zset)
{
	return zset->hash_table.count - zset->dead;
}

/* Notes that an entry's words have changed. */
static inline void zset_touch(struct zset *zset, struct entry *entry)
{
	entry->changed = zset->keeping.changed = true;
}

static inline void zset_weigh(struct zset *zset, struct entry *entry, int64_t weight)
{
	zset->dead += !weight;
	zset->dead -= !entry->words[0];
	entry->words[0] = weight;
	zset_touch(zset, entry);
}

/* Finds or makes the entry and adds to its weight. In a listed Z-set it is always new. NULL on error. */
struct entry *zset_add(struct zset *zset, const uint8_t *key, size_t size, int64_t weight, struct error *error);

static inline bool zset_is_littered(const struct zset *zset)
{
	return zset->dead > 64 && 2 * zset->dead > zset->hash_table.count;
}

/* Removes the dead entries, which moves the others. */
bool zset_sweep(struct zset *zset, struct error *error);
/* The same for a listed Z-set whose dead entries are just those before `first`. */
void zset_sweep_before(struct zset *zset, link_t first);
void zset_clear(struct zset *zset);
bool zset_restore(struct zset *zset, const uint8_t *bytes, size_t size, struct error *error);
/* After the last string. */
void zset_restored(struct zset *zset);

/* A Z-set for each pane, in the order of their starts. Zeroed, it is empty. */
struct shelved {
	int64_t start;
	struct zset zset;
};

struct shelf {
	struct buffer buffer;
	size_t first;
};

static inline size_t shelf_count(const struct shelf *shelf)
{
	return shelf->buffer.size / sizeof(struct shelved) - shelf->first;
}

static inline struct shelved *shelf_at(const struct shelf *shelf, size_t place)
{
	return (struct shelved *)shelf->buffer.bytes + shelf->first + place;
}

/* Finds the pane's, or makes one like `model`, which is empty. The latest are found soonest. NULL on error. */
struct zset *shelf_enter(struct shelf *shelf, int64_t start, const struct zset *model, struct error *error);
/* Frees the first. */
bool shelf_drop(struct shelf *shelf, struct checkpoint *checkpoint, struct error *error);
void shelf_free(struct shelf *shelf, struct budget *budget);
