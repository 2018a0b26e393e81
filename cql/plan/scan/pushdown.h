/* Splits a pass over packets between the scan, which runs in the kernel or natively, and the executor.
 *
 * The scan does what terms can express, within a size limit. For the rest it groups by the values that the executor
 * needs, so the executor works once for each group instead of once for each packet. */
#pragma once

#include "cql/plan/scan/scan_spec.h"

/* What a pass must compute, over the columns of packets. Its rows hold the values, and then the totals. */
struct pass {
	const struct expr *filter; /* or NULL */
	struct exprs values;
	struct exprs totals; /* aggregate calls over the packets that have those values */
	struct sample sample;
	bool each_packet; /* packets come one by one, in order, and have no totals */
	bool fixed_size;  /* its tables must not grow, and its rows' weights are just the sampling rate */
	int64_t pane;     /* times are rounded down to a multiple of this; or 0 */
	/* If `top_count` is above 0, only the first so many packets in this order of the values are needed. */
	const struct orders *top_order;
	int64_t top_count;
	enum { END_NONE, END_SOURCE, END_DESTINATION } end; /* for GROUP BY host or port, which makes two passes */
};

/* One aggregate that is kept for each key. Totals share one where they can. */
struct fold {
	enum fold_kind kind;
	const struct expr *argument, *filter;
};

/* A value that the scan groups by, and which parts of the key hold its terms. */
struct scan_key {
	const struct expr *expr;
	uint8_t known, words[LOWERED_WORDS];
};

/* Where a fold's input comes from: two totals, or else two expressions over the scan's keys. */
struct fold_source {
	size_t count, value;
	size_t max; /* in a sample, the total that is a sum's largest value; or 0 */
	const struct expr *argument, *filter;
};

/* A pass, split between the scan and the executor. */
struct scan {
	struct pass pass;
	struct scan_spec scan_spec;
	struct fold *folds;
	size_t fold_count;
	size_t *fold_of_total;  /* for each of the pass's totals */
	int64_t pane;           /* or 0 */
	struct layouts layouts; /* when it has tables of its own */
	struct exprs pushed;    /* the filters that the scan applies */
	struct scan_key *keys;
	size_t key_count;
	/* Over a row of those keys. */
	const struct expr *other_filters; /* the other filters, or NULL */
	struct exprs groups;              /* the pass's values */
	struct fold_source *sources;      /* for each fold */
	size_t siblings;                  /* in a sample, the total that is the largest `siblings` of a packet; or 0 */
	/* In a sample, no value that it sums is above this much for each packet plus this much for each byte. */
	double per_packet, per_byte;
};

/* Whether the executor has nothing to compute from its rows. Then leaving out a packet or a row can hide no failure. */
bool scan_is_whole(const struct scan *scan);

struct pushdown_options {
	bool no_pushdown; /* the scan only counts by whole columns, which any kernel can do */
	bool standing;    /* its kernel tables outlast a version, so it must be split as it always was */
	int64_t shed_above;
};

struct scan push_down(struct compiler *compiler, const struct pass *pass, struct pushdown_options options);
