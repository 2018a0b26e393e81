/* Computes expressions over the rows of a batch, a call at a time.
 *
 * An expression means what expr_evaluate says. Here all of a call's arguments are computed, also those that it would
 * have skipped. So if any fails, the batch is computed again a row at a time, which gives the true value or error. */
#pragma once

#include "cql/plan/expr/function.h"

/* A batch_expr belongs to one thread, as it holds the results. */
struct batch_expr {
	const struct expr *expr;
	struct batch_expr *condition; /* where that is not TRUE, the result is NULL; or NULL */
	struct batch_expr *unmasked;  /* the same without the condition; or NULL, if it is computed a row at a time */
	struct batch_expr *args;      /* or NULL, if it is computed a row at a time */
	struct vector *arg_results;
	struct vector own; /* unless it is just a column */
	size_t *reads;     /* the columns that it needs */
	size_t read_count;
	struct value *row;
};

/* `width` is that of the batches, and `capacity` the most rows in one. */
struct batch_shape {
	struct arena *arena;
	size_t width, capacity;
};

/* `condition` may be NULL. */
struct batch_expr batch_expr_new(struct batch_shape shape, const struct expr *expr, const struct expr *condition);
struct batch_expr *batch_exprs_new(struct batch_shape shape, const struct exprs *exprs);
/* The results last until the next call, or as long as the batch. */
bool batch_exprs_evaluate(struct batch_expr *exprs, size_t count, const struct row_batch *rows,
			  struct evaluation *evaluation, struct vector *results);

struct batch_filter {
	struct batch_expr condition; /* with no `expr`, all rows pass */
	uint16_t *selection;         /* the places of the rows that passed, unless all did */
	int64_t *weights;            /* of those that pass, unless they are all 1 or all -1 */
	struct row_batch passed;
};

/* `row` gives the columns' types. Only those that are `wanted` are passed on; NULL wants all. */
struct batch_filter batch_filter_new(struct batch_shape shape, const struct expr *condition, const struct exprs *row,
				     const bool *wanted);
/* The rows for which the condition is TRUE, or NULL on error. */
const struct row_batch *batch_filter_apply(struct batch_filter *filter, const struct row_batch *rows,
					   struct evaluation *evaluation);
