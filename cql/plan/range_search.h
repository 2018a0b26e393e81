/* How a range join reads its table: what is indexed, and the index itself once the table has been attached. */
#pragma once

#include "cql/plan/expr/function.h"
#include "cql/types/prefix_table.h"

/* Its expressions are over a row of the table. */
struct range_search {
	struct exprs filters; /* only rows that pass them, in this order, are indexed */
	struct exprs indexed; /* the keys that must be equal, then the low end, then the high end */
	struct exprs columns; /* what a match adds to the joined row */
	bool strict_low, strict_high;
	struct interval_index *index; /* a reference, or NULL */
};

/* Evaluates keys and two ends, in the order of `indexed`. `values` is scratch, one for each. The bounds last as long as
 * the evaluation's texts. False if one is NULL, or if the evaluation has failed. */
bool range_search_bounds(const struct exprs *exprs, struct evaluation *evaluation, struct value *values,
			 struct interval_bound bounds[2]);

bool range_search_is_prepared(const struct range_search *search, const struct prefix_table *table);
/* Gives the table the index that this search needs, unless another query has. `width` is that of its rows. */
bool range_search_prepare(const struct range_search *search, struct prefix_table *table, size_t width,
			  struct error *error);
/* Takes a reference to that index, and releases any earlier one. With NULL it only releases. */
void range_search_attach(struct range_search *search, const struct prefix_table *table);
