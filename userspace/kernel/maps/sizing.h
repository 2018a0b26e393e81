/* How much memory goes where, and how many slots each CPU gets. It touches no kernel, so `explain` can ask too. */
#pragma once

#include "cql/plan/scan/lower.h"

/* Of --max-memory. The tables' share covers old and new together while one is being replaced. A sixteenth is
 * left over, for what the allocator holds beyond what it has been asked for. */
struct shares {
	size_t ring, tables, userspace;
};

enum { MEMORY_LEAST = 1 << 20 };

struct shares sizing_shares(size_t max_memory);

/* What each of a query's scans may start with. The rest is left to grow into. */
static inline size_t sizing_first_room(struct shares shares, size_t scan_count)
{
	return shares.tables / 3 / scan_count;
}

/* A table's size in bytes, with `slots` in each stripe: a power of two, or 0. */
size_t sizing_even_bytes(const struct layout *layout, uint32_t slots, size_t cpu_count);
/* That of all a counter's tables. `slots` has a number for each CPU in the first, and then in the second. */
size_t sizing_bytes(const struct layouts *layouts, const uint32_t *slots, size_t cpu_count);

/* The slots in each stripe that a lower half's tables start with: as many as suit them, within `room` if they can. */
void sizing_start(const struct lower *lower, const struct layouts *layouts, size_t cpu_count, size_t room,
		  uint32_t slots[2]);

/* What one CPU asked of a table. */
struct stripe_load {
	uint64_t latest; /* keys in the last half drained */
	uint64_t demand; /* the most of late, so that a pause between bursts does not pass for idleness */
	uint32_t calm;   /* drains in a row at which its stripe was far too large */
};

/* Takes `latest` into the demand, for a half that lasted so long. */
void sizing_note(struct stripe_load *load, int64_t duration);
/* Notes a drain, and returns the slots that the CPU should have. It grows at once and shrinks slowly. */
uint32_t sizing_scan_request(struct stripe_load *load, uint32_t slots, uint32_t start);
/* Cuts the scan requests until the tables take no more than `room`, first those with the most slots for their load.
 * `loads` may be NULL. False if the least that works is too much. */
bool sizing_fit(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *scan_requests,
		size_t cpu_count, size_t room);

/* Whether tables that have `slots` are worth replacing within `room`; if so, `scan_requests` is left as their new
 * sizes. `starved` is set if a stripe has too few slots and cannot get its scan request. */
bool sizing_resize(const struct layouts *layouts, const struct stripe_load *loads, const uint32_t *slots,
		   uint32_t *scan_requests, size_t cpu_count, size_t room, bool *starved);
/* For when other tables are starved: cuts the scan requests to what the load needs, if that frees half of their memory.
 * It need not go below `least` bytes. */
void sizing_yield(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *scan_requests,
		  size_t cpu_count, size_t least);
