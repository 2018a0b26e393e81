/* The ClickHouse table that holds a query's rows, and the view that removes duplicates from it: their columns, the
 * statements that create and fill them, and checks of those that already exist. */
#pragma once

#include <stdio.h>

#include "cql/types/error.h"
#include "cql/types/result_columns.h"

enum { CLICKHOUSE_NAME_LIMIT = 64 }; /* bytes in a column's name, which the server also uses as a file name */

/* The columns that pktql adds before and after the query's own. */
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
	int64_t earlier;  /* when this definition was made, if a newer one has replaced it; else 0 */
	size_t count;
	struct clickhouse_column columns[];
};

/* The caller frees it; NULL on error. `name` must outlive it. */
struct clickhouse_table *clickhouse_table_new(const char *name, const struct heading *heading, struct error *error);

enum clickhouse_statement { CLICKHOUSE_CREATE_TABLE, CLICKHOUSE_CREATE_VIEW, CLICKHOUSE_DESCRIBE, CLICKHOUSE_INSERT };

/* Writes the statement on one line, with no newline. */
void clickhouse_table_write(const struct clickhouse_table *table, enum clickhouse_statement statement, FILE *file);

/* The shards' table behind a Distributed table. The names are empty for any other engine. */
struct clickhouse_shards {
	char cluster[CLICKHOUSE_NAME_LIMIT * 4], database[CLICKHOUSE_NAME_LIMIT * 4], table[CLICKHOUSE_NAME_LIMIT * 4];
};

struct clickhouse_found {
	bool table, view;
	struct clickhouse_shards of_table, of_view;
};

/* Parses the answer to CLICKHOUSE_DESCRIBE. Fails, with the remedy, if the existing table or view would refuse, change,
 * hide or duplicate rows. */
bool clickhouse_table_check(const struct clickhouse_table *table, const char *answer, size_t size,
			    struct clickhouse_found *found, struct error *error);

/* The first writes a statement that checks the shards' own tables or views, and the second reads its answer. */
void clickhouse_shards_write(const struct clickhouse_shards *shards, bool views, FILE *file);
bool clickhouse_shards_check(const struct clickhouse_shards *shards, bool views, const char *answer, size_t size,
			     struct error *error);
