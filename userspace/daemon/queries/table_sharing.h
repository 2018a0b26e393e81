/* Which scans count into the same tables.
 *
 * Scans share a table group if they have the same filter, key and sample, and one's pane divides the other's. Its
 * tables hold all their totals, in the finest of their panes. A scan never changes its table group, so it misses no
 * packet and sees none twice while others come and go. */
#pragma once

#include "userspace/daemon/queries/standing_query.h"

struct share {
	uint32_t table_group;
	int64_t pane_length;
	struct scan_spec scan_spec;
	const struct term *parts[PART_LIMIT];
	struct total totals[CELL_LIMIT];
};

/* It points into the queries' plans. */
struct sharing {
	struct share shares[COUNTER_LIMIT];
	size_t count;
};

/* The table group that a scan could join, or 0, which itself is never joined. */
uint32_t sharing_find(const struct sharing *sharing, const struct plan *plan, size_t scan);
/* Adds a scan to a table group, new or not. False if it does not suit the table group, or there are too many. */
bool sharing_add(struct sharing *sharing, uint32_t table_group, const struct plan *plan, size_t scan);
