#include "userspace/engine/history_source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/row_buffer.h"
#include "cql/types/time_parse.h"
#include "userspace/engine/data_source.h"
#include "userspace/engine/stored_columns.h"
#include "userspace/store/cold/slab.h"
#include "userspace/store/read/history.h"

struct history_source {
	struct data_source source;
	struct sink sink;
	struct history_scan scan;
	struct gap_visitor gaps;
	struct definition_visitor definitions;
	struct history *history;
	struct stored_columns stored;
	bool has_windows; /* some definition is not of plain rows */
	struct schema schema;
	struct schema_column *columns;
	struct value *row;

	/* While a query runs. */
	bool *wanted;           /* the input's columns, and its time */
	struct row_buffer rows; /* not yet given */
	int64_t from, to;
	struct tick tick;
	int64_t before; /* the end of the last earlier tick */
	const struct input *input;
	struct notices *notices;
	bool warned;
	bool lacked; /* some of the time asked for had no column that the query uses */

	/* Of the definition that is being read. */
	const struct heading *heading;
	struct column_map map;
	const char *lacking; /* a column that the query uses and it cannot give, or NULL */
};

static bool gather_columns(struct definition_visitor *visitor, const struct history_definition *definition,
			   struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(visitor, struct history_source, definitions);

	history_source->has_windows |= !definition->heading->streamed;
	return stored_columns_add(&history_source->stored, definition->heading, error);
}

static bool describe(struct history_source *history_source, const char *name)
{
	static const struct schema_column extras[STORED_EXTRAS] = { { .name = "window_start", .type = TYPE_TIME },
								    { .name = "window_end", .type = TYPE_TIME },
								    { .name = "quality", .type = TYPE_TEXT },
								    { .name = "error", .type = TYPE_FLOAT } };
	const struct stored_columns *heading = &history_source->stored;
	size_t room = 1 + heading->count + STORED_EXTRAS, own = 0, count = 0;

	history_source->columns = calloc(room, sizeof *history_source->columns);
	history_source->row = calloc(room, sizeof *history_source->row);
	if (!history_source->columns || !history_source->row)
		return false;
	while (own < heading->count && strcasecmp(heading->columns[own].name, "ts") != 0)
		own++;
	/* Plain rows may be stored long after they came, so only their own time will do. */
	if (history_source->has_windows && (own == heading->count || heading->columns[own].type != TYPE_TIME))
		history_source->columns[count++] =
			(struct schema_column){ .name = own == heading->count ? "ts" : "timestamp", .type = TYPE_TIME };
	history_source->schema = (struct schema){ .name = name,
						  .columns = history_source->columns,
						  .count = count + heading->count + STORED_EXTRAS,
						  .stored = true,
						  .first_stored = count };
	for (const struct heading_column *column = heading->columns; column < heading->columns + heading->count;
	     column++)
		history_source->columns[count++] = (struct schema_column){ .name = column->name,
									   .type = column->type,
									   .unit = column->unit,
									   .measure = column->role != ROLE_KEY };
	memcpy(history_source->columns + count, extras, sizeof extras);
	return true;
}

struct history_source *history_source_open(const char *state_dir, const char *name, struct error *error)
{
	struct history_source *history_source = calloc(1, sizeof *history_source);

	if (!history_source) {
		error_no_memory(error);
		return NULL;
	}
	history_source->history = history_open(
		state_dir, name, &(struct history_range){ .from = INT64_MIN, .to = INT64_MAX, .at = false }, error);
	history_source->definitions.visit = gather_columns;
	if (history_source->history &&
	    history_each_definition(history_source->history, &history_source->definitions, error) &&
	    (describe(history_source, name) || error_no_memory(error)))
		return history_source;
	history_source_close(history_source);
	return NULL;
}

void history_source_close(struct history_source *history_source)
{
	if (!history_source)
		return;
	history_close(history_source->history);
	stored_columns_free(&history_source->stored);
	column_map_free(&history_source->map);
	free(history_source->columns);
	free(history_source->row);
	free(history_source);
}

