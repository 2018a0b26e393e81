/* The columns of a stored name that was defined several times: those of all its definitions, matched by name. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/result_columns.h"
#include "cql/types/row_merge.h"
#include "cql/types/row_search.h"
#include "userspace/store/cold/slab_rows.h"

/* Zeroed, it is empty. It owns the names. */
struct stored_columns {
	struct heading_column *columns;
	size_t count;
};

/* Give the latest definition first: its order and types win, except that INT widens to FLOAT and IP to PREFIX. */
bool stored_columns_add(struct stored_columns *all, const struct heading *heading, struct error *error);
void stored_columns_free(struct stored_columns *all);

#define COLUMN_ABSENT SIZE_MAX

/* Where one definition keeps those columns. Zeroed, it can be freed. */
struct column_map {
	size_t *places; /* for each of them; COLUMN_ABSENT if it has none of that name and a type that converts */
	bool *wanted;   /* by its own columns */
	struct row_merge merge; /* likewise */
	struct search search;   /* likewise. It leaves out the clauses that it cannot test as they are. */
};

/* Replaces what the map holds. `wanted`, `search` and `merge` go by the columns of `all`. */
bool column_map_make(struct column_map *map, const struct stored_columns *all, const struct heading *heading,
		     const bool *wanted, const struct search *search, const struct row_merge *merge,
		     struct error *error);
/* Makes a row of the definition a row of `all`, with NULL where it has no such column. */
void column_map_row(const struct column_map *map, const struct stored_columns *all, const struct value *stored,
		    struct value *row);
/* Likewise for one column of `all`, which it reads from rows of the definition, whose heading this is. */
bool column_map_read(const struct column_map *map, const struct heading *heading, struct slab_rows rows, size_t column,
		     const struct vector *to);
void column_map_free(struct column_map *map);
