/* A Z-set holds rows with weights. All the state of operators has this form, so one piece of code counts, saves and
 * restores it.
 *
 * An entry's first word is its weight. One that weighs nothing is dead, and stays until half of them are. Entries name
 * each other by links, which stay right until the set is swept. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "cql/types/tuple.h"

struct zset {
	struct hash_table table;
	size_t dead;
	bool lasting; /* it stays when the query starts afresh */
};

/* 1 + an entry's offset in words, or 0 for none. */
typedef uint32_t link_t;

#define zset_for_each(zset, name) hash_table_for_each(&(zset)->table, name)

static inline struct entry *zset_at(const struct zset *zset, link_t link)
{
	return link ? (struct entry *)(zset->table.entries.bytes + 8 * (size_t)(link - 1)) : NULL;
}

static inline link_t zset_link(const struct zset *zset, const struct entry *entry)
{
	return (link_t)(hash_table_offset(&zset->table, entry) / 8 + 1);
}

static inline const uint8_t *zset_key(const struct zset *zset, const struct entry *entry)
{
	return hash_table_key(&zset->table, entry);
}

/* Of the live entries. */
static inline size_t zset_count(const struct zset *zset)
{
	return zset->table.count - zset->dead;
}

/* Rows that lost their keys have a key that starts with a byte which starts no tuple. */
#define KEYLESS_PREFIX ((struct hash_table_key){ .bytes = (const uint8_t[]){ TUPLE_UNUSED }, .size = 1 })

static inline bool zset_is_keyless(const struct zset *zset, const struct entry *entry)
{
	return entry->key_size && *zset_key(zset, entry) >= TUPLE_UNUSED;
}

static inline void zset_weigh(struct zset *zset, struct entry *entry, int64_t weight)
{
	zset->dead += !weight;
	zset->dead -= !entry->words[0];
	entry->words[0] = weight;
}

/* Sets the error for a weight that passes 64 bits, as those of a join can. Always false. */
bool weight_overflow(struct error *error);
/* Finds or makes the entry and adds to its weight. In a listed Z-set it is always new. NULL on error. */
struct entry *zset_add(struct zset *zset, const uint8_t *key, size_t size, int64_t weight, struct error *error);
/* Finds or makes the entries of up to HASH_TABLE_BATCH keys, and gives their words. New ones are dead. */
bool zset_enter_all(struct zset *zset, struct hash_table_key *keys, size_t count, int64_t **words, struct error *error);

static inline bool zset_needs_sweep(const struct zset *zset)
{
	return zset->dead > 64 && 2 * zset->dead > zset->table.count;
}

/* Removes the dead entries, which moves the others. */
bool zset_sweep(struct zset *zset, struct error *error);
/* The same for a listed Z-set whose dead entries are just those before `first`. */
void zset_sweep_before(struct zset *zset, link_t first);
/* Empties it, and keeps its memory only if that is likely to be used again. */
void zset_clear(struct zset *zset);
void zset_free(struct zset *zset);

/* A Z-set for each pane, in the order of their starts. Set `model`, which stays empty, and leave the rest zero. */
struct pane_list {
	struct zset model;
	struct buffer buffer;
	size_t first;
	struct zset spare; /* the memory of the last pane that was dropped */
};

struct pane {
	int64_t start;
	struct zset rows;
};

static inline size_t pane_count(const struct pane_list *panes)
{
	return panes->buffer.size / sizeof(struct pane) - panes->first;
}

static inline struct pane *pane_at(const struct pane_list *panes, size_t place)
{
	return (struct pane *)panes->buffer.bytes + panes->first + place;
}

/* The place of the first pane that starts at that time or later. The latest are found soonest. */
size_t pane_place(const struct pane_list *panes, int64_t start);
/* Finds the pane's rows, or makes it. NULL on error. */
struct zset *pane_enter(struct pane_list *panes, int64_t start, struct error *error);
/* No row is added to it any more, so its index can serve the next. */
void pane_seal(struct pane_list *panes, struct pane *pane);
void pane_drop_first(struct pane_list *panes);
size_t pane_list_memory(const struct pane_list *panes);
/* It can then be used again. */
void pane_list_free(struct pane_list *panes);
