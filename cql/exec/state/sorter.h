/* Puts the entries of a Z-set in the order of their keys. */
#pragma once

#include "cql/exec/state/zset.h"

/* Most comparisons are decided by the start of the key, without touching the entry. */
struct sorted {
	uint64_t start;
	uint32_t more;
	link_t link;
};

/* The memory that sorting takes for each entry. */
enum { SORTER_ENTRY_COST = 2 * sizeof(struct sorted) };

static inline struct sorted sorted_of(const uint8_t *key, size_t size)
{
	uint64_t start = 0;
	uint32_t more = 0;

	memcpy(&start, key, size ? sizeof start : 0); /* a key is padded to whole words, with any bytes */
	memcpy(&more, key + 8, size > 8 ? sizeof more : 0);
	return (struct sorted){ .start = be64toh(start) & (size >= 8 ? UINT64_MAX : ~(UINT64_MAX >> 8 * size)),
				.more = be32toh(more) &
					(size >= 12 || size <= 8 ? UINT32_MAX : ~(UINT32_MAX >> 8 * (size - 8))) };
}

/* Sorts `count` entries, dead or alive, from `first` on. `order` has room for SORTER_ENTRY_COST for each. Returns the
 * entry after those. */
const struct entry *sorter_sort(const struct zset *zset, const struct entry *first, size_t count, struct sorted *order);
