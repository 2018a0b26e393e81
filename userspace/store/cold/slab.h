/* A slab is a run of a cold block's rows, stored column by column. This is what its writer and its reader agree on;
 * docs/store.md gives the bytes. */
#pragma once

#include <sys/param.h>

#include "cql/types/result_columns.h"

enum { SLAB_ROW_LIMIT = 24576, SLAB_CELL_LIMIT = 400000 };

/* Each row's grade follows its own columns: the quality, and the error or NULL. */
enum { SLAB_QUALITY, SLAB_ERROR, SLAB_GRADE_COLUMNS };

/* How a column is stored. All but the dictionaries are for INT and TIME, and CODING_LESS_... stores the difference from
 * something. */
enum column_coding {
	CODING_DICTIONARY, /* with its entries in planes */
	CODING_PLAIN,
	CODING_LESS_PREVIOUS,   /* the row before */
	CODING_LESS_TICK,       /* the end of the row's tick */
	CODING_LESS_COLUMN,     /* an earlier column of the row */
	CODING_LIST_DICTIONARY, /* with its entries in lists of numbers; since version 3 of the store */
};

enum { SLAB_DEPTH_LIMIT = 3 }; /* of a chain of columns, each stored as a difference from the next */

static inline size_t slab_row_limit(const struct heading *heading)
{
	return MAX(MIN(SLAB_ROW_LIMIT, SLAB_CELL_LIMIT / (heading->count + SLAB_GRADE_COLUMNS)), 1);
}

static inline enum type slab_type(const struct heading *heading, size_t column)
{
	if (column < heading->count)
		return heading->columns[column].type;
	return column == heading->count + SLAB_QUALITY ? TYPE_INT : TYPE_FLOAT;
}
