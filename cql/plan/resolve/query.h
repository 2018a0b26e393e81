/* A query whose names and types are resolved. A body is one or more SELECTs, joined by UNION ALL or EXCEPT, with their
 * ORDER BY and LIMIT. A SELECT reads sources, which may be bodies in turn. */
#pragma once

#include "cql/plan/expr/expr.h"
#include "cql/syntax/ast.h"
#include "cql/types/result_columns.h"
#include "cql/types/row_merge.h"
#include "cql/types/row_search.h"

enum {
	COLUMN_LIMIT = 1000,      /* in SELECT, GROUP BY or ORDER BY, and different aggregates in one SELECT */
	PANE_LIMIT = 1000 * 1000, /* in one window */
	SOURCE_LIMIT = 32,        /* in one FROM */
	SELECT_LIMIT = 200,       /* in a query, with its views expanded */
	SLIDE_LIMIT = 8,          /* different slides among the windows of one SELECT */
};

/* In ns, and all zero if there is no window. The pane is the greatest common divisor of the range and the slide. With a
 * slide and no range, it holds everything up to each tick. */
struct window {
	int64_t range, slide, pane;
};

static inline int64_t common_divisor(int64_t a, int64_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

struct order {
	const struct expr *expr;
	bool descending, nulls_first;
	bool implied; /* the planner added it, to break ties */
};

struct orders {
	struct order *items;
	size_t count;
};

/* When an answer is computed: at every multiple of any of these slides. */
struct schedule {
	int64_t slides[SLIDE_LIMIT];
	size_t count;
};

/* The first tick after a time; every second if there are no slides. */
int64_t schedule_next(const struct schedule *schedule, int64_t time);
/* The last tick at or before a time. */
int64_t schedule_last(const struct schedule *schedule, int64_t time);

/* How an answer behaves in time. A SELECT inherits these from its sources. */
struct traits {
	struct schedule schedule;
	int64_t range;        /* the widest sliding window's */
	int64_t since, until; /* of SINCE and FROM ... TO, or 0 */
	bool unbounded;       /* it reads some stream with no window */
	bool has_rows_window; /* it has a ROWS window */
	bool windowed;        /* it has any window */
	bool aggregated;      /* it has an aggregate, DISTINCT or ORDER BY */
	bool append_only;     /* rows are only ever added to it */
	bool constant;        /* it is made of tables that never change */
};

/* Merges the traits of a source or a subquery into those of its reader. */
void traits_join(struct compiler *compiler, struct traits *into, const struct traits *from, struct span span);

/* Whether it is a stream: rows that arrive one after another, and can be given a window. */
static inline bool traits_stream(const struct traits *traits)
{
	return traits->append_only && !traits->windowed && !traits->aggregated;
}

/* Which members of a source are set: see cql/plan/sources/source_type.h. */
enum source_kind { SOURCE_BUILT_IN, SOURCE_INPUT, SOURCE_BODY, SOURCE_SYNOPSIS };

struct source {
	enum source_kind kind;
	const char *name; /* by which its columns are qualified, or NULL */
	struct span span;
	struct column *columns;
	size_t count;
	size_t time; /* the column that is its ts, or the count */

	const struct source_type *built_in;
	/* If a built-in stream sets `definitions`, views that only filter and project it are inlined. These are then
	 * the source's columns and the condition on its rows, both over the stream's own columns. */
	struct exprs definitions;
	const struct expr *filter;
	size_t input; /* its place among the plan's inputs */
	/* A subquery. The source has its columns and, if it is read as a stream, a `ts`: the last instant of each tick.
	 */
	const struct body *body;
	bool as_stream;
	const struct schema *stored; /* if that input is a stored query */
	struct synopsis *synopsis;
	struct sample sample;

	enum ast_window_kind window_kind;
	struct window window;
	int64_t rows;
	struct exprs partitions;
	const struct expr *bounds; /* the condition on ts from SINCE or FROM ... TO, or NULL */
	struct traits traits;      /* with the window applied */

	bool left;             /* it is LEFT JOINed */
	const struct expr *on; /* or NULL */
};

/* Its expressions are over its sources' columns. */
struct select {
	struct span span;
	struct source *sources;
	size_t source_count;
	const struct expr *where, *having; /* or NULL */
	bool aggregated, distinct, fill, except;
	bool counts_empty; /* it gives its one row for an empty window, also from files */
	bool only_gains;   /* no row ever leaves its groups */
	struct exprs groups;
	struct exprs outputs; /* the body's columns, and then what it needs only for ORDER BY */
	struct traits traits;
};

/* The one source that is no fixed table, or NULL. */
const struct source *select_only_stream(const struct select *select);

struct body {
	struct select *selects;
	size_t select_count;
	struct heading_column *columns;
	size_t count;
	struct orders orders; /* over a row of the outputs */
	int64_t limit;        /* -1 for none */
	enum ast_stream stream;
	struct traits traits; /* of its answer, before any stream operator */
};

/* How a query reads a table that never changes. Its expressions point here, so the table can be swapped. */
struct table_use {
	const struct prefix_table *prefix_table; /* set before it runs */
	uint64_t version, hash;
	bool *indexed;               /* by column */
	bool looked_up, takes_first; /* a longest-prefix match reads it; and one has no further condition */
};

/* A stream or table from outside that a query reads. */
struct input {
	const struct schema *schema;
	bool *wanted; /* by column */
	bool declared;
	size_t uses;
	struct table_use *table; /* or NULL */
	/* For a stored query: only rows in this time that match this search are needed. */
	int64_t from, to;
	struct search search;
	struct row_merge merge; /* by its own columns, as the search is */
	bool summed;            /* its measures are added up */
	int64_t pane;           /* the pane of the window that they are added up in, or 0 */
};

/* More about why a query was refused, for a caller that can try again or explain. */
struct plan_hints {
	char unknown[128]; /* a source that it does not define */
	bool time_of_day;  /* it has a time of day, whose date depends on the times of its input */
	bool past;         /* it asks a live stream for the past */
};

/* Sets of the columns of packets: see column_use.h. */
struct column_use {
	uint64_t counted;       /* by COUNT */
	uint64_t compared;      /* with some value */
	uint64_t null_expected; /* by IS NULL, IS DISTINCT FROM or COALESCE */
};

/* The names that a query may use, and what is learnt of it while it is resolved. */
struct query_context {
	const struct ast_script *script, *catalog;
	const struct schema *const *schemas; /* of the files given */
	size_t schema_count;
	bool live, standing; /* as in struct plan_options */
	struct plan_hints *hints;

	struct input *inputs;
	size_t input_count;
	const char **used; /* the catalog's definitions that it uses */
	size_t used_count;
	size_t select_count;
	int64_t time_step; /* divides every pane and slide; 0 while there is none */
	bool estimates;    /* it has a SAMPLE, a synopsis or a stored query */
	uint32_t sample_count;
	struct column_use column_use;
	double confidence; /* the highest asked for, or 0 */
};

/* The phase after parsing. */
const struct body *query_resolve(struct compiler *compiler, struct query_context *context,
				 const struct ast_query *query);
