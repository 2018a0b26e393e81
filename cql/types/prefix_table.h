/* A table that is held in memory and indexed for longest-prefix match and range joins. Queries share it, and it never
 * changes once it is filled. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/interval_index.h"
#include "cql/types/row_batch.h"
#include "cql/types/schema.h"

#define PREFIX_TABLE_NONE UINT32_MAX /* no row */

struct prefix_table;

/* The schema must outlive it. `limit` is the most memory that it may take. NULL on error. */
struct prefix_table *prefix_table_new(const struct schema *schema, size_t limit, struct error *error);
/* Takes NULL too. */
void prefix_table_free(struct prefix_table *prefix_table);
/* Columns that are not `wanted` are stored as NULL. If `wanted` is NULL, all are kept. */
bool prefix_table_add(struct prefix_table *prefix_table, const struct value *row, const bool *wanted,
		      struct error *error);
/* After the last row: indexes an IP or PREFIX column, unless that has been done. */
bool prefix_table_index(struct prefix_table *prefix_table, size_t column, struct error *error);

/* It also keeps the interval indexes that queries build over its rows, each under an id, so that they share them and so
 * that they count against its limit. Find returns NULL if there is none. Keep takes a reference of its own. */
struct interval_index *prefix_table_find_intervals(const struct prefix_table *prefix_table, uint64_t id);
bool prefix_table_keep_intervals(struct prefix_table *prefix_table, uint64_t id, struct interval_index *index,
				 struct error *error);
void prefix_table_drop_unused_intervals(struct prefix_table *prefix_table);
/* Fails with an error that names --max-memory. */
bool prefix_table_has_room(const struct prefix_table *prefix_table, size_t size, struct error *error);

uint32_t prefix_table_count(const struct prefix_table *prefix_table);
size_t prefix_table_memory(const struct prefix_table *prefix_table);
/* A hash of its rows in order, which is the same in every process. */
uint64_t prefix_table_hash(const struct prefix_table *prefix_table);
size_t prefix_table_longest_text(const struct prefix_table *prefix_table, size_t column);
/* The number of rows whose network, in an indexed column, is the same as an earlier row's. */
uint32_t prefix_table_repeats(const struct prefix_table *prefix_table, size_t column);

/* A TEXT value points into the table. */
struct value prefix_table_cell(const struct prefix_table *prefix_table, uint32_t row, size_t column);
/* The same for each of some rows' numbers. A NULL gives NULL. */
void prefix_table_cells(const struct prefix_table *prefix_table, const struct vector *rows, size_t count, size_t column,
			const struct vector *cells);
void prefix_table_row(const struct prefix_table *prefix_table, uint32_t row, struct value *values);

/* An iterator over the rows whose network contains an address: the longest prefix first, and equal ones in the table's
 * order. */
struct match {
	uint32_t row; /* or PREFIX_TABLE_NONE, once there are no more */
	const struct networks *networks;
	const uint32_t *node, *next_rows;
};

/* The column must have been indexed. `address` is an IP, a PREFIX or NULL. */
struct match prefix_table_match(const struct prefix_table *prefix_table, size_t column, const struct value *address);
/* The same for many addresses, which is faster. */
void prefix_table_match_all(const struct prefix_table *prefix_table, size_t column, const struct value *addresses,
			    size_t count, struct match *matches);
void match_next(struct match *match);
