/* The logical plan of a query that is more than one pass over packets: a tree of operators.
 *
 * Rows go up the tree with a weight, which is negative for a row that leaves. So each operator works on what changed.
 */
#pragma once

#include "cql/plan/circuit/estimate.h"
#include "cql/plan/scan/logical.h"

enum node_kind {
	NODE_LEAF,   /* the answers of a simple plan, as a stream */
	NODE_INPUT,  /* the rows of a stream or table from outside */
	NODE_MAP,    /* filters and projects; with several inputs it is their union */
	NODE_WINDOW, /* the rows of the last `range`, at each slide */
	NODE_ROWS,   /* the last so many rows of each partition */
	NODE_JOIN,
	NODE_PROBE, /* a join to the networks of a table that hold an address */
	NODE_GROUP,
	NODE_RANK,   /* the first rows of an answer */
	NODE_TAKE,   /* the first rows of a stream */
	NODE_COUNT,  /* has the query answered every so many rows */
	NODE_STREAM, /* an answer as a stream, with each row's time after its columns; the root prints it */
	NODE_SAMPLE,
	NODE_SYNOPSIS, /* rows of keys and an amount in, entries out */
	NODE_SPREAD,   /* those entries as the rows that they stand for */
	NODE_FORECAST, /* groups, each with a forecast and a score for each series after its columns */
};

enum join_kind { JOIN_MATCHES, JOIN_PADDED, JOIN_MARKS /* each left row once, and whether it is IN the right */ };

enum stream_mode {
	STREAM_MODE_PASS, /* its input is a stream already */
	STREAM_MODE_INSERTS,
	STREAM_MODE_DELETES,
	STREAM_MODE_WHOLE,
	STREAM_MODE_LAST,    /* whole, but only at the end */
	STREAM_MODE_COUNTED, /* whole, when a NODE_COUNT says */
};

/* What a row gives to one fold. */
struct feed {
	struct exprs values;       /* none if this lane does not feed it */
	const struct expr *filter; /* or NULL */
	/* If rows were merged below: the value is their fold, of `count` values among `rows` rows. */
	const struct expr *count, *rows;
};

/* One way for rows into the groups. GROUP BY host has one for each end, and each DISTINCT over packets its own. */
struct lane {
	size_t input;
	const struct expr *filter; /* or NULL */
	struct exprs keys;
	struct feed *feeds; /* for each fold */
	bool weighs;        /* its rows make a group exist, and count */
	bool other;         /* its rows lost their keys */
};

/* Folds are kept as the aggregate calls that first needed them. */
struct grouping {
	struct lane *lanes;
	size_t lane_count;
	size_t key_count;
	struct exprs folds;
	struct measure *measures;
	size_t measure_count;
	bool fill;
	bool counts_empty; /* as in struct select */
	bool gauges;       /* its rows may be a sample, whose bound needs the largest value that it sums */
	bool only_gains;   /* no row ever leaves it */
	bool merges; /* it only merges rows: at each tick it sends every group, weighing what its rows did, and starts
			anew */
	struct traits traits; /* of what it groups */
};

struct node {
	enum node_kind kind;
	size_t place; /* in the circuit */
	struct node **inputs;
	size_t input_count;
	struct exprs row; /* what its rows hold, for their types and for `explain` */
	struct cadence cadence;
	bool grows, fixed; /* as in struct traits */
	bool kept;         /* its rows count for ever, so any gap in them does */

	size_t source; /* LEAF, INPUT and PROBE: which; SAMPLE and SPREAD: which of the estimators */
	bool other;    /* LEAF: only its `other` rows, which are else left out */
	size_t weight; /* LEAF: 1 + the column that holds a row's weight, or 0; SPREAD: that of its stored error */
	const struct expr *filter; /* MAP and JOIN, or NULL */
	struct exprs exprs; /* MAP: its row; ROWS: the partition; JOIN: the left keys; PROBE: the address; SAMPLE and
			       SYNOPSIS: what will be summed; FORECAST: the series */
	struct exprs right_keys;
	enum join_kind join;
	struct window window;
	int64_t count; /* ROWS, RANK, TAKE, COUNT; PROBE: the table's column */
	struct grouping grouping;
	struct orders orders; /* RANK and STREAM */
	enum stream_mode mode;
	bool undated;        /* STREAM: nothing reads its rows' time */
	int64_t empty_after; /* STREAM: after so long with no input its answer is of empty windows; or 0 */
	size_t width;        /* STREAM: the columns that it keeps of its input's */
	struct sample sample;
	const struct synopsis *synopsis;
};

enum { LEAF_LIMIT = 16, NODE_LIMIT = 900 };

struct leaf {
	const struct logical *logical;
	bool timed; /* plain rows whose time the circuit needs */
	size_t first_scan;
};

struct circuit {
	struct node **nodes; /* each after its inputs, so the root is last */
	size_t node_count;
	bool timed;    /* rows must come tick by tick. If not, their order does not matter, or is just as they come. */
	int64_t grain; /* divides every slide and pane */
	bool needs_time, needs_seconds; /* some step does; and it has no slide of its own */
	bool bounds_gaps; /* it counts empty windows, and no FILL asks for all of them: see cql/exec/time/long_gap.h */
	struct traits traits;
	size_t estimator_count;
	struct basis basis;
	/* Where the root's `other` row comes from, and its columns over a row of that node; or NULL. */
	const struct node *other_from;
	struct exprs other_outputs;
};
