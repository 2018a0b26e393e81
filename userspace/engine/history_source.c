#include "userspace/engine/history_source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"
#include "userspace/engine/stored_columns.h"
#include "userspace/store/read/history.h"

struct history_source {
	struct sink sink;
	struct gap_visitor gaps;
	struct definition_visitor definitions;
	struct history *history;
	struct stored_columns stored;
	bool has_windows; /* some definition is not of plain rows */
	struct schema schema;
	struct schema_column *columns;
	struct value *row;

	struct history_source_reader *reader;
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
	static const struct schema_column extras[STORED_EXTRAS] = { { "window_start", .type = TYPE_TIME },
								    { "window_end", .type = TYPE_TIME },
								    { "quality", .type = TYPE_TEXT },
								    { "error", .type = TYPE_FLOAT } };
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
			(struct schema_column){ own == heading->count ? "ts" : "timestamp", .type = TYPE_TIME };
	history_source->schema = (struct schema){ name, history_source->columns, count + heading->count + STORED_EXTRAS,
						  .stored = true, .first_stored = count };
	for (const struct heading_column *column = heading->columns; column < heading->columns + heading->count;
	     column++)
		history_source->columns[count++] =
			(struct schema_column){ column->name, column->type, .unit = column->unit,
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
	history_source->history =
		history_open(state_dir, name, &(struct history_range){ INT64_MIN, INT64_MAX, false }, error);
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

bool history_source_is_intact(const struct history_source *history_source)
{
	struct error ignored;

	return history_intact(history_source->history, &ignored);
}

static bool note_gap(struct history_source *history_source, struct gap gap, struct error *error)
{
	gap.from = MAX(gap.from, history_source->from);
	gap.to = MIN(gap.to, history_source->to);
	return gap.from >= gap.to || history_source->reader->gap(history_source->reader, gap, error);
}

static bool take_gap(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *error)
{
	struct history_source *history_source = CONTAINER_OF(visitor, struct history_source, gaps);

	return note_gap(history_source, (struct gap){ from, to, QUALITY_SHORT, true }, error);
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
			     input->wanted + history_source->schema.first_stored, &input->search, error))
		return false;
	history_narrow(history_source->history, &history_source->map.search, history_source->map.wanted);
	history_source->lacking = find_lacking(history_source);
	if (!history_source->lacking || gap.from >= gap.to)
		return true;
	history_source->lacked = true;
	notices_say(
		history_source->notices, "from %s to %s, '%s' had no column %s of this type, so that time is partial",
		time_text(gap.from, from), time_text(gap.to, to), history_source->schema.name, history_source->lacking);
	return note_gap(history_source, gap, error);
}

/* An answer is one row's worth at its last instant, which a sum of them may not expect. */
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

/* What an answer with no start lacks may lie anywhere since the one before. */
static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct history_source *history_source = (struct history_source *)sink;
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
			(struct gap){ has_start ? tick->start : MIN(history_source->before, tick->end - 1), tick->end,
				      .quality = quality },
			error);
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct history_source *history_source = (struct history_source *)sink;
	const struct schema *schema = &history_source->schema;
	struct value *extras = history_source->row + schema->count - STORED_EXTRAS,
		     *time = &history_source->row[schema_time(schema)];
	const char *quality = quality_name(grade.quality);

	column_map_row(&history_source->map, &history_source->stored, values,
		       history_source->row + schema->first_stored);
	if (schema->first_stored || (time < extras && time->type == TYPE_NULL))
		*time = value_integer(TYPE_TIME, history_source->tick.end - 1);
	extras[STORED_QUALITY] = value_string(quality);
	extras[STORED_ERROR] =
		grade.bounded || grade.quality <= QUALITY_SHORT ? value_real(grade.error) : (struct value){ 0 };
	return history_source->reader->row(history_source->reader, history_source->row, error) &&
	       !history_source->reader->done;
}

bool history_source_play(struct history_source *history_source, const struct input *input,
			 struct history_source_reader *reader, struct notices *notices, bool *complete,
			 struct error *error)
{
	int64_t from, to;

	*complete = true;
	history_source->definitions.visit = begin_definition;
	history_include_all(history_source->history, &history_source->definitions);
	if (!history_span(history_source->history, &from, &to, error))
		return false;
	history_source->sink = (struct sink){ begin_answer, take_row, sink_skip_end };
	history_source->gaps.visit = take_gap;
	history_source->reader = reader;
	history_source->input = input;
	history_source->notices = notices;
	history_source->from = MAX(from, input->from);
	history_source->to = MIN(to, input->to);
	if (history_source->from < history_source->to)
		reader->span(reader, history_source->from, history_source->to);
	else if (input->from < input->to && history_source->schema.first_stored)
		notices_say(notices, "nothing is stored of '%s' for that time", history_source->schema.name);
	/* Time that was asked for, and lies before or after all that is stored. */
	if (((input->from > INT64_MIN && input->from < from) || (input->to < INT64_MAX && input->to > to) ||
	     history_source->from >= history_source->to) &&
	    !reader->gap(reader,
			 (struct gap){ history_source->from, history_source->from + 1, .quality = QUALITY_SHORT },
			 error))
		return false;
	if (input->from >= input->to)
		return true;
	if (history_source->schema.first_stored)
		history_limit(history_source->history, input->from, input->to);
	if (!history_each_gap(history_source->history, &history_source->gaps, error))
		return false;

	bool good = history_play(history_source->history, &history_source->sink, notices, complete, error);

	*complete &= !history_source->lacked;
	return good || reader->done;
}
