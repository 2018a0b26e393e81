#include "userspace/input/rows/chunk_rows.h"

#include <stdlib.h>

static void refuse_in_chunk(struct row_converter *converter, size_t column, const char *name, const struct error *cause)
{
	(void)column, (void)name, (void)cause;
	CONTAINER_OF(converter, struct chunk_rows, converter)->bad_count++;
}

/* Only the columns that are inspected are cleared, as they may be few of many. */
static bool start_inspecting(struct chunk_rows *chunk, const struct records *records)
{
	if (!chunk->inferences)
		chunk->inferences = calloc(chunk->rows.width, sizeof *chunk->inferences);
	for (size_t i = 0; chunk->inferences && i < chunk->rows.width; i++)
		if (!records->skipped[i])
			chunk->inferences[i] = (struct type_inference){ 0 };
	chunk->converter.inferences = chunk->inferences;
	return chunk->inferences;
}

bool chunk_rows_parse(struct chunk_rows *chunk, struct records *records, const struct chunk_rows_options *options)
{
	struct error ignored;

	if (!chunk->rows.capacity &&
	    !row_buffer_open(&chunk->rows, &options->inferred->schema, options->wanted, options->capacity, &ignored)) {
		row_buffer_close(&chunk->rows);
		return false;
	}
	row_buffer_clear(&chunk->rows);
	chunk->bad_count = 0;
	chunk->converter = (struct row_converter){
		.inferred = options->inferred, .records = records, .rows = &chunk->rows, .refuse = refuse_in_chunk
	};
	if (options->inspects && !start_inspecting(chunk, records))
		return false;
	while (!row_buffer_is_full(&chunk->rows))
		if (row_converter_add(&chunk->converter, &ignored) == RECORD_FAILED)
			return true;
	return false;
}

void chunk_rows_free(struct chunk_rows *chunk)
{
	row_buffer_close(&chunk->rows);
	free(chunk->inferences);
}
