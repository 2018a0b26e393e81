/* Rows with weights: the one form of state that a circuit's operators have, and so the one that is kept.
 *
 * An entry's first word is its weight. One that weighs nothing is dead, and stays until half of them are. Entries name
 * each other by links, which are worked out anew whenever entries have moved or been restored. */
#pragma once

#include "cql/exec/state/checkpoint.h"
#include "cql/types/tuple.h"

struct bag {
	struct tally tally;
	struct keeping keeping;
	size_t dead;
};

/* 1 + an entry's offset in words, or 0 for none. */
typedef uint32_t link_t;

static inline struct entry *bag_at(const struct bag *bag, link_t link)
{
	return link ? (struct entry *)(bag->tally.entries.bytes + 8 * (size_t)(link - 1)) : NULL;
}

static inline link_t bag_link(const struct bag *bag, const struct entry *entry)
{
	return (link_t)(tally_offset(&bag->tally, entry) / 8 + 1);
}

static inline const uint8_t *bag_key(const struct bag *bag, const struct entry *entry)
{
	return tally_key(&bag->tally, entry);
}

static inline size_t bag_count(const struct bag *bag)
{
	return bag->tally.count - bag->dead;
}

/* Notes that an entry's words have changed. */
static inline void bag_touch(struct bag *bag, struct entry *entry)
{
	entry->changed = bag->keeping.changed = true;
}

static inline void bag_weigh(struct bag *bag, struct entry *entry, int64_t weight)
{
	bag->dead += !weight;
	bag->dead -= !entry->words[0];
	entry->words[0] = weight;
	bag_touch(bag, entry);
}

/* Finds or makes the entry and adds to its weight. In a listed bag it is always new. NULL on error. */
struct entry *bag_add(struct bag *bag, const uint8_t *key, size_t size, int64_t weight, struct error *error);

static inline bool bag_is_littered(const struct bag *bag)
{
	return bag->dead > 64 && 2 * bag->dead > bag->tally.count;
}

/* Removes the dead entries, which moves the others. */
bool bag_sweep(struct bag *bag, struct error *error);
/* The same for a listed bag whose dead entries are just those before `first`. */
void bag_sweep_before(struct bag *bag, link_t first);
void bag_clear(struct bag *bag);
bool bag_restore(struct bag *bag, const uint8_t *bytes, size_t size, struct error *error);
/* After the last string. */
void bag_restored(struct bag *bag);

/* A bag for each pane, in the order of their starts. Zeroed, it is empty. */
struct shelved {
	int64_t start;
	struct bag bag;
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
struct bag *shelf_enter(struct shelf *shelf, int64_t start, const struct bag *model, struct error *error);
/* Frees the first. */
bool shelf_drop(struct shelf *shelf, struct keeper *keeper, struct error *error);
void shelf_free(struct shelf *shelf, struct budget *budget);
