#include "userspace/engine/row_source.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "userspace/engine/data_source.h"

bool row_source_start(struct row_source *row_source, struct rows *rows, const char *path, const struct input *input,
		      struct error *error)
{
	enum { VALUES = 1024 }; /* they stay in the first cache */
	size_t width = MAX(input->schema->count, 1), room = MAX(VALUES / width, 1);

	*row_source = (struct row_source){
		.rows = rows, .path = path, .values = calloc(room * width, sizeof *row_source->values), .room = room
	};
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

/* The source of a query over files. */
struct row_file {
	struct data_source source;
	struct rows *rows;
};

static bool serves_row_file(const struct run *run, size_t input)
{
	return input < run->plan->input_count && run->row_sources[input].rows && !plan_needs_table(run->plan, input);
}

static struct data_source *open_row_file(const struct data_source *base, struct error *error)
{
	const struct row_source *row_source = &base->run->row_sources[base->input];
	struct row_file *file = malloc(sizeof *file);

	if (!file) {
		error_no_memory(error);
		return NULL;
	}
	*file = (struct row_file){ .source = *base, .rows = row_source->rows };
	file->source.name = row_source->path;
	file->source.is_pipe = file->source.may_wait = rows_descriptor(file->rows) >= 0;
	file->source.readable = true;
	return &file->source;
}

static bool read_row_file(struct data_source *source, struct error *error)
{
	struct rows *rows = CONTAINER_OF(source, struct row_file, source)->rows;
	const struct row_batch *batch;

	source->ended = rows_read_batch(rows, &batch, &source->damage) != ROWS_MORE;
	if (source->ended && rows_were_misguessed(rows)) {
		*error = source->damage;
		return false;
	}
	rows_position(rows, &source->done, &source->total);
	if (!batch) {
		source->idle_descriptor = source->ended ? -1 : rows_descriptor(rows);
		return true;
	}
	source->rows += batch->count;
	return file_executor_add_rows(source->executor, source->input, batch, error);
}

static void close_row_file(struct data_source *source)
{
	free(CONTAINER_OF(source, struct row_file, source));
}

const struct data_source_type row_source_type = {
	.unit = "rows",
	.serves = serves_row_file,
	.open = open_row_file,
	.read = read_row_file,
	.close = close_row_file,
};
