/* The rows that a thread makes of one chunk of text (record_chunks.h). */
#pragma once

#include "userspace/input/rows/row_converter.h"

/* Zeroed, it can be used and freed. Each has a cache line of its own, as threads write to them for every row. */
struct chunk_rows {
	struct row_buffer rows;
	struct row_converter converter;
	struct type_inference *inferences; /* by column, of those that are not skipped; NULL until it first inspects */
	uint64_t bad_count;
	char apart[64];
};

/* The same for every chunk of a file, except that `inspects` may turn false. */
struct chunk_rows_options {
	const struct inferred_schema *inferred;
	const bool *wanted;
	size_t capacity; /* in rows */
	bool inspects;
};

/* Replaces its rows by all those of the records. False if they do not fit, or without memory. */
bool chunk_rows_parse(struct chunk_rows *chunk, struct records *records, const struct chunk_rows_options *options);
void chunk_rows_free(struct chunk_rows *chunk);
