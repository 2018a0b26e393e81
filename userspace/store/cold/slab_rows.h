/* Rows of a cold block as a sink gets them that reads by columns. slab_reader.c gives them. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/row_batch.h"

/* Up to BATCH_ROWS rows of one answer that match, not yet read. */
struct slab_rows {
	struct slab_reader *reader;
	const uint16_t *places; /* in the slab */
	const uint16_t *counts; /* how many rows each stands for, if they are merged (row_merge.h); else NULL */
	size_t count;
};

static inline void slab_rows_skip(struct slab_rows *rows, size_t count)
{
	rows->places += count;
	rows->counts = rows->counts ? rows->counts + count : NULL;
	rows->count -= count;
}

struct slab_sink {
	bool (*take)(struct slab_sink *sink, struct slab_rows rows, struct error *error);
};

/* While the sink has them: reads a column of the heading, or one of the grade's after those (slab.h), to the start of a
 * vector of its type. A TEXT lasts until the sink returns. False, with the sink's error set, if it is damaged. */
bool slab_rows_read(struct slab_rows rows, size_t column, const struct vector *to);
