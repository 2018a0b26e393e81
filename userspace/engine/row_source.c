#include "userspace/engine/row_source.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

bool row_source_start(struct row_source *row_source, struct rows *rows, const char *path, const struct input *input,
		      struct error *error)
{
	enum { VALUES = 1024 }; /* they stay in the first cache */
	size_t width = MAX(input->schema->count, 1), room = MAX(VALUES / width, 1);

	*row_source = (struct row_source){ rows, path, calloc(room * width, sizeof *row_source->values), .room = room };
	rows_want(rows, input->wanted);
	return row_source->values || error_no_memory(error);
}

void row_source_free(struct row_source *row_source)
{
	prefix_table_free(row_source->prefix_table);
	free(row_source->values);
}

bool row_source_read(struct row_source *row_source, struct error *error)
{
	enum rows_status status =
		rows_read(row_source->rows, row_source->values, row_source->room, &row_source->count, error);

	row_source->ended = status != ROWS_MORE;
	if (row_source->ended)
		row_source->count = 0;
	return status != ROWS_FAILED;
}

void row_source_wait(const struct row_source *row_source)
{
	struct pollfd wait = { .fd = rows_descriptor(row_source->rows), .events = POLLIN };

	if (wait.fd >= 0)
		poll(&wait, 1, 100);
}
