/* The third phase, for one pass over packets: what it computes, step by step, with no word of where.
 *
 *	packets -> filters -> [group and fold] -> having -> order and limit -> outputs
 *
 * Most queries are just this. Any other is a circuit (circuit.h) with such plans as its leaves. */
#pragma once

#include "cql/plan/expr/aggregate.h"
#include "cql/plan/resolve/query.h"

/* One SELECT whose expressions are over the real columns of packets. */
struct simple {
	struct window window;
	const struct expr *where, *having; /* or NULL */
	bool aggregated;
	struct exprs groups, outputs;
	struct orders orders;
	int64_t limit; /* -1 for none */
	struct sample sample;
	bool unmerged; /* for SHAPE_PARTIALS */
};

enum shape {
	SHAPE_ROWS,        /* each row as it comes */
	SHAPE_SORTED_ROWS, /* all of them, in order, at the end */
	SHAPE_GROUPS,      /* a row for each group at each tick */
	SHAPE_PARTIALS,    /* the lower half's groups as they come, so that no memory grows with their number */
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
	bool destination; /* the end that host and port are in the folds */
};

/* An aggregate, finished from a fold. */
struct measure {
	const struct expr *call;
	size_t fold;
};

struct logical {
	enum shape shape;
	struct window window;
	struct sample sample;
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

/* It holds no row back. */
static inline bool logical_streams(const struct logical *logical)
{
	return logical->shape == SHAPE_ROWS || logical->shape == SHAPE_PARTIALS;
}

const struct logical *logical_plan(struct compiler *compiler, const struct simple *query);

/* Adds the parts of a condition that must all be TRUE. */
void conjuncts_add(struct compiler *compiler, struct exprs *conjuncts, const struct expr *condition);
/* For GROUP BY host or port: that the second end puts a row in another group than the first did. NULL if the keys have
 * no ends. */
const struct expr *ends_differ(struct compiler *compiler, const struct exprs *keys);
__attribute__((noreturn)) void refuse_ungrouped(struct compiler *compiler, const struct expr *expr);
