/* A counter is the kernel tables of one scan, in one BPF array that starts with a description of them. It can be read
 * without the plan, so a new daemon can drain what the previous one left. */
#pragma once

#include "cql/emit/program.h"
#include "userspace/kernel/maps/counter_table.h"
#include "userspace/kernel/maps/mapped_array.h"
#include "userspace/kernel/maps/sizing.h"

enum { SCAN_REQUEST_SOME_ROOM = 0 }; /* for `room`: let the monitor choose, from the memory that is free */

/* A scan that the kernel is to count. */
struct scan_request {
	uint32_t table_group; /* stays the same while the counter behind the scan is resized or replaced */
	const struct scan_spec *scan_spec;
	int64_t pane_length; /* ns, or 0 if the scan has no panes */
	size_t room;         /* the bytes that its tables start with, and shrink back to */
};

/* Describes a counter, except for its size. It has no pointers and no uninitialised padding, so memcmp can compare
 * it. */
struct counter_form {
	/* The hashes of the scan's filter, key parts and totals. */
	uint64_t filter, parts[PART_LIMIT], totals[CELL_LIMIT];
	int64_t pane_length;
	uint64_t single, table_count;
	struct {
		struct layout layout;
		struct packed_part parts[PART_LIMIT];
		struct cell cells[CELL_LIMIT];
	} tables[2];
};

#define JOINT_TABLE_GROUP UINT32_MAX /* of every joint table: see joint_table.h */

enum { JOINT_MEMBER_LIMIT = 63 };

struct joint_members {
	uint32_t count, table_groups[JOINT_MEMBER_LIMIT];
};

/* The header at the start of a counter's array. */
struct manifest {
	uint32_t id, table_group, cpu_count;
	struct table_place places[2];
	struct counter_form form;
	struct joint_members members; /* to be read only in a joint table: layout 4 has other bytes here */
} __attribute__((aligned(64)));

/* Cache colouring: the gap between the manifest and the tables differs for each counter. If all tables had the same
 * offset in their pages, their stripes would compete for the same few cache lines. */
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
	struct stripe_load *loads; /* for each table and CPU */
	uint64_t retired;          /* the stamp of the last half that it counted into, or 0 while it may still count */
	struct pace pace;          /* how the next half is to sample */
	bool crowded;              /* its updates go through a queue */
	bool wanted, staged;
	uint64_t latest_packets; /* an estimate, for the last half drained */
	uint64_t packets;        /* the sum of those, which decays as a load's `demand` does */
	int64_t apart_until;     /* it joins no joint table before this time on the boot clock */
	struct counter *next;
};

void counter_describe(struct counter_form *form, const struct scan_request *scan_request,
		      const struct layouts *layouts);

/* `slots` is as for sizing_bytes. struct stripe describes `ring_size` and `ring_limit`. NULL on error. */
struct counter *counter_create(const struct manifest *manifest, const uint32_t *slots, uint32_t ring_size,
			       uint32_t ring_limit, struct error *error);
/* Opens a pinned counter, taking over its descriptor. */
struct counter *counter_adopt(int descriptor, struct error *error);
void counter_free(struct counter *counter);

/* The load on a table's stripes for one CPU. If the counter has one table, that stands for the wide one too. */
static inline struct stripe_load *counter_load(const struct counter *counter, size_t table, size_t cpu)
{
	return &counter->loads[(table < counter->table_count ? table : 0) * counter->manifest->cpu_count + cpu];
}

/* Where the term with that hash is in a table's key, or NULL. */
const struct packed_part *counter_find_part(const struct counter *counter, size_t table, uint64_t hash);
/* The place among its cells of the total with that hash, or their number. */
size_t counter_find_total(const struct counter *counter, uint64_t hash);

void counter_prime(struct counter *counter, unsigned half, uint64_t stamp, int64_t now);
/* Names the frames that a table takes. A key with addresses has a narrow table for IPv4, and a wide one for the
 * rest. */
static inline const char *counter_table_kind(const struct counter *counter, size_t table)
{
	return counter->table_count == 1 ? "all" : table ? "wide" : "ipv4";
}

/* The sampling that was applied during a half. */
struct sampling {
	uint32_t rate;
	uint64_t taken; /* see struct stripe */
	bool over_quota;
	/* If spills were shed: the sparsest rate (1 in so many), and the starts of the first and last panes
	 * affected. */
	uint64_t spill_rate;
	int64_t first, last;
	uint64_t segments, summand; /* as in struct stripe */
};

struct sampling counter_sampling(const struct counter *counter, unsigned half);
/* Whether a half has counted anything. */
bool counter_is_used(const struct counter *counter, unsigned half);
