/* A sink that passes on only the stored answers and rows in the requested time range, and reports inexact windows that
 * have no row. */
#pragma once

#include "userspace/store/read/history.h"

struct filter {
	struct sink sink;
	struct sink *output; /* if NULL, it only looks for the first answer in range */
	struct notices *notices;
	struct history_range range;
	bool narrowed;               /* the output wants inexact answers even if they have no row */
	const struct search *search; /* NULL unless the rows still need testing against it */

	/* The state for the current definition. */
	const struct heading *heading;
	bool too_young;          /* it was made after the time `at`, so an earlier definition answers for that */
	bool by_row;             /* it has plain rows, which are selected one by one */
	struct search_test time; /* if so: the time range, and the index of the column `ts` or SIZE_MAX */
	bool done, found;

	struct tick tick;
	bool passing; /* the current answer's rows are wanted, or must be tested */
	bool within;  /* the current answer overlaps the range */
	bool has_rows;

	bool any, partial;
	struct history_range covered; /* the time that was asked for, widened to what the answers passed on cover */
	struct {
		size_t count;
		int64_t first_end, last_end;
		enum quality quality;
	} empty; /* a run of inexact windows with no row, not yet reported */
};

struct filter filter_new(struct sink *output, struct notices *notices, struct history_range range);
/* Call it before each definition's answers. With `by_row`, plain rows are selected by their own time, not by their
 * answer's. */
void filter_enter(struct filter *filter, const struct heading *heading, bool too_young, bool by_row);

/* Whether rows have a `ts` column. If so any block may hold wanted rows, whenever it was stored. */
static inline bool filter_reads_time(const struct filter *filter)
{
	return filter->by_row && filter->time.column != SIZE_MAX;
}

/* With `by_row`: whether rows that arrived from `start` up to `end` may be in range. The two are equal for an
 * instant. */
bool filter_touches(const struct filter *filter, int64_t start, int64_t end);
void filter_report_empty(struct filter *filter);
