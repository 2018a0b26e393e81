/* Partial rows: a scan's totals for each key and pane, as they are passed to the executor. */
#pragma once

#include "cql/plan/scan/scan_spec.h"

/* They are passed in batches, so that the cache misses of merging them overlap. */
enum { PARTIAL_BATCH = 256 };

struct partials {
	const struct layout *layout;
	size_t count;
	const uint64_t *slots[PARTIAL_BATCH];
	int64_t times[PARTIAL_BATCH]; /* the start of each one's pane */
	uint64_t rate;                /* above 1, they are a sample of one in this many */
	bool estimated;               /* some may be segments whose number and lengths were estimated */
};

/* Packets whose keys were lost, so that only their totals are known. */
struct loss {
	int64_t first, last; /* the starts of their first and last panes */
	bool wrapped;        /* a sum passed 64 bits */
	int64_t totals[CELL_LIMIT];
	uint64_t rate; /* as in struct partials */
};

static inline int64_t partial_part(const struct packed_part *part, const uint64_t *slot)
{
	return (int64_t)((slot[part->word] >> part->shift & part->mask) + (uint64_t)part->low);
}

static inline int64_t partial_total(const struct cell *cell, const uint64_t *slot)
{
	return cell_total(cell, cell_load(cell, (const uint8_t *)slot));
}
