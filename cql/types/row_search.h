/* What a query needs of stored rows, so that the store can skip the rest. */
#pragma once

#include "cql/types/value.h"

/* A column's value lies from `low` to `high`, both included, as value_compare orders them. Each has the column's type,
 * or is NULL for no bound. A row's NULL passes no test. */
struct search_test {
	size_t column;
	struct value low, high;
};

/* A row passes if it passes any. */
struct search_clause {
	struct search_test *tests;
	size_t count;
};

/* A row matches if it passes all. Zeroed, every row does. */
struct search {
	struct search_clause *clauses;
	size_t count;
};
