#include "userspace/output/output.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cql/types/arena.h"
#include "userspace/output/terminal.h"

enum { WINDOW_COLUMNS = 2, GRADE_COLUMNS = 2 };

struct output {
	struct sink sink;
	const struct output_format *format;
	const struct heading *heading;
	struct printer *printer;
	bool ignoring; /* this answer is provisional, and the output could not erase it, so it is skipped */
	bool failed;   /* an error has been returned to the caller */

	/* A flat format's view of the answer. The window's bounds are made text once, not for every row. */
	struct heading flat_heading;
	struct heading_column *flat_columns;
	struct value *flat_row;
	char bounds[WINDOW_COLUMNS][VALUE_TEXT_SIZE];
};

const struct output_format *output_format_named(const char *name, struct error *error)
{
	static const struct output_format *const formats[] = { OUTPUT_FORMATS };

	for (size_t i = 0; i < sizeof formats / sizeof formats[0]; i++)
		if (strcasecmp(name, formats[i]->name) == 0)
			return formats[i];
	error_set(error, ERROR_USAGE, "there is no output format '%s'; use " OUTPUT_FORMAT_NAMES, name);
	return NULL;
}

bool output_redraws(const struct output_format *format, FILE *file)
{
	return format->redraws && terminal_can_redraw(file);
}

/* Call it right after each step of printing, while errno still says why a write failed. */
static bool check(struct output *output, bool had_memory, struct error *error)
{
	if (had_memory && !ferror_unlocked(output->printer->file))
		return true;
	output->failed = true;
	return had_memory ? error_system(error, errno, "cannot write the answer") : error_no_memory(error);
}

static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct output *output = CONTAINER_OF(sink, struct output, sink);

	output->ignoring = tick->provisional && !output_redraws(output->format, output->printer->file);
	if (output->ignoring)
		return true;
	if (output->format->flat && output->heading->windowed) {
		const int64_t bounds[WINDOW_COLUMNS] = { tick->start, tick->end };

		for (size_t i = 0; i < WINDOW_COLUMNS; i++) {
			struct value time = value_integer(TYPE_TIME, bounds[i]);

			output->flat_row[i] = value_text(output->bounds[i], value_format(&time, output->bounds[i]));
		}
		if (tick->start == TICK_NO_START)
			output->flat_row[0] = (struct value){ 0 };
	}
	return !output->format->begin || check(output, output->format->begin(output->printer, tick), error);
}

/* Rounds an error bound up to four significant figures, so that it is still a bound. */
static double round_up(double bound)
{
	double scale = bound > 1e-12 && bound < 10000 ? pow(10, 3 - floor(log10(bound))) : 0;

	return scale ? ceil(bound * scale) / scale : bound < 1 ? bound : ceil(bound);
}

static const struct value *flatten_row(struct output *output, const struct value *values, struct grade grade)
{
	const struct heading *heading = output->heading;
	struct value *own = output->flat_row + (heading->windowed ? WINDOW_COLUMNS : 0);

	if (!heading->windowed && !heading->graded)
		return values;
	memcpy(own, values, heading->count * sizeof *values);
	if (heading->graded) {
		const char *name = quality_name(grade.quality);

		own[heading->count] = value_string(name);
		own[heading->count + 1] = grade.bounded                    ? value_real(round_up(grade.error))
					  : grade.quality <= QUALITY_SHORT ? value_real(0)
									   : (struct value){ 0 };
	}
	return output->flat_row;
}

static bool print_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct output *output = CONTAINER_OF(sink, struct output, sink);

	if (output->ignoring)
		return true;
	if (output->format->flat)
		values = flatten_row(output, values, grade);
	return check(output, output->format->row(output->printer, values, grade), error);
}

static bool end_answer(struct sink *sink, struct error *error)
{
	struct output *output = CONTAINER_OF(sink, struct output, sink);

	return output->ignoring || !output->format->end || check(output, output->format->end(output->printer), error);
}

static bool flatten_heading(struct output *output)
{
	const struct heading *heading = output->heading;
	size_t room = WINDOW_COLUMNS + heading->count + GRADE_COLUMNS, count = 0;
	struct heading_column *columns = output->flat_columns = calloc(room, sizeof *columns);

	output->flat_row = calloc(room, sizeof *output->flat_row);
	if (!columns || !output->flat_row)
		return false;
	if (heading->windowed) {
		columns[count++] = (struct heading_column){ .name = "window_start", .type = TYPE_TEXT };
		columns[count++] = (struct heading_column){ .name = "window_end", .type = TYPE_TEXT };
	}
	for (size_t i = 0; i < heading->count; i++)
		columns[count++] = heading->columns[i];
	if (heading->graded) {
		columns[count++] = (struct heading_column){ .name = "quality", .type = TYPE_TEXT };
		columns[count++] = (struct heading_column){ .name = "error", .type = TYPE_FLOAT };
	}
	output->flat_heading = (struct heading){ .columns = columns, .count = count };
	output->printer->heading = &output->flat_heading;
	return true;
}

static void release(struct output *output)
{
	if (output->printer && output->format->close)
		output->format->close(output->printer);
	free(output->printer);
	free(output->flat_columns);
	free(output->flat_row);
	free(output);
}

static bool open_printer(struct output *output, FILE *file)
{
	const struct output_format *format = output->format;

	output->printer = calloc(1, format->state_size);
	if (!output->printer)
		return false;
	*output->printer = (struct printer){ .file = file, .heading = output->heading };
	return (!format->flat || flatten_heading(output)) && (!format->open || format->open(output->printer));
}

struct sink *output_open(const struct output_format *format, FILE *file, const struct heading *heading,
			 struct error *error)
{
	if (format->accepts && !format->accepts(heading, error))
		return NULL;

	struct output *output = malloc(sizeof *output);

	if (output) {
		*output = (struct output){
			.sink = { .begin = begin_answer, .row = print_row, .end = end_answer },
			.format = format,
			.heading = heading,
		};
		if (open_printer(output, file))
			return &output->sink;
		release(output);
	}
	error_no_memory(error);
	return NULL;
}

bool output_flush(struct sink *sink, struct error *error)
{
	struct output *output = CONTAINER_OF(sink, struct output, sink);

	if (output->format->flush && !check(output, output->format->flush(output->printer), error))
		return false;
	fflush(output->printer->file);
	return check(output, true, error);
}

void output_withdraw(struct sink *sink)
{
	struct printer *printer = CONTAINER_OF(sink, struct output, sink)->printer;

	if (!printer->drawn)
		return;
	terminal_erase(printer->file, &printer->drawn);
	fflush(printer->file);
}

bool output_close(struct sink *sink, bool answered, struct error *error)
{
	struct output *output = CONTAINER_OF(sink, struct output, sink);
	const struct output_format *format = output->format;
	bool ok = true;

	if (!output->failed) {
		output_withdraw(sink);
		ok = (!format->finish || check(output, format->finish(output->printer), error)) &&
		     output_flush(sink, error);
		if (ok && answered && format->ensure_header)
			ok = check(output, format->ensure_header(output->printer), error) && output_flush(sink, error);
	}
	release(output);
	return ok;
}
