/* A table that is held whole, and indexed by its networks. Queries share it, and it never changes once it is filled. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/schema.h"

#define DIRECTORY_NONE UINT32_MAX /* no row */

struct directory;

/* The schema must outlive it. `limit` is the most memory that it may take. NULL on error. */
struct directory *directory_new(const struct schema *schema, size_t limit, struct error *error);
/* Takes NULL too. */
void directory_free(struct directory *directory);
/* Columns that are not `wanted` are kept as NULL; with no list, all are wanted. */
bool directory_add(struct directory *directory, const struct value *row, const bool *wanted, struct error *error);
/* After the last row: indexes an IP or PREFIX column, unless that has been done. */
bool directory_index(struct directory *directory, size_t column, struct error *error);

uint32_t directory_count(const struct directory *directory);
size_t directory_memory(const struct directory *directory);
/* Of its rows, in order; the same in any process. */
uint64_t directory_hash(const struct directory *directory);
size_t directory_longest_text(const struct directory *directory, size_t column);
/* The rows of an indexed column whose network an earlier row has too. */
uint32_t directory_repeats(const struct directory *directory, size_t column);

/* A TEXT lasts as long as the directory. */
struct value directory_cell(const struct directory *directory, uint32_t row, size_t column);
void directory_row(const struct directory *directory, uint32_t row, struct value *values);

/* A walk over the rows whose network holds an address: the longest first, and equal ones in the table's order. */
struct match {
	uint32_t row; /* or DIRECTORY_NONE, once there are no more */
	const struct networks *networks;
	const uint32_t *node, *next_rows;
};

/* The column is indexed. The address is an IP, a PREFIX or NULL. */
struct match directory_match(const struct directory *directory, size_t column, const struct value *address);
void match_next(struct match *match);
