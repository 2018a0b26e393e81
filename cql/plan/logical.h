/* The third phase: what the query computes, step by step, with no word of where.
 *
 *	packets -> filters -> [group and fold] -> having -> order and limit -> outputs */
#pragma once

#include "cql/plan/aggregate.h"
#include "cql/plan/resolve.h"

enum shape {
	SHAPE_ROWS,        /* each row as it comes */
	SHAPE_SORTED_ROWS, /* all of them, in order, at the end */
	SHAPE_GROUPS,      /* a row for each group at each tick */
	SHAPE_NEW_ROWS,    /* plain rows under a window, kept as groups of equal rows: those that each tick gained */
};

/* What a group keeps of its rows. Aggregates share one where they can, as SUM(len), AVG(len) and bps do. */
struct fold {
	enum fold_kind kind;
	const struct expr *argument, *filter; /* over packets */
};

/* One pass over the packets. GROUP BY host or port makes two, one for each end, into the same groups. */
struct pass {
	struct exprs filters; /* all must be TRUE */
	struct exprs keys;
};

/* An aggregate, finished from a fold. */
struct measure {
	const struct expr *call;
	size_t fold;
};

struct logical {
	enum shape shape;
	struct window window;
	struct pass *passes;
	size_t pass_count;
	struct exprs keys; /* as the query names them; for plain rows, whatever the rest needs of a packet */
	struct fold *folds;
	size_t fold_count;
	struct measure *measures;
	size_t measure_count;
	/* The rest are over a row of the keys and then the measures. */
	const struct expr *having;
	struct orders orders;
	int64_t limit;
	struct exprs outputs;
};

const struct logical *logical_plan(struct compiler *compiler, const struct query *query, bool standing);
