/* Turns records, whose fields are text, into rows of typed values, and finds the bad ones. */
#pragma once

#include "cql/types/row_buffer.h"
#include "userspace/input/rows/infer_schema.h"

struct row_converter {
	const struct inferred_schema *inferred;
	struct records *records;
	struct row_buffer *rows; /* it may be changed for another while the records wait for a pipe */
	/* NULL, or by column: where it notes the fields that are not skipped, as a first pass would. */
	struct type_inference *inferences;
	uint64_t record_count; /* that it has been given the fields of */
	/* Told of each bad row, which is left out. `name` is NULL where no one column is at fault. */
	void (*refuse)(struct row_converter *converter, size_t column, const char *name, const struct error *cause);
};

/* Reads one record. The buffer must have room for a row. */
enum record_status row_converter_add(struct row_converter *converter, struct error *error);
