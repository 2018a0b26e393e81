/* Decides which scans count into a joint table (maps/joint_table.h), and how large it is. It makes no kernel calls.
 *
 * A joint table saves a slot update for each packet of each member but one. In return a member may have more rows to
 * read, since the joint key can be finer than its own. So only busy scans join, and only while their rows stay about
 * as few as their own keys. */
#pragma once

#include "userspace/kernel/maps/counter.h"

/* A scan that may become a member, and its own counter, which has its load. */
struct joint_candidate {
	const struct scan_request *request;
	struct counter *counter;
};

struct joint {
	/* Places among the candidates. The first member is the host: every other one's key is part of its key. */
	size_t members[JOINT_MEMBER_LIMIT];
	size_t member_count;
	struct scan_spec scan_spec;
};

struct joint_plan {
	struct arena *arena;
	const struct joint_candidate *candidates;
	size_t candidate_count;
	int64_t now; /* on the boot clock */

	struct joint *joints;
	size_t count;
	uint64_t joined; /* a bit for each candidate that is a member */
};

/* Adds a joint table that exists, with those of its members that it still suits, unless that leaves fewer than two. */
void joint_plan_keep(struct joint_plan *plan, const struct joint_members *members);
/* Adds the joint tables that the loads call for. */
void joint_plan_choose(struct joint_plan *plan);
/* How many fewer tables a packet that passes every filter is counted in. */
size_t joint_plan_saving(const struct joint_plan *plan);

/* Whether a member with so many keys would spend too long on so many rows. */
bool joint_rows_are_excessive(uint64_t rows, uint64_t keys);
/* The keys that a stripe of the joint table is known to need room for: the most that any member has there. */
uint64_t joint_demand(const struct joint_plan *plan, const struct joint *joint, size_t table, size_t cpu);
/* The most slots that the stripe may fill in a half. This bounds the rows that a flood gives any member to read. */
uint64_t joint_key_limit(const struct joint_plan *plan, const struct joint *joint, size_t table, size_t cpu);
