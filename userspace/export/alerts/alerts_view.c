#include "userspace/export/alerts/alerts_view.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cql/exec/sink/firing_list.h"
#include "userspace/output/human_values.h"
#include "userspace/output/memstream.h"

enum style { STYLE_TABLE, STYLE_CSV, STYLE_JSON, STYLE_CHART };

struct alerts_view {
	const struct output_format *format;
	FILE *file;
	enum style style;
	bool marks_active;
	struct notices *notices;
	struct heading_column *columns; /* their names are allocated here */
	struct value *row;              /* a value for each column */
	struct heading heading;
	struct sink *output;     /* NULL until there is something to print */
	struct budget budget;    /* has no limit */
	struct hash_table fired; /* for a chart: a count for each alert */
};

static bool add_column(struct alerts_view *view, struct heading_column column, struct error *error)
{
	size_t count = view->heading.count;
	struct heading_column *columns = reallocarray(view->columns, count + 1, sizeof *columns);

	if (!columns)
		return error_no_memory(error);
	view->heading.columns = view->columns = columns;
	free(view->row);
	view->row = calloc(count + 1, sizeof *view->row);
	column.name = view->row ? strdup(column.name) : NULL;
	if (!column.name)
		return error_no_memory(error);
	columns[view->heading.count++] = column;
	return true;
}

static bool add_columns(struct alerts_view *view, struct error *error)
{
#define ADD(...) add_column(view, (struct heading_column){ __VA_ARGS__ }, error)
	if (view->style == STYLE_CHART)
		return ADD(.name = "alert", .type = TYPE_TEXT) &&
		       ADD(.name = "fired", .type = TYPE_INT, .unit = UNIT_COUNT, .role = ROLE_GAUGE);
	view->heading.graded = view->heading.streamed = true;
	return ADD(.name = "id", .type = TYPE_INT) && ADD(.name = "alert", .type = TYPE_TEXT) &&
	       ADD(.name = "state", .type = TYPE_TEXT) && ADD(.name = "ts", .type = TYPE_TIME) &&
	       (view->style != STYLE_TABLE || ((!view->marks_active || ADD(.name = "active", .type = TYPE_TEXT)) &&
					       ADD(.name = "details", .type = TYPE_TEXT)));
#undef ADD
}

/* Any flat format other than JSON needs one fixed set of columns, as CSV does. */
static enum style style_of(const struct output_format *format)
{
	if (format->flat)
		return format == &json_format ? STYLE_JSON : STYLE_CSV;
	return format == &chart_format ? STYLE_CHART : STYLE_TABLE;
}

struct alerts_view *alerts_view_new(const struct output_format *format, FILE *file, bool marks_active,
				    struct notices *notices, struct error *error)
{
	struct alerts_view *view = malloc(sizeof *view);

	if (!view) {
		error_no_memory(error);
		return NULL;
	}
	*view = (struct alerts_view){ .format = format,
				      .file = file,
				      .style = style_of(format),
				      .marks_active = marks_active,
				      .notices = notices,
				      .budget.limit = SIZE_MAX,
				      .fired = { .word_count = 1, .budget = &view->budget } };
	if (add_columns(view, error))
		return view;
	alerts_view_close(view, false, error);
	return NULL;
}

static bool open_output(struct alerts_view *view, struct error *error)
{
	if (!view->output)
		view->output = output_open(view->format, view->file, &view->heading, error);
	return view->output;
}

static bool close_output(struct alerts_view *view, bool answered, struct error *error)
{
	struct sink *output = view->output;

	view->output = NULL;
	return !output || output_close(output, answered, error);
}

/* The CSV column for an alert's column, or the number of columns if there is none yet. Among columns with the same
 * name, the n-th maps to the n-th. */
static size_t place_of(const struct alerts_view *view, const struct heading *heading, size_t column)
{
	const char *name = heading->columns[column].name;
	size_t earlier = 0, place = EVENT_COLUMNS;

	for (size_t i = EVENT_COLUMNS; i < column; i++)
		earlier += !strcmp(heading->columns[i].name, name);
	while (place < view->heading.count && (strcmp(view->columns[place].name, name) != 0 || earlier--))
		place++;
	return place;
}

bool alerts_view_expect(struct alerts_view *view, const struct heading *heading, struct error *error)
{
	for (size_t i = EVENT_COLUMNS; view->style == STYLE_CSV && i < heading->count; i++) {
		if (place_of(view, heading, i) < view->heading.count)
			continue;
		if (view->output)
			notices_say(view->notices, "a new alert has other columns, so a new header follows");
		if (!close_output(view, false, error) || !add_column(view, heading->columns[i], error))
			return false;
	}
	return true;
}

