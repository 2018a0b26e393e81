/* Passes on the stored ticks and rows that belong to the time asked for, and tells of inexact windows with no row. */
#pragma once

#include "userspace/store/read/history.h"

struct filter {
	struct sink sink;
	struct sink *output; /* without one it only looks for the first tick in range */
	struct notices *notices;
	struct history_range range;
	bool narrowed;               /* the output wants inexact ticks even if they have no row */
	const struct search *search; /* NULL unless rows come that have yet to be tested */

	/* Of the definition under way. */
	const struct heading *heading;
	bool too_young;          /* an earlier one answers for `at` */
	bool by_row;             /* plain rows, of which only some time is wanted */
	struct search_test time; /* then: that time, and their column `ts` or SIZE_MAX */
	bool done, found;

	struct tick tick;
	bool passing; /* its rows are wanted, or are to be tested */
	bool within;  /* it stands for some of the time */
	bool has_rows;

	bool any, partial;
	struct history_range covered; /* the time that the ticks passed on, or asked for, stand for */
	struct {
		size_t count;
		int64_t first_end, last_end;
		enum quality quality;
	} empty; /* a run of inexact windows with no row, not yet reported */
};

struct filter filter_new(struct sink *output, struct notices *notices, struct history_range range);
/* Before each definition's ticks. With `by_row`, plain rows are chosen by their own time, not by their ticks'. */
void filter_enter(struct filter *filter, const struct heading *heading, bool too_young, bool by_row);

/* Whether rows carry their time, so that any block may hold some that are wanted, whenever it was stored. */
static inline bool filter_reads_time(const struct filter *filter)
{
	return filter->by_row && filter->time.column != SIZE_MAX;
}

/* With `by_row`: whether rows that came from `start` up to `end` may be in range. The two are equal for an instant. */
bool filter_touches(const struct filter *filter, int64_t start, int64_t end);
void filter_report_empty(struct filter *filter);
