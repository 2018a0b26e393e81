/* Divides the memory budget, and decides how many slots each CPU gets. It makes no kernel calls, so `explain` can use
 * it. */
#pragma once

#include "cql/plan/scan/scan_spec.h"

/* How --max-memory is divided, in bytes. While a table is replaced, both old and new count against `tables`. A
 * sixteenth is left over for the allocator's overhead. */
struct shares {
	size_t ring, tables, userspace;
};

enum { MEMORY_LEAST = 1 << 20 };

struct shares sizing_shares(size_t max_memory);

/* The bytes that each of a query's scans starts with. The rest is left for growth. */
static inline size_t sizing_first_room(struct shares shares, size_t scan_count)
{
	return shares.tables / 3 / scan_count;
}

/* A table's size in bytes, with `slots` in each stripe: a power of two, or 0. */
size_t sizing_even_bytes(const struct layout *layout, uint32_t slots, size_t cpu_count);
/* The size in bytes of all of a counter's tables. `slots` has a number for each CPU of the first table, and then for
 * each CPU of the second. */
size_t sizing_bytes(const struct layouts *layouts, const uint32_t *slots, size_t cpu_count);

/* Chooses the initial slots per stripe for each of a scan's tables, within `room` bytes if possible. */
void sizing_start(const struct scan_spec *scan_spec, const struct layouts *layouts, size_t cpu_count, size_t room,
		  uint32_t slots[2]);

/* The load that one CPU puts on a table. */
struct stripe_load {
	uint64_t latest; /* keys in the last half drained */
	/* The recent peak of `latest`; it decays slowly, so that a pause between bursts does not shrink the table. */
	uint64_t demand;
	uint32_t oversized_drains; /* consecutive drains at which the stripe was far too large */
};

/* What is left of a past load after `duration` ns. */
uint64_t sizing_decay(uint64_t load, int64_t duration);
/* Updates `demand` from `latest`, for a half that was live for `duration` ns. */
void sizing_note(struct stripe_load *load, int64_t duration);
/* Call it once for each drain. Returns the slots that a stripe should have: it grows at once, and shrinks slowly. */
uint32_t sizing_wanted_slots(struct stripe_load *load, uint32_t slots, uint32_t start);
/* Reduces `wanted` until the tables fit in `room` bytes, starting with the stripes that have the most slots for their
 * load. `loads` may be NULL. False if even the smallest tables do not fit. */
bool sizing_fit(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *wanted, size_t cpu_count,
		size_t room);

/* Whether tables of `slots` are worth replacing within `room` bytes. If so, `wanted` is left as their new sizes. Sets
 * `starved` if a stripe needs more slots than it can get. */
bool sizing_resize(const struct layouts *layouts, const struct stripe_load *loads, const uint32_t *slots,
		   uint32_t *wanted, size_t cpu_count, size_t room, bool *starved);
/* Whether every stripe has enough slots for its load. */
bool sizing_suffices(const struct stripe_load *loads, const uint32_t *slots, size_t count);
/* Sets `wanted` for a joint table, which is of use only if it has room for its load. False if that takes more than
 * `room` bytes. */
bool sizing_joint(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *wanted, size_t cpu_count,
		  size_t room);
/* For when other tables are starved: reduces `wanted` to what the load needs, but not below `least` bytes, if that
 * would at least halve the memory used. */
void sizing_yield(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *wanted, size_t cpu_count,
		  size_t least);