const struct schema *history_source_schema(const struct history_source *history_source)
{
	return &history_source->schema;
}

/* False also if no more rows are wanted, which is how the history is made to stop. `stopped` tells the two apart. */
static bool pause_reading(struct data_source *source, struct error *error)
{
	bool good = source->hooks->pause(source->hooks, source, error);

	source->stopped &= good;
	return good && !source->stopped;
}

static bool give_rows(struct history_source *history_source, struct error *error)
{
	struct data_source *source = &history_source->source;
	struct row_batch batch = *row_buffer_batch(&history_source->rows, 0);
	int64_t times[BATCH_ROWS];

	if (!batch.count)
		return true;
	for (size_t row = 0; batch.times && row < batch.count; row++)
		times[row] = MAX(batch.times[row], 0);
	batch.times = batch.times ? times : NULL;
	if (!file_executor_add_rows(source->executor, source->input, &batch, error))
		return false;
	row_buffer_clear(&history_source->rows);
	return true;
}

static bool give_and_pause(struct history_source *history_source, struct error *error)
{
	return give_rows(history_source, error) && pause_reading(&history_source->source, error);
}

/* Rows that are printed as they come do not wait for a full batch. They may reach a LIMIT, past which nothing is read.
 */
static bool give_plain_rows(struct history_source *history_source, struct error *error)
{
	return !history_source->source.run->plan->heading.streamed || !history_source->rows.count ||
	       give_and_pause(history_source, error);
}

static bool end_block(struct history_scan *scan, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(scan, struct history_source, scan);

	return give_plain_rows(history_source, error) && pause_reading(&history_source->source, error);
}

static bool note_gap(struct history_source *history_source, struct gap gap, struct error *error)
{
	gap.from = MAX(gap.from, history_source->from);
	gap.to = MIN(gap.to, history_source->to);
	return gap.from >= gap.to || (give_plain_rows(history_source, error) &&
				      file_executor_add_gap(history_source->source.executor, gap, error));
}

static bool take_gap(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(visitor, struct history_source, gaps);

	return note_gap(history_source,
			(struct gap){ .from = from, .to = to, .quality = QUALITY_SHORT, .unwatched = true }, error);
}

/* A window's end stands in for the time of its rows, but plain rows have none unless they hold it. */
static const char *find_lacking(const struct history_source *history_source)
{
	const struct schema *schema = &history_source->schema;
	const bool *wanted = history_source->input->wanted;
	size_t time = schema_time(schema);

	if (history_source->heading->streamed && schema->first_stored)
		return schema->columns[0].name;
	for (size_t i = 0, column = schema->first_stored; i < history_source->stored.count; i++, column++)
		if (history_source->map.places[i] == COLUMN_ABSENT &&
		    (column == time ? history_source->heading->streamed : wanted[column]))
			return schema->columns[column].name;
	return NULL;
}

static bool begin_definition(struct definition_visitor *visitor, const struct history_definition *definition,
			     struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(visitor, struct history_source, definitions);
	const struct input *input = history_source->input;
	struct gap gap = { .from = MAX(definition->made, history_source->from),
			   .to = MIN(definition->ended, history_source->to),
			   .quality = QUALITY_PARTIAL };
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	history_source->heading = definition->heading;
	if (!column_map_make(&history_source->map, &history_source->stored, history_source->heading,
			     input->wanted + history_source->schema.first_stored, &input->search, &input->merge, error))
		return false;
	history_narrow(history_source->history, &history_source->map.search, history_source->map.wanted);
	/* Windows may be answered more often than their own slide, if the query has others or OUTPUT EVERY. */
	history_source->map.merge.period = common_divisor(input->merge.period, history_source->source.run->plan->slide);
	history_source->scan.merge = input->merge.kinds ? &history_source->map.merge : NULL;
	history_source->lacking = find_lacking(history_source);
	if (!history_source->lacking || gap.from >= gap.to)
		return true;
	history_source->lacked = true;
	notices_say(
		history_source->notices, "from %s to %s, '%s' had no column %s of this type, so that time is partial",
		time_text(gap.from, from), time_text(gap.to, to), history_source->schema.name, history_source->lacking);
	return note_gap(history_source, gap, error);
}

