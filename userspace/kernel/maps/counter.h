/* A counter is one lower half's tables, in one array that also describes them. It needs no plan to be read, so a new
 * daemon can drain what the last one left. */
#pragma once

#include "cql/emit/program.h"
#include "userspace/kernel/maps/counter_table.h"
#include "userspace/kernel/maps/mapped_array.h"
#include "userspace/kernel/maps/sizing.h"

enum { SCAN_REQUEST_SOME_ROOM = 0 }; /* a part of what the others leave */

/* What is to be counted. */
struct scan_request {
	uint32_t table_group; /* names it through every counter that replaces another */
	const struct lower *lower;
	int64_t pane_length; /* or 0 */
	size_t room;         /* for the tables to start with, and to shrink back to */
};

/* All but its size. It has no pointers and no unset padding, so it can be compared as bytes. */
struct counter_form {
	uint64_t filter, parts[PART_LIMIT], totals[CELL_LIMIT]; /* hashes */
	int64_t pane_length;
	uint64_t single, table_count;
	struct {
		struct layout layout;
		struct packed_part parts[PART_LIMIT];
		struct cell cells[CELL_LIMIT];
	} tables[2];
};

/* At the start of the array. */
struct manifest {
	uint32_t id, table_group, cpu_count;
	struct table_place places[2];
	struct counter_form form;
} __attribute__((aligned(64)));

/* The tables follow it after a gap that differs from one counter to the next. At the same place in their pages, the
 * stripes of many tables would fight over the same few lines of a CPU's cache. */
enum {
	COLOUR_STEP = 128,
	COLOUR_SPAN = 4096,
	COUNTER_OVERHEAD = sizeof(struct manifest) + COLOUR_SPAN + sizeof(struct slot_run)
};

struct counter {
	struct array array;
	struct manifest *manifest;
	struct table tables[2];
	size_t table_count;
	struct stripe_load *loads; /* for each CPU, table by table */
	uint64_t retired;          /* the stamp of the last half that it counted into, or 0 while it may still count */
	struct pace pace;          /* for the next half */
	bool crowded;              /* its packets queue */
	bool wanted, staged;
	struct counter *next;
};

void counter_describe(struct counter_form *form, const struct scan_request *scan_request,
		      const struct layouts *layouts);

/* `slots` is as for sizing_bytes. For the ring's size and limit see struct stripe. NULL on error. */
struct counter *counter_create(const struct manifest *manifest, const uint32_t *slots, uint32_t ring_size,
			       uint32_t ring_limit, struct error *error);
/* Takes over the descriptor of a pinned one. */
struct counter *counter_adopt(int descriptor, struct error *error);
void counter_free(struct counter *counter);

void counter_prime(struct counter *counter, unsigned half, uint64_t stamp, int64_t now);
/* Which frames one of its tables takes. */
static inline const char *counter_table_kind(const struct counter *counter, size_t table)
{
	return counter->table_count == 1 ? "all" : table ? "wide" : "ipv4";
}

/* How a half sampled. */
struct sampling {
	uint32_t rate;
	uint64_t taken; /* see struct stripe */
	bool over_quota;
	/* If spills were shed: the highest rate that any was drawn at, and the starts of their first and last panes. */
	uint64_t spill_rate;
	int64_t first, last;
	uint64_t segments, summand; /* as in struct stripe */
};

struct sampling counter_sampling(const struct counter *counter, unsigned half);
/* Whether a half has counted anything. */
bool counter_is_used(const struct counter *counter, unsigned half);
