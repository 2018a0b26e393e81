/* What one of a plan's inputs is read from: a file or pipe of rows, or a stored query. Tables and live queries read it
 * with the calls below. A query over files reads it as a data source (data_source.h). */
#pragma once

#include "cql/plan/table_binding.h"
#include "userspace/engine/history_source.h"
#include "userspace/input/rows/row_reader.h"

struct row_source {
	struct rows *rows;
	const char *path;
	struct value *values; /* of the last read */
	size_t room, count;
	bool ended;
	struct prefix_table *prefix_table;     /* for a table that never changes, once it is loaded */
	struct history_source *history_source; /* for a stored query, which has none of the above and counts as ended */
};

/* Takes the reader, which it does not own, for the columns that the input wants. */
bool row_source_start(struct row_source *row_source, struct rows *rows, const char *path, const struct input *input,
		      struct error *error);
void row_source_free(struct row_source *row_source);
/* Sets `count`, which is 0 if a pipe has no rows now. False if the rest cannot be read; it has then ended too. */
bool row_source_read(struct row_source *row_source, struct error *error);

/* Until its pipe has something, a signal comes, or a tenth of a second has passed. */
void row_source_wait(const struct row_source *row_source);
