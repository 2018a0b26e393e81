/* One kernel table as userspace handles it: setting it up, preparing a half to go live, walking its slots, and clearing
 * it. */
#pragma once

#include "cql/exec/scan/partial_rows.h"

enum { CACHED_KEYS = 8192 }; /* roughly the keys that stay in the cache of a CPU that has other work too */

struct table {
	struct layout layout; /* its pointers to terms are NULL */
	struct stripe *stripes;
	size_t cpu_count;
};

static inline struct stripe *table_stripe(const struct table *table, size_t cpu, unsigned half)
{
	return table->stripes + 2 * cpu + half;
}

/* The number of slots in each of a CPU's two stripes. */
static inline uint32_t table_slots(const struct table *table, size_t cpu)
{
	return table_stripe(table, cpu, 0)->mask + 1;
}

/* Initialises the stripes in zeroed memory as copies of `model`, with `slots[cpu]` slots each. Returns the total number
 * of slots. */
uint32_t table_set_up(struct table *table, const struct stripe *model, const uint32_t *slots);
/* How a half samples. */
struct pace {
	uint32_t rate; /* it takes one packet in this many; 0 means 1 */
	int64_t shed_above;
};

/* Prepares an empty half to go live at about `now`. */
void table_prime(struct table *table, unsigned half, uint64_t stamp, int64_t now, uint64_t seed, struct pace pace);
/* Has the next half of a CPU's stripes spread its keys as if so many had just been there. */
void table_expect_keys(struct table *table, size_t cpu, uint64_t keys);
/* Sets a joint table's `key_limit` for a CPU. It is never above half of the slots, as probing would then be slow. */
void table_limit_keys(struct table *table, size_t cpu, uint64_t keys);
/* No program may be counting into that half. If it is interrupted, it is safe to repeat. */
void table_clear(struct table *table, unsigned half);

/* The number of packets in a stripe's overflow rows. */
uint64_t stripe_overflowed(const struct stripe *stripe);

/* Estimates a stripe's number of keys, including those that found no slot. */
uint64_t stripe_demand(const struct stripe *stripe);

/* Estimates the packets in a stripe's slots, from the first of them. */
uint64_t table_estimate_packets(const struct table *table, size_t cpu, unsigned half);

/* An iterator over the slots of a stripe that are in use. */
struct slot_walk {
	const struct stripe *stripe;
	uint64_t *next, *end;
	size_t step, left;
};

struct slot_walk table_walk(const struct table *table, size_t cpu, unsigned half);
/* In a live half a queue entry may be overwritten while it is read, mixing two packets. So a walk of a live half skips
 * the queue. table_walk_queue then walks a copy of it, without the entries that changed during copying. */
static inline void walk_skip_queue(struct slot_walk *walk)
{
	walk->next += QUEUE_SLOTS * walk->step;
}

struct queue_copy {
	uint64_t words[QUEUE_SLOTS * (KEY_WORD_LIMIT + CELL_LIMIT)];
};

struct slot_walk table_walk_queue(const struct table *table, size_t cpu, unsigned half, struct queue_copy *copy);
/* Fills `partials` with the next slots and the starts of their panes. False if none is left. */
bool walk_on(struct slot_walk *walk, size_t tag_bits, struct partials *partials);
