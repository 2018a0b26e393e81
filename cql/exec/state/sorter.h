/* Puts the entries of a Z-set in the order of their keys. */
#pragma once

#include "cql/exec/state/zset.h"

/* Most comparisons are decided by the start of the key, without touching the entry. */
struct sorted {
	uint64_t start[2];
	link_t link;
};

/* The memory that sorting takes for each entry. */
enum { SORTER_ENTRY_COST = 2 * sizeof(struct sorted) };

static inline struct sorted sorted_of(const uint8_t *key, size_t size)
{
	uint64_t start[2] = { 0 };

	memcpy(start, key, size > 8 ? 16 : size ? 8 : 0); /* a key is padded to whole words, with any bytes */
	start[0] = be64toh(start[0]) & (size >= 8 ? UINT64_MAX : ~(UINT64_MAX >> 8 * size));
	start[1] = be64toh(start[1]) & (size >= 16 || size <= 8 ? UINT64_MAX : ~(UINT64_MAX >> 8 * (size - 8)));
	return (struct sorted){ .start = { start[0], start[1] } };
}

/* Sorts `count` entries, dead or alive, from `first` on. `order` has room for SORTER_ENTRY_COST for each. Returns the
 * entry after those. */
const struct entry *sorter_sort(const struct zset *zset, const struct entry *first, size_t count, struct sorted *order);
