/* The second phase: a syntax tree to a query whose names and types are known. */
#pragma once

#include "cql/plan/expr.h"
#include "cql/syntax/ast.h"
#include "cql/types/heading.h"

enum {
	COLUMN_LIMIT = 1000,      /* in SELECT, GROUP BY or ORDER BY, and different aggregates in a query */
	PANE_LIMIT = 1000 * 1000, /* in one window */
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
};

struct orders {
	struct order *items;
	size_t count;
};

/* Its expressions are over the columns of `packets`. */
struct query {
	struct window window;
	const struct expr *where, *having; /* or NULL */
	bool aggregated;
	struct exprs groups, outputs;
	struct heading_column *columns; /* one for each output */
	struct orders orders;
	int64_t limit; /* -1 for none */
};

const struct query *resolve_query(struct compiler *compiler, const struct ast_select *select);
