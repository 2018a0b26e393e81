/* What a query makes of sampled rows: whether it lists or scales them, and what a bound on its answer can rest on. */
#pragma once

#include "cql/plan/resolve/query.h"

/* Of a circuit's root. A bound is relative to the counts and sums behind a row, so they travel to the root beside it.
 * A stored estimate has its bound already, as a share of itself.
 */
struct basis {
	size_t first, counts, sums, shares; /* where they start in its row, and how many of each follow */
	size_t variances;                   /* after those, one for each count and sum; or 0 if they are not known */
	int edges;                          /* as in struct synopsis */
	bool partial; /* a sample can leave it with less than the truth, rather than an estimate of it */
};

#define SHARE_UNKNOWN 1e50 /* or more */

/* Marks the sources whose rows are printed as they are. If any is sampled, the result has their `weight`. */
const struct body *estimate_list(struct compiler *compiler, const struct body *body);
/* The body with those counts and sums after its other outputs. `whole` answers, by time or at the end, can have
 * variances too. */
const struct body *estimate_base(struct compiler *compiler, const struct body *body, bool whole, struct basis *basis);
/* Whether its rows are those of its stream, with no aggregate between. */
bool estimate_is_raw(const struct source *source);
/* One whose SELECTs' outputs can be added to. */
struct body *body_copy(struct compiler *compiler, const struct body *body);
