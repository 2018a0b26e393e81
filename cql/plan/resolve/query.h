/* A query whose names and types are resolved: bodies of SELECTs, whose sources may be bodies in turn. */
#pragma once

#include "cql/plan/expr/expr.h"
#include "cql/syntax/ast.h"
#include "cql/types/result_columns.h"
#include "cql/types/row_search.h"

enum {
	COLUMN_LIMIT = 1000,      /* in SELECT, GROUP BY or ORDER BY, and different aggregates in one SELECT */
	PANE_LIMIT = 1000 * 1000, /* in one window */
	SOURCE_LIMIT = 32,        /* in one FROM */
	SELECT_LIMIT = 200,       /* in a query, with its views expanded */
	SLIDE_LIMIT = 8,          /* different ones that a SELECT ticks by */
};

/* In ns, and all zero if there is none. A pane is the longest time that divides the other two. With a slide and no
 * range, it holds everything up to each tick. */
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

/* When something ticks: at the multiples of any of these. */
struct cadence {
	int64_t slides[SLIDE_LIMIT];
	size_t count;
};

/* The first tick after a time; every second if there are no slides. */
int64_t cadence_next(const struct cadence *cadence, int64_t time);
/* The last at or before it. */
int64_t cadence_last(const struct cadence *cadence, int64_t time);

/* How an answer behaves in time. A SELECT inherits these from its sources. */
struct traits {
	struct cadence cadence;
	int64_t range;        /* the widest sliding window's */
	int64_t since, until; /* of SINCE and FROM ... TO, or 0 */
	bool unbounded;       /* it holds all of some stream */
	bool counted;         /* it has a ROWS window */
	bool windowed;        /* it has any window */
	bool aggregated;      /* or distinct, or ordered */
	bool grows;           /* rows only ever join it */
	bool fixed;           /* it is made of tables that never change */
};

/* Adds what a source or a subquery brings. */
void traits_join(struct compiler *compiler, struct traits *into, const struct traits *from, struct span span);

/* Rows that come one after another, and can be given a window. */
static inline bool traits_stream(const struct traits *traits)
{
	return traits->grows && !traits->windowed && !traits->aggregated;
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
	size_t input; /* among the plan's */
	/* Its columns are the body's, and then the tick's last instant if it is read as a stream. */
	const struct body *body;
	bool as_stream;
	const struct schema *stored; /* if that input is a stored query */
	struct synopsis *synopsis;
	struct sample sample;

	enum ast_window_kind window_kind;
	struct window window;
	int64_t rows;
	struct exprs partitions;
	const struct expr *bounds; /* what SINCE or FROM ... TO asks of ts, or NULL */
	struct traits traits;      /* under the window */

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
	bool counts_empty; /* from files too, it has its one row for a window that is empty */
	bool accrues;      /* no row ever leaves its groups */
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
	struct orders orders; /* inputs from a row of the outputs */
	int64_t limit;        /* -1 for none */
	enum ast_stream stream;
	struct traits traits; /* of its answer, before any stream operator */
};

/* How a query reads a table that never changes. Its expressions point here, so the table can be swapped. */
struct table_use {
	const struct prefix_table *prefix_table; /* set before it runs */
	uint64_t version, hash;
	bool *indexed;               /* by column */
	bool looked_up, takes_first; /* by a longest match; and by one with no further condition */
};

/* A stream or table from outside that a query reads. */
struct input {
	const struct schema *schema;
	bool *wanted; /* by column */
	bool declared;
	size_t uses;
	struct table_use *table; /* or NULL */
	/* Of a stored query, all that is needed lies in this time and matches this. */
	int64_t from, to;
	struct search search;
	bool summed;  /* its measures are added up */
	int64_t pane; /* in windows of these, or 0 */
};

/* Why a query was refused, where its caller may know better. */
struct plan_hints {
	char unknown[128]; /* a source that it does not define */
	bool time_of_day;  /* it has one, whose day depends on the times of its input */
	bool past;         /* it asks a live stream for the past */
};

/* Sets of the columns of packets: see column_use.h. */
struct column_use {
	uint64_t counted;       /* by COUNT */
	uint64_t compared;      /* with some value */
	uint64_t null_expected; /* by IS NULL, IS DISTINCT FROM or COALESCE */
};

/* What a query may name, and what it did. */
struct names {
	const struct ast_script *script, *catalog;
	const struct schema *const *schemas; /* of the files given */
	size_t schema_count;
	bool live;
	struct plan_hints *hints;

	struct input *inputs;
	size_t input_count;
	const char **used; /* definitions of the catalog */
	size_t used_count;
	size_t select_count;
	int64_t grain;  /* divides every pane and slide; 0 while there is none */
	bool estimates; /* it has a SAMPLE, a synopsis or a stored query */
	uint32_t lots;
	struct column_use column_use;
	double confidence; /* the highest asked for, or 0 */
};

/* The second phase. */
const struct body *query_resolve(struct compiler *compiler, struct names *names, const struct ast_query *query);