/* A stored window counts whole, at its last instant. Warns if that makes a sum misleading. */
static void check_fit(struct history_source *history_source, const struct tick *tick, bool has_start)
{
	const struct input *input = history_source->input;
	bool overlaps =
		history_source->before > history_source->from && (!has_start || tick->start < history_source->before);
	bool straddles = has_start && tick->end <= input->to &&
			 ((input->from > tick->start && input->from < tick->end) ||
			  (input->pane && tick->start / input->pane != (tick->end - 1) / input->pane));

	if (history_source->warned || !input->summed || !(overlaps || straddles))
		return;
	history_source->warned = true;
	notices_say(history_source->notices,
		    overlaps ? "the stored answers of '%s' overlap in time, so a sum of them counts the same traffic "
			       "more than once"
			     : "the stored windows of '%s' do not fit this query's; each is counted whole, at its end",
		    history_source->schema.name);
}

/* If an answer with no start is inexact, the gap is taken to reach back to the answer before it. */
static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(sink, struct history_source, sink);
	const struct heading *heading = history_source->heading;
	enum quality quality = history_source->lacking ? QUALITY_PARTIAL : tick->quality;
	struct value *extras = history_source->row + history_source->schema.count - STORED_EXTRAS;
	bool has_start = heading->windowed && tick->start != TICK_NO_START;

	history_source->before =
		history_source->tick.end < tick->end ? history_source->tick.end : history_source->before;
	history_source->tick = *tick;
	if (heading->windowed)
		check_fit(history_source, tick, has_start);
	extras[STORED_START] = has_start ? value_integer(TYPE_TIME, tick->start) : (struct value){ 0 };
	extras[STORED_END] = value_integer(TYPE_TIME, tick->end);
	return quality == QUALITY_EXACT ||
	       note_gap(history_source,
			(struct gap){ .from = has_start ? tick->start : MIN(history_source->before, tick->end - 1),
				      .to = tick->end,
				      .quality = quality },
			error);
}

static bool has_no_error(enum quality quality)
{
	return quality <= QUALITY_SHORT;
}

static struct value error_of(struct grade grade)
{
	return grade.bounded || has_no_error(grade.quality) ? value_real(grade.error) : (struct value){ 0 };
}

/* A row of a hot block. */
static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(sink, struct history_source, sink);
	const struct schema *schema = &history_source->schema;
	struct value *extras = history_source->row + schema->count - STORED_EXTRAS,
		     *time = &history_source->row[history_source->rows.time];

	column_map_row(&history_source->map, &history_source->stored, values,
		       history_source->row + schema->first_stored);
	if (schema->first_stored || (time < extras && time->type == TYPE_NULL))
		*time = value_integer(TYPE_TIME, history_source->tick.end - 1);
	extras[STORED_QUALITY] = value_string(quality_name(grade.quality));
	extras[STORED_ERROR] = error_of(grade);
	history_source->rows.batch.weights[history_source->rows.count] = 1;
	history_source->source.rows++;
	return row_buffer_add(&history_source->rows, history_source->row, error) &&
	       (!row_buffer_is_full(&history_source->rows) || give_and_pause(history_source, error));
}

/* A column of the buffer, from its first free row. */
static struct vector free_part(const struct history_source *history_source, size_t column)
{
	return vector_from(history_source->rows.columns[column], history_source->rows.count);
}

