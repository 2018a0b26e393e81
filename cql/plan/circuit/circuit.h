/* The plan of a query: a tree of operators, called a circuit. Rows go up it in batches, each with a weight.
 *
 * A node passes its answer on in one of two ways. Most send changes: a row that leaves goes up again with a negative
 * weight, so each operator works only on what changed. A snapshot node sends its whole answer anew at each tick, and
 * takes nothing back. That is cheaper where little of an answer survives a tick, or where there is only one answer. */
#pragma once

#include "cql/plan/circuit/error_basis.h"
#include "cql/plan/scan/pushdown.h"

/* cql/exec/operators/ has a file for each. */
enum node_kind {
	NODE_SCAN,              /* the rows of a pass over packets */
	NODE_INPUT,             /* the rows of a stream or table from outside */
	NODE_CHANGE_LOG,        /* checks that a row leaves a table only if it came */
	NODE_MAP,               /* filters and projects; with several inputs it is their union */
	NODE_WINDOW,            /* the rows of the last `range`, at each slide */
	NODE_WINDOW_BOUNDS,     /* a window that holds no rows, as the operator above does that */
	NODE_ROWS,              /* the last so many rows of each partition */
	NODE_JOIN,              /* by hashing */
	NODE_INDEX_JOIN,        /* to the networks or ranges of a table that hold a value */
	NODE_GROUP,             /* GROUP BY, sending changes */
	NODE_AGGREGATE,         /* GROUP BY, sending snapshots */
	NODE_SLIDING_AGGREGATE, /* the same over a sliding window, pane by pane */
	NODE_RANK,              /* ORDER BY with LIMIT, sending changes */
	NODE_SORT,              /* ORDER BY, with or without LIMIT, sending snapshots */
	NODE_LIMIT,             /* the first rows of a stream */
	NODE_COUNT,             /* triggers an answer every so many rows */
	NODE_MATERIALIZE,       /* changes in; at each tick the whole answer out, or what it gained or lost */
	NODE_STREAM,            /* makes a stream of answers, by adding the time to each row */
	NODE_OUTPUT,            /* the root: gives the answers to the sink */
	NODE_SAMPLE,
	NODE_SYNOPSIS,      /* rows of keys and an amount in, entries out */
	NODE_SYNOPSIS_ROWS, /* turns those entries into weighted rows */
	NODE_FORECAST,      /* groups, each with a forecast and a score for each series after its columns */
};

enum join_kind {
	JOIN_KIND_INNER,
	JOIN_KIND_LEFT,
	JOIN_KIND_IN /* each left row once, with whether it is IN the right */
};

enum stream_mode {
	STREAM_MODE_PASS, /* its input is a stream already */
	STREAM_MODE_INSERTS,
	STREAM_MODE_DELETES,
	STREAM_MODE_WHOLE,
	STREAM_MODE_LAST,    /* whole, but only at the end */
	STREAM_MODE_COUNTED, /* whole, when a NODE_COUNT says */
};

/* What a row adds to one fold of a group. A fold is the running state of an aggregate: see enum fold_kind. */
struct fold_input {
	struct exprs values;       /* none if these rows add nothing to it */
	const struct expr *filter; /* or NULL */
	/* Set if the row is a partial aggregate. Its value then combines `count` values out of `rows` rows. With no
	 * `count`, every row had a value. For FOLD_SPREAD `values` are then those of enum spread_part. */
	const struct expr *count, *rows;
};

/* One way in which an input's rows enter the groups. GROUP BY host has one for each end of a packet, and each DISTINCT
 * aggregate over packets has its own. */
struct group_input {
	size_t input;
	const struct expr *filter; /* or NULL */
	struct exprs keys;
	struct fold_input *fold_inputs; /* for each fold */
	bool counts_rows;               /* its rows create groups, and count in COUNT(*) */
	bool other;                     /* its rows are stored `other` rows */
};

/* An aggregate, and the fold that it is computed from. SUM(len), AVG(len) and bps share one. */
struct measure {
	const struct expr *call;
	size_t fold;
};

struct grouping {
	struct group_input *group_inputs;
	size_t group_input_count;
	size_t key_count;
	struct exprs folds; /* each as the aggregate call that first needed it */
	struct measure *measures;
	size_t measure_count;
	bool fill;
	bool counts_empty; /* as in struct select */
	bool tracks_max;   /* it notes the largest value that it sums, for the error bound of a sample */
	bool append_only;  /* no row ever leaves it */
	bool partial;      /* a partial aggregate: each group goes on as one row, with the total weight of its rows */
	bool sorted;       /* an AGGREGATE that sends its groups in the order of their keys */
	struct traits traits; /* of what it groups */
};

