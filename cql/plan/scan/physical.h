/* The fourth phase: which half does what.
 *
 * One rule splits every pass. The lower half does what terms can express and there is room for. For all the rest it
 * groups by the values that the upper half needs, which then works once for each group instead of each packet. */
#pragma once

#include "cql/plan/scan/logical.h"
#include "cql/plan/scan/lower.h"

/* A value that the lower half groups by, and the parts of its key that it comes back from. */
struct scan_key {
	const struct expr *expr;
	uint8_t known, words[LOWERED_WORDS];
};

/* Where a fold's input comes from: two totals, or else two expressions over the scan's keys. */
struct fold_source {
	size_t count, value;
	size_t peak; /* in a sample, the total that is a sum's largest value; or 0 */
	const struct expr *argument, *filter;
};

/* A pass, split. */
struct scan {
	struct lower lower;
	size_t leaf;
	int64_t pane;           /* or 0 */
	struct layouts layouts; /* when it has tables of its own */
	struct exprs pushed;    /* the filters that the lower half applies */
	struct scan_key *keys;
	size_t key_count;
	/* Over a row of those keys. */
	const struct expr *residue; /* the other filters, or NULL */
	struct exprs groups;        /* the logical plan's keys */
	struct fold_source *sources;
	size_t siblings; /* in a sample, the total that is the most of those in a packet; or 0 */
	/* In a sample, no value that it sums is above this much for each packet plus this much for each byte. */
	double per_packet, per_byte;
};

/* With `no_pushdown`, the lower half only counts by whole columns, which any kernel can do. */
struct scan physical_scan(struct compiler *compiler, const struct logical *logical, const struct pass *pass,
			  bool no_pushdown, int64_t shed_above);
