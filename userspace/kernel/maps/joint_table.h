/* A joint table counts for several scans at once, its members, so that a packet updates one slot rather than one for
 * each. Its key has all the parts of theirs, and one bit for each member's filter. Its cells are all their totals.
 *
 * Every member keeps its own tables. A packet that the joint table has no room for is counted in those, as if there
 * were no joint table, so a joint table never spills, and a flood in one member's keys costs the others nothing. A
 * drain reads both. */
#pragma once

#include "userspace/kernel/maps/counter.h"

static inline bool counter_is_joint(const struct counter *counter)
{
	return counter->manifest->table_group == JOINT_TABLE_GROUP;
}

/* Whether the counter is the table group's own, or a joint one of which it is a member. */
bool counter_counts_for(const struct counter *counter, uint32_t table_group);

/* Finds the part of a table's key that is 1 in the rows that passed the filter with that hash. It is a constant if the
 * filter is the table's own. False if the table cannot tell. */
bool joint_find_filter(const struct counter *counter, size_t table, uint64_t filter, struct packed_part *passed);
/* Keeps only the rows in which that part is 1. */
void joint_select(const struct packed_part *passed, struct partials *partials);

/* What a member has in one stripe of a joint table. */
struct member_load {
	uint64_t rows, packets;
	uint64_t keys; /* an estimate of the slots that those rows would take in its own table */
};

/* Sets a load for each of the members, which are given by their own counters. A member may be NULL. */
void joint_measure(const struct counter *joint, size_t table, size_t cpu, unsigned half, struct counter *const *members,
		   struct member_load *loads);
