/* Which stored rows a query that groups them cannot tell apart, so that the store may give it one row for several. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a merged row has in a column. Rows are merged only if they are equal in every key that is read. */
enum merge_kind { MERGE_KEY, MERGE_SUM, MERGE_MIN, MERGE_MAX, MERGE_OR };

struct row_merge {
	enum merge_kind *kinds; /* by column; NULL if no rows may be merged */
	/* The number of rows matters. A merged row weighs as many as it stands for, and a weight multiplies a sum. So
	 * rows with a sum become two: one with the sum, and one with zero that stands for the rest. */
	bool counts;
	/* Rows of different answers may be merged too, unless a multiple of `period` lies between their times. */
	bool across_answers;
	int64_t period; /* or 0 */
};
