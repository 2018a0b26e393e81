/* The ClickHouse table that holds a query's rows, and the view that shows each of them once: their columns, the
 * statements that make and fill them, and whether those that a server has will do. */
#pragma once

#include <stdio.h>

#include "cql/types/error.h"
#include "cql/types/result_columns.h"

enum { CLICKHOUSE_NAME_LIMIT = 64 }; /* bytes of a column's name; escaped, it is the name of a file on the server */

/* The table's own columns, which come before and after the query's. */
enum { CLICKHOUSE_WINDOW_START, CLICKHOUSE_WINDOW_END, CLICKHOUSE_LEADING };
enum {
	CLICKHOUSE_QUALITY,
	CLICKHOUSE_ERROR,
	CLICKHOUSE_HOST,
	CLICKHOUSE_BATCH,
	CLICKHOUSE_DEFINITION,
	CLICKHOUSE_START,
	CLICKHOUSE_END,
	CLICKHOUSE_PART,
	CLICKHOUSE_ROW,
	CLICKHOUSE_TRAILING
};

struct clickhouse_column {
	char name[CLICKHOUSE_NAME_LIMIT + 16];
	const char *type;
};

struct clickhouse_table {
	const char *name; /* of the view */
	int64_t earlier;  /* when its definition was made, if another has followed it; else 0 */
	size_t count;
	struct clickhouse_column columns[];
};

/* For free(); NULL on error. `name` must last. */
struct clickhouse_table *clickhouse_table_new(const char *name, const struct heading *heading, struct error *error);

enum clickhouse_statement { CLICKHOUSE_CREATE_TABLE, CLICKHOUSE_CREATE_VIEW, CLICKHOUSE_DESCRIBE, CLICKHOUSE_INSERT };

/* On one line, without its end. */
void clickhouse_table_write(const struct clickhouse_table *table, enum clickhouse_statement statement, FILE *file);

/* Where a Distributed table's rows are. The names are empty for any other. */
struct clickhouse_spread {
	char cluster[CLICKHOUSE_NAME_LIMIT * 4], database[CLICKHOUSE_NAME_LIMIT * 4], table[CLICKHOUSE_NAME_LIMIT * 4];
};

struct clickhouse_found {
	bool table, view;
	struct clickhouse_spread of_table, of_view;
};

/* Reads the answer to CLICKHOUSE_DESCRIBE. Fails, saying what mends it, if what exists would refuse, change, hide or
 * double rows. */
bool clickhouse_table_check(const struct clickhouse_table *table, const char *answer, size_t size,
			    struct clickhouse_found *found, struct error *error);

/* A statement that asks the shards about their own tables, or their own views; and the reading of its answer. */
void clickhouse_shards_write(const struct clickhouse_spread *spread, bool views, FILE *file);
bool clickhouse_shards_check(const struct clickhouse_spread *spread, bool views, const char *answer, size_t size,
			     struct error *error);
