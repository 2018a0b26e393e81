/* The conditions that a query puts on stored rows, in a form that lets the store skip blocks. */
#pragma once

#include "cql/types/value.h"

/* Tests that a column's value is from `low` to `high` inclusive, as value_compare orders them. Each bound has the
 * column's type, or is NULL for no bound. A NULL value passes no test. */
struct search_test {
	size_t column;
	struct value low, high;
};

/* An OR of tests. */
struct search_clause {
	struct search_test *tests;
	size_t count;
};

/* An AND of clauses. A zeroed one matches every row. */
struct search {
	struct search_clause *clauses;
	size_t count;
};
