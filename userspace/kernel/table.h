/* One layout's table in the kernel, from userspace's side: made, readied for a half, read and cleared. */
#pragma once

#include "cql/exec/partial.h"
#include "userspace/kernel/array.h"

/* Where partial rows go. */
struct receiver {
	bool (*take)(struct receiver *receiver, uint32_t counter, const struct partials *partials, struct error *error);
	bool (*lose)(struct receiver *receiver, uint32_t counter, const struct loss *loss, struct error *error);
};

struct table_spec {
	const struct layout *layout;
	uint32_t id;         /* twice its counter's, plus the layout's place; records carry it */
	int64_t pane_length; /* or 0 */
	size_t cpu_count;
};

struct table {
	struct table_spec spec;
	struct array array;
	uint32_t slot_count; /* in all stripes */
};

/* `slots` gives each CPU's in a half. */
bool table_create(struct table *table, const struct table_spec *spec, const uint32_t *slots, struct error *error);

static inline struct stripe *table_stripe(const struct table *table, size_t cpu, unsigned half)
{
	return (struct stripe *)table->array.bytes + 2 * cpu + half;
}

/* Readies an empty half to go live at about `now`. */
void table_prime(struct table *table, unsigned half, int64_t now, uint64_t seed);
/* No program may be in that half. */
bool table_read(const struct table *table, unsigned half, struct receiver *receiver, struct error *error);
/* At most PARTIAL_BATCH of its records. */
bool table_read_records(const struct table *table, const struct record *const *records, size_t count,
			struct receiver *receiver, struct error *error);
/* The slots that a CPU used in a half, and the packets that found none. */
uint64_t table_demand(const struct table *table, size_t cpu, unsigned half);
void table_clear(struct table *table, unsigned half);