struct node {
	enum node_kind kind;
	size_t place; /* in the circuit */
	struct node **inputs;
	size_t input_count;
	struct exprs row; /* what its rows hold, for their types and for `explain` */
	struct schedule schedule;
	bool append_only, constant; /* as in struct traits */
	bool cumulative;            /* its rows affect every later answer, and so does a gap in them */
	bool snapshot;              /* it sends its whole answer at each tick */
	bool subtracts; /* a row that its second input lacks can add a row to the answer, as in EXCEPT or NOT IN */
	bool on_demand; /* it ticks only when an answer is asked for */

	size_t source; /* SCAN: its pass. INPUT and INDEX_JOIN: its input. SAMPLE, SYNOPSIS_ROWS: its estimator. */
	size_t stored_error; /* SYNOPSIS_ROWS of stored entries: 1 + the column of their error; else 0 */
	/* WINDOW: its rows are partial aggregates, whose first `key_count` columns are their keys. `exprs` then has
	 * those by which they are grouped for a DISTINCT aggregate. */
	bool partial_rows;
	size_t key_count;
	const struct expr *filter; /* MAP and the joins, or NULL */
	struct exprs exprs; /* MAP: its row. ROWS: the partition. JOIN: the left keys. INDEX_JOIN: the address. SAMPLE
			       and SYNOPSIS: what will be summed. FORECAST: the series. A grouping with no aggregate of
			       its own: those of its keys by which its rows are grouped next. */
	struct exprs right_keys;
	struct range_search *ranges; /* INDEX_JOIN, if it is to a table of ranges; or NULL */
	enum join_kind join;
	struct window window;
	int64_t count; /* ROWS, RANK, LIMIT, COUNT: rows. SORT: rows, or -1. INDEX_JOIN: the table's column. */
	struct grouping grouping;
	struct orders orders; /* RANK and SORT */
	/* SORT with a LIMIT: the aggregate below whose measure it orders by first, so that groups which cannot make the
	 * list need not be sent; or NULL. */
	const struct node *ranked;
	size_t ranked_measure;
	/* MATERIALIZE, STREAM and OUTPUT. */
	enum stream_mode mode;
	size_t width;        /* the columns of its input that are shown */
	bool of_groups;      /* its rows are groups, so a lost row below can add or remove one */
	bool time_unused;    /* nothing reads its rows' time */
	int64_t empty_after; /* after so long with no input its answer is of empty windows; or 0 */
	struct sample sample;
	const struct synopsis *synopsis;
};

enum { SCAN_LIMIT = 16, MOST_NODES = 900 }; /* passes over packets, and nodes, in one query */

struct circuit {
	struct node **nodes; /* each after its inputs, so the root is last */
	size_t node_count;
	struct pass *passes;
	size_t pass_count;
	bool timed;                     /* rows must be given tick by tick; if not, in any order of time */
	int64_t time_step;              /* divides every slide and pane */
	bool needs_time, needs_seconds; /* some node needs the time; and some node ticks every second */
	bool bounds_gaps; /* it counts empty windows, and no FILL asks for all of them: see cql/exec/time/long_gap.h */
	bool lists_packets;         /* it lists single packets, so an extra row reports any that were lost */
	const struct node *counter; /* its NODE_COUNT, or NULL */
	struct traits traits;
	size_t estimator_count;
	struct error_basis error_basis;
	/* Where the root's `other` row comes from, and its columns over a row of that node; or NULL. */
	const struct node *other_from;
	struct exprs other_outputs;
};

static inline const struct node *circuit_root(const struct circuit *circuit)
{
	return circuit->nodes[circuit->node_count - 1];
}

/* Whether a node is the circuit's NODE_COUNT, or lies below it. */
static inline bool circuit_counts_node(const struct circuit *circuit, const struct node *node)
{
	const struct node *first = circuit->counter;

	while (first && first->input_count)
		first = first->inputs[0];
	return first && node->place >= first->place && node->place <= circuit->counter->place;
}

/* Whether that input of a join is a table whose rows go on only where a row of the other input meets them. */
static inline bool join_looks_up_side(const struct node *join, size_t side)
{
	return join->inputs[side]->constant && (side == 1 || join->join == JOIN_KIND_INNER);
}

/* If one input of a join is a table, the other one, whose rows it need not hold. Else NULL. */
static inline struct node *join_streamed_side(const struct node *join)
{
	if (join_looks_up_side(join, 1))
		return join->inputs[0];
	return join_looks_up_side(join, 0) ? join->inputs[1] : NULL;
}

/* No whole answer is printed before this time. */
static inline int64_t circuit_first_answer(const struct circuit *circuit)
{
	const struct traits *traits = &circuit->traits;

	return traits->since && !traits->range && !traits->unbounded && !traits->has_rows_window ? traits->since + 1
												 : 0;
}