static bool print_row(struct alerts_view *view, struct grade grade, struct error *error)
{
	return open_output(view, error) && view->output->begin(view->output, &(struct tick){ 0 }, error) &&
	       view->output->row(view->output, view->row, grade, error) && view->output->end(view->output, error);
}

static bool print_csv(struct alerts_view *view, const struct event *event, struct error *error)
{
	if (!alerts_view_expect(view, event->heading, error))
		return false;
	memset(view->row, 0, view->heading.count * sizeof *view->row);
	for (size_t i = 0; i < event->heading->count; i++)
		view->row[i < EVENT_COLUMNS ? i : place_of(view, event->heading, i)] = event->values[i];
	return print_row(view, event->grade, error);
}

/* The details need no escaping here, because the table format escapes every cell. */
static bool print_table(struct alerts_view *view, const struct event *event, bool active, struct error *error)
{
	char *details = NULL, cell[HUMAN_TEXT_SIZE];
	size_t size;
	FILE *file = memstream_open(&details, &size);

	if (!file)
		return error_no_memory(error);
	for (size_t i = EVENT_COLUMNS; i < event->heading->count; i++) {
		const struct value *value = &event->values[i];

		fprintf(file, "%s%s=", i > EVENT_COLUMNS ? "  " : "", event->heading->columns[i].name);
		if (value->type == TYPE_TEXT) {
			fwrite(value->text.bytes, 1, value->text.length, file);
		} else {
			human_format(value, event->heading->columns[i].unit, cell);
			fputs(cell, file);
		}
	}

	bool good = !fclose(file) || error_no_memory(error);

	memcpy(view->row, event->values, EVENT_COLUMNS * sizeof *view->row);
	view->row[EVENT_COLUMNS] = value_text("yes", active ? strlen("yes") : 0);
	/* Overwrites `active` if the table has no such column. */
	view->row[view->heading.count - 1] = value_text(details, size);
	good = good && print_row(view, event->grade, error);
	free(details);
	return good;
}

static bool print_json(const struct alerts_view *view, const struct event *event, struct error *error)
{
	size_t size;
	char *json = event_json(event, &size, error);

	if (!json)
		return false;

	bool good = fwrite(json, 1, size, view->file) == size || error_system(error, errno, "cannot write the answer");

	free(json);
	return good;
}

static bool count(struct alerts_view *view, const struct event *event, struct error *error)
{
	const struct value *alert = &event->values[EVENT_ALERT];

	if (alert->type != TYPE_TEXT)
		return true;

	struct entry *entry =
		hash_table_enter(&view->fired, (const uint8_t *)alert->text.bytes, alert->text.length, error);

	if (entry)
		entry->words[0] += event_says_firing(event->values);
	return entry;
}

bool alerts_view_add(struct alerts_view *view, const struct event *event, bool active, struct error *error)
{
	switch (view->style) {
	case STYLE_TABLE:
		return print_table(view, event, active, error);
	case STYLE_CSV:
		return print_csv(view, event, error);
	case STYLE_JSON:
		return print_json(view, event, error);
	default:
		return count(view, event, error);
	}
}

bool alerts_view_flush(struct alerts_view *view, struct error *error)
{
	if (view->output)
		return output_flush(view->output, error);
	return !fflush(view->file) || error_system(error, errno, "cannot write the answer");
}

static bool print_counts(struct alerts_view *view, struct error *error)
{
	bool good = view->output->begin(view->output, &(struct tick){ 0 }, error);

	hash_table_for_each(&view->fired, entry) {
		view->row[0] = value_text((const char *)hash_table_key(&view->fired, entry), entry->key_size);
		view->row[1] = value_integer(TYPE_INT, entry->words[0]);
		good = good && view->output->row(view->output, view->row, GRADE(QUALITY_EXACT), error);
	}
	return good && view->output->end(view->output, error);
}

bool alerts_view_close(struct alerts_view *view, bool good, struct error *error)
{
	struct error later;

	good = good && open_output(view, error) && (view->style != STYLE_CHART || print_counts(view, error));
	good = close_output(view, good, good ? error : &later) && good;
	for (size_t i = 0; i < view->heading.count; i++)
		free((char *)view->columns[i].name);
	free(view->columns);
	free(view->row);
	hash_table_free(&view->fired);
	free(view);
	return good;
}
