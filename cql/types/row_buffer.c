#include "cql/types/row_buffer.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

enum { BATCH_BYTES = 256 << 10, TEXT_BLOCK_SIZE = 64 << 10 };

/* A list, newest first, so that text never moves. */
struct text_block {
	struct text_block *older;
	size_t size, used;
	char bytes[];
};

size_t row_buffer_row_size(const struct schema *schema, const bool *wanted)
{
	size_t size = 0;

	for (size_t i = 0; i < schema->count; i++)
		size += wanted[i] ? vector_row_size(schema->columns[i].type) : 0;
	return MAX(size, 1);
}

size_t row_buffer_batch_capacity(const struct schema *schema, const bool *wanted)
{
	return MIN(howmany(BATCH_BYTES, row_buffer_row_size(schema, wanted)), BATCH_ROWS);
}

bool row_buffer_open(struct row_buffer *buffer, const struct schema *schema, const bool *wanted, size_t capacity,
		     struct error *error)
{
	size_t width = schema->count, most = MIN(capacity, BATCH_ROWS);

	*buffer = (struct row_buffer){ .columns = calloc(width + 1, sizeof *buffer->columns),
				       .capacity = capacity,
				       .time = schema_time(schema),
				       .batch = { .columns = calloc(width + 1, sizeof *buffer->columns),
						  .width = width,
						  .weights = malloc(most * sizeof *buffer->batch.weights) } };
	if (!buffer->columns || !buffer->batch.columns || !buffer->batch.weights)
		return error_no_memory(error);
	buffer->width = width;
	for (size_t row = 0; row < most; row++)
		buffer->batch.weights[row] = 1;
	for (size_t i = 0; i < width; i++) {
		struct vector *column = &buffer->columns[i];

		column->type = schema->columns[i].type;
		if (!wanted[i])
			continue;
		column->nulls = malloc(capacity * sizeof *column->nulls);
		column->integers = malloc(capacity * (vector_row_size(column->type) - sizeof *column->nulls));
		if (!column->nulls || !column->integers)
			return error_no_memory(error);
	}
	return true;
}

void row_buffer_clear(struct row_buffer *buffer)
{
	for (struct text_block *block; (block = buffer->text); free(block))
		buffer->text = block->older;
	buffer->count = buffer->text_size = 0;
}

void row_buffer_close(struct row_buffer *buffer)
{
	row_buffer_clear(buffer);
	for (size_t i = 0; i < buffer->width; i++) {
		free(buffer->columns[i].nulls);
		free(buffer->columns[i].integers);
	}
	free(buffer->columns);
	free(buffer->batch.columns);
	free(buffer->batch.weights);
	*buffer = (struct row_buffer){ 0 };
}

bool row_buffer_keep_text(struct row_buffer *buffer, struct value *text, struct error *error)
{
	struct text_block *block = buffer->text;
	size_t length = text->text.length;

	if (!block || length > block->size - block->used) {
		size_t size = MAX(length, TEXT_BLOCK_SIZE);

		block = malloc(sizeof *block + size);
		if (!block)
			return error_no_memory(error);
		*block = (struct text_block){ .older = buffer->text, .size = size };
		buffer->text = block;
	}
	text->text.bytes = memcpy(block->bytes + block->used, text->text.bytes, length);
	block->used += length;
	buffer->text_size += length;
	return true;
}

bool row_buffer_add(struct row_buffer *buffer, const struct value *values, struct error *error)
{
	size_t row = buffer->count;

	assert(row < buffer->capacity);
	for (size_t i = 0; i < buffer->width; i++) {
		const struct vector *column = &buffer->columns[i];

		if (!column->nulls)
			continue;
		vector_set(column, row, &values[i]);
		if (column->type == TYPE_TEXT && !column->nulls[row] &&
		    !row_buffer_keep_text(buffer, &column->values[row], error))
			return false;
	}
	buffer->count++;
	return true;
}

const struct row_batch *row_buffer_batch(struct row_buffer *buffer, size_t first)
{
	struct row_batch *batch = &buffer->batch;

	assert(first <= buffer->count);
	for (size_t i = 0; i < buffer->width; i++)
		batch->columns[i] = vector_from(buffer->columns[i], first);
	batch->count = MIN(buffer->count - first, BATCH_ROWS);
	batch->times = buffer->time < buffer->width ? batch->columns[buffer->time].integers : NULL;
	return batch;
}
