/* For the first few groups of each tumbling window by a count or a sum: drops, before they are merged, the partial rows
 * of most groups that cannot be among them.
 *
 * The window's rows are added up in buckets by a hash of their group, so no group's total is above its bucket's. And if
 * LIMIT buckets each have a row with some total, so many groups have at least that. A bucket with less holds none of
 * the first groups. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "cql/plan/plan.h"

enum { TOP_GROUPS_MOST = 256 /* the largest LIMIT that it serves */ };

struct top_groups {
	const struct scan *scan;  /* the plan's only one; or NULL if all its rows are needed */
	const struct exprs *keys; /* the groups', over the scan's values */
	size_t total;             /* of the scan: what the groups are ordered by */
	size_t limit;
	uint64_t seed;
	struct budget *budget;
	struct buffer rows[2]; /* one window's, for each of the scan's layouts, as in native.h. Its owner adds them. */
	struct buffer buckets, places;
};

struct top_groups top_groups_new(const struct plan *plan, struct budget *budget, uint64_t seed);
/* Once `rows` has all of a window's: leaves those that may be needed. */
bool top_groups_choose(struct top_groups *top, struct error *error);
void top_groups_free(struct top_groups *top);
