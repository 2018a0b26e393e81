/* Turns the partial rows of one scan into a batch: unpacks their keys and totals, and computes the filter, values and
 * totals that the scan could not. */
#pragma once

#include "cql/exec/accuracy/sample_error.h"
#include "cql/exec/batch_expr.h"
#include "cql/exec/scan/partial_rows.h"
#include "cql/plan/scan/pushdown.h"

/* The names behind the `iface` column's numbers. */
struct iface_names {
	/* NULL if it has none. It must last until the next batch of rows. */
	const char *(*name)(const struct iface_names *names, uint32_t iface);
};

struct unpack {
	const struct scan *scan;
	const struct iface_names *ifaces;
	struct row_batch keys; /* as the scan has them */
	struct batch_filter filter;
	struct batch_expr *values, *arguments; /* for each of the pass's values; and each fold that is computed here */
	struct vector *totals;                 /* for each of the pass's */
	struct vector unknown;                 /* all NULL */
	const uint64_t **slots;
	struct row_batch rows; /* the result: the values and then the totals, with the rows' times */
};

void unpack_start(struct unpack *unpack, struct arena *arena, const struct scan *scan, const struct iface_names *ifaces,
		  size_t capacity);
/* Puts at most `capacity` of the rows into `unpack->rows`, less those that the filter refuses. */
bool unpack_rows(struct unpack *unpack, const struct partials *partials, size_t first, size_t count,
		 struct evaluation *evaluation);
/* Puts totals that came with no keys there, as one keyless row. */
void unpack_loss(struct unpack *unpack, const struct loss *loss);
/* The most that one draw of a sampled row can add to a count and to a sum. It holds even for a row that the filter
 * refuses, or that has counted nothing. */
struct sample_error unpack_sample_error(const struct unpack *unpack, const struct partials *partials, size_t row);
