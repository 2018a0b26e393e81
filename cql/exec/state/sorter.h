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

/* Fills `order`, which has room for SORTER_ENTRY_COST for each entry, and returns how many are alive. */
size_t sorter_sort(const struct zset *zset, struct sorted *order);