static bool read_grades(struct history_source *history_source, struct slab_rows rows)
{
	size_t extras = history_source->schema.count - STORED_EXTRAS, grades = history_source->heading->count;
	struct vector names = free_part(history_source, extras + STORED_QUALITY);
	struct vector errors = free_part(history_source, extras + STORED_ERROR);
	int64_t qualities[BATCH_ROWS] = { 0 };
	bool nulls[BATCH_ROWS];

	if (!names.nulls && !errors.nulls)
		return true;
	if (!slab_rows_read(rows, grades + SLAB_QUALITY,
			    &(struct vector){ .type = TYPE_INT, .nulls = nulls, .integers = qualities }) ||
	    (errors.nulls && !slab_rows_read(rows, grades + SLAB_ERROR, &errors)))
		return false;

	for (size_t first = 0, end = 0; first < rows.count; first = end) {
		struct value name = value_string(quality_name((enum quality)qualities[first]));

		while (end < rows.count && qualities[end] == qualities[first])
			end++;

		struct vector run = vector_from(names, first);

		if (names.nulls)
			vector_fill(&run, &name, end - first);
		if (errors.nulls && has_no_error((enum quality)qualities[first])) /* a NULL holds a zero */
			memset(errors.nulls + first, false, end - first);
	}
	return true;
}

/* As take_row does, but leaves the rows past the buffer's end, with their text borrowed. */
static bool read_columns(struct history_source *history_source, struct slab_rows rows)
{
	const struct schema *schema = &history_source->schema;
	size_t extras = schema->count - STORED_EXTRAS, time = history_source->rows.time;
	struct value tick_time = value_integer(TYPE_TIME, history_source->tick.end - 1);

	for (size_t i = 0; i < extras + STORED_QUALITY; i++) {
		struct vector column = free_part(history_source, i);

		if (!column.nulls)
			continue;
		if (i == time && schema->first_stored)
			vector_fill(&column, &tick_time, rows.count);
		else if (i < schema->first_stored || i >= extras)
			vector_fill(&column, &history_source->row[i], rows.count);
		else if (!column_map_read(&history_source->map, history_source->heading, rows, i - schema->first_stored,
					  &column))
			return false;
		for (size_t row = 0; i == time && !schema->first_stored && row < rows.count; row++)
			if (column.nulls[row])
				vector_set(&column, row, &tick_time);
	}
	return read_grades(history_source, rows);
}

/* Adds as many of those rows to the buffer as their text leaves room for. */
static bool keep_rows(struct history_source *history_source, size_t count, struct error *error)
{
	struct row_buffer *rows = &history_source->rows;
	const struct vector *own_end = rows->columns + rows->width - STORED_EXTRAS;
	size_t end = rows->count + count;
	bool has_text = false;

	for (const struct vector *column = rows->columns; column < own_end; column++)
		has_text |= column->nulls && column->type == TYPE_TEXT;
	for (; has_text && rows->count < end && !row_buffer_is_full(rows); rows->count++)
		for (const struct vector *column = rows->columns; column < own_end; column++)
			if (column->nulls && column->type == TYPE_TEXT && !column->nulls[rows->count] &&
			    !row_buffer_keep_text(rows, &column->values[rows->count], error))
				return false;
	if (!has_text)
		rows->count = end;
	return true;
}

/* For rows that are in the buffer from `first` on. */
static void weigh_rows(struct history_source *history_source, struct slab_rows rows, size_t first)
{
	int64_t *weights = history_source->rows.batch.weights + first;
	bool counted = rows.counts && history_source->input->merge.counts;
	uint64_t total = rows.counts ? 0 : rows.count;

	for (size_t i = 0; i < rows.count; i++)
		weights[i] = counted ? rows.counts[i] : 1;
	for (size_t i = 0; rows.counts && i < rows.count; i++)
		total += rows.counts[i];
	history_source->source.rows += total;
}

/* Rows of a cold block. */
static bool take_columns(struct slab_sink *sink, struct slab_rows rows, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(sink, struct history_source, scan.columns);
	struct row_buffer *buffer = &history_source->rows;

	while (rows.count) {
		struct slab_rows part = rows;
		size_t before = buffer->count;

		part.count = MIN(rows.count, buffer->capacity - before);
		if (!read_columns(history_source, part) || !keep_rows(history_source, part.count, error))
			return false;
		part.count = buffer->count - before;
		weigh_rows(history_source, part, before);
		slab_rows_skip(&rows, part.count);
		if (row_buffer_is_full(buffer) && !give_and_pause(history_source, error))
			return false;
	}
	return true;
}

