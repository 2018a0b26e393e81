/* One layout's table in the kernel, from userspace's side: set up, readied for a half, walked and cleared. */
#pragma once

#include "cql/exec/scan/partial_rows.h"

enum { CACHED_KEYS = 8192 }; /* about as many as stay in the cache of a CPU that has other work too */

struct table {
	struct layout layout; /* with no terms */
	struct stripe *stripes;
	size_t cpu_count;
};

static inline struct stripe *table_stripe(const struct table *table, size_t cpu, unsigned half)
{
	return table->stripes + 2 * cpu + half;
}

/* In one of a CPU's stripes. */
static inline uint32_t table_slots(const struct table *table, size_t cpu)
{
	return table_stripe(table, cpu, 0)->mask + 1;
}

/* Divides zeroed memory among the stripes, `slots[cpu]` to each, and returns how many that makes. `model` has what all
 * stripes share. */
uint32_t table_set_up(struct table *table, const struct stripe *model, const uint32_t *slots);
/* How much of the traffic a half takes. */
struct pace {
	uint32_t rate; /* one in this many; 0 is as 1 */
	int64_t shed_above;
};

/* Readies an empty half to go live at about `now`. */
void table_prime(struct table *table, unsigned half, uint64_t stamp, int64_t now, uint64_t seed, struct pace pace);
/* No program may be in that half. It can be done again if it was interrupted. */
void table_clear(struct table *table, unsigned half);

/* The packets of a stripe that went to its overflow rows. */
uint64_t stripe_overflowed(const struct stripe *stripe);

/* About how many keys it was given, with those that found no slot. */
uint64_t stripe_demand(const struct stripe *stripe);

/* A walk over a stripe's slots, which ends with the last that is in use. */
struct slot_walk {
	const struct stripe *stripe;
	uint64_t *next, *end;
	size_t step, left;
};

struct slot_walk table_walk(const struct table *table, size_t cpu, unsigned half);
/* In a live half a slot of the queue could be read as parts of two packets. So a walk there skips the queue, which is
 * then walked in a copy that leaves out the slots that are being written. */
static inline void walk_skip_queue(struct slot_walk *walk)
{
	walk->next += QUEUE_SLOTS * walk->step;
}

struct queue_copy {
	uint64_t words[QUEUE_SLOTS * (KEY_WORD_LIMIT + CELL_LIMIT)];
};

struct slot_walk table_walk_queue(const struct table *table, size_t cpu, unsigned half, struct queue_copy *copy);
/* Fills in the next slots and their times; false if there is none. */
bool walk_on(struct slot_walk *walk, size_t tag_bits, struct partials *partials);
