/* How a range join reads its table: what is indexed, and the index itself once the table has been attached. */
#pragma once

#include "cql/plan/expr/function.h"
#include "cql/types/prefix_table.h"

/* One search of the index. A join makes several for `host BETWEEN`, and for other bounds under OR. */
struct range_probe {
	struct exprs sought;       /* over the left row: what `indexed` is compared with */
	const struct expr *filter; /* over the joined row: leaves out the matches of earlier probes; or NULL */
};

/* But for the probes, its expressions are over a row of the table. */
struct range_search {
	struct exprs filters; /* only rows that pass them, in this order, are indexed */
	struct exprs indexed; /* the keys that must be equal, then the low end, then the high end */
	struct exprs columns; /* what a match adds to the joined row */
	bool strict_low, strict_high;
	struct range_probe *probes;
	size_t probe_count;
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