/* Tells the executor the time that the rows stand for, and whether more was asked for than is stored. */
static bool give_span(struct history_source *history_source, struct error *error)
{
	const struct input *input = history_source->input;
	struct file_executor *executor = history_source->source.executor;
	int64_t first, last;

	if (!history_span(history_source->history, &first, &last, error))
		return false;

	int64_t from = history_source->from = MAX(first, input->from), to = history_source->to = MIN(last, input->to);
	bool beyond = (input->from > INT64_MIN && input->from < first) || (input->to < INT64_MAX && input->to > last);

	if (from < to)
		file_executor_add_times(executor, (struct time_range){ .first = MAX(from, 0), .last = MAX(to - 1, 0) });
	else if (input->from < input->to && history_source->schema.first_stored)
		notices_say(history_source->notices, "nothing is stored of '%s' for that time",
			    history_source->schema.name);
	return (from < to && !beyond) ||
	       file_executor_add_gap(executor, (struct gap){ .from = from, .to = from + 1, .quality = QUALITY_SHORT },
				     error);
}

static bool play(struct history_source *history_source, bool *complete, struct error *error)
{
	const struct input *input = history_source->input;
	struct history *history = history_source->history;

	if (!give_span(history_source, error))
		return false;
	if (input->from >= input->to)
		return true;
	if (history_source->schema.first_stored)
		history_limit(history, input->from, input->to);
	return history_each_gap(history, &history_source->gaps, error) &&
	       history_play(history, &history_source->sink, history_source->notices, complete, error);
}

/* All of it in one read, with pauses. */
static bool read_history(struct data_source *source, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(source, struct history_source, source);
	struct error ignored;
	bool complete = true;

	source->ended = play(history_source, &complete, error);
	if (!source->ended && !source->stopped)
		return false;
	source->run->inexact |= !complete || history_source->lacked;
	source->run->incomplete |= !history_intact(history_source->history, &ignored);
	return give_rows(history_source, error);
}

static void end_reading(struct data_source *source)
{
	struct history_source *history_source = CONTAINER_OF(source, struct history_source, source);

	row_buffer_close(&history_source->rows);
	free(history_source->wanted);
	history_source->wanted = NULL;
}

static bool open_buffer(struct history_source *history_source, struct error *error)
{
	const struct schema *schema = &history_source->schema;
	bool *wanted = history_source->wanted = calloc(schema->count + 1, sizeof *wanted);

	if (!wanted)
		return error_no_memory(error);
	memcpy(wanted, history_source->input->wanted, schema->count * sizeof *wanted);
	wanted[schema_time(schema)] = true;
	return row_buffer_open(&history_source->rows, schema, wanted, row_buffer_batch_capacity(schema, wanted), error);
}

static struct data_source *begin_reading(const struct data_source *base, struct error *error)
{
	const struct run *run = base->run;
	struct history_source *history_source = run->row_sources[base->input].history_source;

	history_source->source = *base;
	history_source->source.name = history_source->schema.name;
	history_source->source.readable = true;
	history_source->input = &run->plan->inputs[base->input];
	history_source->notices = run->notices;
	history_source->sink = (struct sink){ .begin = begin_answer, .row = take_row, .end = sink_skip_end };
	history_source->scan = (struct history_scan){
		.columns.take = take_columns, .end_block = end_block, .threads = run->threads, .memory = base->memory
	};
	history_source->gaps.visit = take_gap;
	history_source->definitions.visit = begin_definition;
	history_include_all(history_source->history, &history_source->definitions);
	history_scan_with(history_source->history, &history_source->scan);
	if (open_buffer(history_source, error))
		return &history_source->source;
	end_reading(&history_source->source);
	return NULL;
}

static bool serves_history(const struct run *run, size_t input)
{
	return input < run->plan->input_count && run->row_sources[input].history_source;
}

const struct data_source_type history_source_type = {
	.unit = "stored rows",
	.serves = serves_history,
	.open = begin_reading,
	.read = read_history,
	.close = end_reading,
};
