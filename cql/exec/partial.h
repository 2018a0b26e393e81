/* A partial row: what a lower half has of one key in one pane, unpacked. */
#pragma once

#include "cql/plan/lower.h"

struct partial {
	int64_t time;      /* the start of its pane */
	int64_t last_time; /* in a row with no key, which may span panes, the start of its last */
	bool keyless;      /* only the totals came up */
	bool wrapped;      /* and a sum among them passed 64 bits */
	int64_t totals[CELL_LIMIT];
	int64_t parts[PART_LIMIT];
};

static inline void partial_read_key(struct partial *partial, const struct layout *layout, const uint64_t *words)
{
	for (size_t i = 0; i < layout->part_count; i++) {
		const struct packed_part *part = &layout->parts[i];

		partial->parts[i] = (int64_t)((words[part->word] >> part->shift & part->mask) + (uint64_t)part->low);
	}
	partial->keyless = false;
}

static inline void partial_read_slot(struct partial *partial, const struct layout *layout, const uint64_t *slot)
{
	partial_read_key(partial, layout, slot);
	for (size_t i = 0; i < layout->cell_count; i++)
		partial->totals[i] = cell_total(&layout->cells[i], cell_load(&layout->cells[i], (const uint8_t *)slot));
}

/* From a word for each cell, as in a record or an overflow row. */
static inline void partial_read_cells(struct partial *partial, const struct layout *layout, const uint64_t *words)
{
	for (size_t i = 0; i < layout->cell_count; i++)
		partial->totals[i] = cell_total(&layout->cells[i], words[i]);
}
