/* Rows by columns that own their text: what a source fills, and then shows as batches. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/row_batch.h"
#include "cql/types/schema.h"

enum { ROW_BUFFER_TEXT = 256 << 10 }; /* bytes of text at which a buffer is full. One row may take it past that. */

/* Zeroed, it can be closed. */
struct row_buffer {
	struct vector *columns; /* one for each of the schema's. Those that are not wanted have no arrays. */
	size_t width, count, capacity;
	size_t text_size;

	size_t time; /* the column, or `width` */
	struct row_batch batch;
	struct text_block *text;
};

/* The bytes that one row takes, without its text. */
size_t row_buffer_row_size(const struct schema *schema, const bool *wanted);
/* The capacity for one batch: BATCH_ROWS, or fewer if rows are so wide that they would not stay in the cache. */
size_t row_buffer_batch_capacity(const struct schema *schema, const bool *wanted);

/* It must be closed even if this fails. */
bool row_buffer_open(struct row_buffer *buffer, const struct schema *schema, const bool *wanted, size_t capacity,
		     struct error *error);
void row_buffer_close(struct row_buffer *buffer);
void row_buffer_clear(struct row_buffer *buffer);

static inline bool row_buffer_is_full(const struct row_buffer *buffer)
{
	return buffer->count == buffer->capacity || buffer->text_size >= ROW_BUFFER_TEXT;
}

/* Makes a TEXT point at a copy, which lasts until the buffer is cleared. */
bool row_buffer_keep_text(struct row_buffer *buffer, struct value *text, struct error *error);
/* Adds a row as wide as the schema. There must be room. */
bool row_buffer_add(struct row_buffer *buffer, const struct value *values, struct error *error);

/* Up to BATCH_ROWS rows from `first` on, until the next call. Each weighs one, unless `batch.weights` was set. Their
 * times are those of the schema's time column, or NULL if it has none or that is not wanted. */
const struct row_batch *row_buffer_batch(struct row_buffer *buffer, size_t first);
