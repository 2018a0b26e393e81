#include "userspace/engine/history_source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"
#include "userspace/engine/stored_columns.h"
#include "userspace/store/read/history.h"

struct recall {
	struct sink sink;
	struct gap_visitor gaps;
	struct definition_visitor definitions;
	struct history *history;
	struct stored_columns stored;
	bool has_windows; /* some definition is not of plain rows */
	struct schema schema;
	struct schema_column *columns;
	struct value *row;

	struct recall_reader *reader;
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
	struct recall *recall = CONTAINER_OF(visitor, struct recall, definitions);

	recall->has_windows |= !definition->heading->streamed;
	return stored_columns_add(&recall->stored, definition->heading, error);
}

static bool describe(struct recall *recall, const char *name)
{
	static const struct schema_column extras[STORED_EXTRAS] = { { "window_start", .type = TYPE_TIME },
								    { "window_end", .type = TYPE_TIME },
								    { "quality", .type = TYPE_TEXT },
								    { "error", .type = TYPE_FLOAT } };
	const struct stored_columns *heading = &recall->stored;
	size_t room = 1 + heading->count + STORED_EXTRAS, own = 0, count = 0;

	recall->columns = calloc(room, sizeof *recall->columns);
	recall->row = calloc(room, sizeof *recall->row);
	if (!recall->columns || !recall->row)
		return false;
	while (own < heading->count && strcasecmp(heading->columns[own].name, "ts") != 0)
		own++;
	/* Plain rows may be stored long after they came, so only their own time will do. */
	if (recall->has_windows && (own == heading->count || heading->columns[own].type != TYPE_TIME))
		recall->columns[count++] =
			(struct schema_column){ own == heading->count ? "ts" : "timestamp", .type = TYPE_TIME };
	recall->schema = (struct schema){ name, recall->columns, count + heading->count + STORED_EXTRAS, .stored = true,
					  .first_stored = count };
	for (const struct heading_column *column = heading->columns; column < heading->columns + heading->count;
	     column++)
		recall->columns[count++] = (struct schema_column){ column->name, column->type, .unit = column->unit,
								   .measure = column->role != ROLE_KEY };
	memcpy(recall->columns + count, extras, sizeof extras);
	return true;
}

struct recall *recall_open(const char *state_dir, const char *name, struct error *error)
{
	struct recall *recall = calloc(1, sizeof *recall);

	if (!recall) {
		error_no_memory(error);
		return NULL;
	}
	recall->history = history_open(state_dir, name, &(struct history_range){ INT64_MIN, INT64_MAX, false }, error);
	recall->definitions.visit = gather_columns;
	if (recall->history && history_each_definition(recall->history, &recall->definitions, error) &&
	    (describe(recall, name) || error_no_memory(error)))
		return recall;
	recall_close(recall);
	return NULL;
}

void recall_close(struct recall *recall)
{
	if (!recall)
		return;
	history_close(recall->history);
	stored_columns_free(&recall->stored);
	column_map_free(&recall->map);
	free(recall->columns);
	free(recall->row);
	free(recall);
}

const struct schema *recall_schema(const struct recall *recall)
{
	return &recall->schema;
}

bool recall_is_intact(const struct recall *recall)
{
	struct error ignored;

	return history_intact(recall->history, &ignored);
}

static bool note_flaw(struct recall *recall, struct flaw flaw, struct error *error)
{
	flaw.from = MAX(flaw.from, recall->from);
	flaw.to = MIN(flaw.to, recall->to);
	return flaw.from >= flaw.to || recall->reader->flaw(recall->reader, flaw, error);
}

static bool take_gap(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *error)
{
	struct recall *recall = CONTAINER_OF(visitor, struct recall, gaps);

	return note_flaw(recall, (struct flaw){ from, to, QUALITY_SHORT, true }, error);
}

/* A window's end stands in for the time of its rows, but plain rows have none unless they hold it. */
static const char *find_lacking(const struct recall *recall)
{
	const struct schema *schema = &recall->schema;
	const bool *wanted = recall->input->wanted;
	size_t time = schema_time(schema);

	if (recall->heading->streamed && schema->first_stored)
		return schema->columns[0].name;
	for (size_t i = 0, column = schema->first_stored; i < recall->stored.count; i++, column++)
		if (recall->map.places[i] == COLUMN_ABSENT &&
		    (column == time ? recall->heading->streamed : wanted[column]))
			return schema->columns[column].name;
	return NULL;
}

static bool begin_definition(struct definition_visitor *visitor, const struct history_definition *definition,
			     struct error *error)
{
	struct recall *recall = CONTAINER_OF(visitor, struct recall, definitions);
	const struct input *input = recall->input;
	struct flaw flaw = { .from = MAX(definition->made, recall->from),
			     .to = MIN(definition->ended, recall->to),
			     .quality = QUALITY_PARTIAL };
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	recall->heading = definition->heading;
	if (!column_map_make(&recall->map, &recall->stored, recall->heading,
			     input->wanted + recall->schema.first_stored, &input->search, error))
		return false;
	history_narrow(recall->history, &recall->map.search, recall->map.wanted);
	recall->lacking = find_lacking(recall);
	if (!recall->lacking || flaw.from >= flaw.to)
		return true;
	recall->lacked = true;
	notices_say(recall->notices, "from %s to %s, '%s' had no column %s of this type, so that time is partial",
		    time_text(flaw.from, from), time_text(flaw.to, to), recall->schema.name, recall->lacking);
	return note_flaw(recall, flaw, error);
}

/* An answer is one row's worth at its last instant, which a sum of them may not expect. */
static void check_fit(struct recall *recall, const struct tick *tick, bool has_start)
{
	const struct input *input = recall->input;
	bool overlaps = recall->before > recall->from && (!has_start || tick->start < recall->before);
	bool straddles = has_start && tick->end <= input->to &&
			 ((input->from > tick->start && input->from < tick->end) ||
			  (input->pane && tick->start / input->pane != (tick->end - 1) / input->pane));

	if (recall->warned || !input->summed || !(overlaps || straddles))
		return;
	recall->warned = true;
	notices_say(recall->notices,
		    overlaps ? "the stored answers of '%s' overlap in time, so a sum of them counts the same traffic "
			       "more than once"
			     : "the stored windows of '%s' do not fit this query's; each is counted whole, at its end",
		    recall->schema.name);
}

/* What an answer with no start lacks may lie anywhere since the one before. */
static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct recall *recall = (struct recall *)sink;
	const struct heading *heading = recall->heading;
	enum quality quality = recall->lacking ? QUALITY_PARTIAL : tick->quality;
	struct value *extras = recall->row + recall->schema.count - STORED_EXTRAS;
	bool has_start = heading->windowed && tick->start != TICK_NO_START;

	recall->before = recall->tick.end < tick->end ? recall->tick.end : recall->before;
	recall->tick = *tick;
	if (heading->windowed)
		check_fit(recall, tick, has_start);
	extras[STORED_START] = has_start ? value_integer(TYPE_TIME, tick->start) : (struct value){ 0 };
	extras[STORED_END] = value_integer(TYPE_TIME, tick->end);
	return quality == QUALITY_EXACT ||
	       note_flaw(recall,
			 (struct flaw){ has_start ? tick->start : MIN(recall->before, tick->end - 1), tick->end,
					.quality = quality },
			 error);
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct recall *recall = (struct recall *)sink;
	const struct schema *schema = &recall->schema;
	struct value *extras = recall->row + schema->count - STORED_EXTRAS, *time = &recall->row[schema_time(schema)];
	const char *quality = quality_name(grade.quality);

	column_map_row(&recall->map, &recall->stored, values, recall->row + schema->first_stored);
	if (schema->first_stored || (time < extras && time->type == TYPE_NULL))
		*time = value_integer(TYPE_TIME, recall->tick.end - 1);
	extras[STORED_QUALITY] = value_string(quality);
	extras[STORED_ERROR] =
		grade.bounded || grade.quality <= QUALITY_SHORT ? value_real(grade.error) : (struct value){ 0 };
	return recall->reader->row(recall->reader, recall->row, error) && !recall->reader->done;
}

bool recall_play(struct recall *recall, const struct input *input, struct recall_reader *reader,
		 struct notices *notices, bool *complete, struct error *error)
{
	int64_t from, to;

	*complete = true;
	recall->definitions.visit = begin_definition;
	history_include_all(recall->history, &recall->definitions);
	if (!history_span(recall->history, &from, &to, error))
		return false;
	recall->sink = (struct sink){ begin_answer, take_row, sink_skip_end };
	recall->gaps.visit = take_gap;
	recall->reader = reader;
	recall->input = input;
	recall->notices = notices;
	recall->from = MAX(from, input->from);
	recall->to = MIN(to, input->to);
	if (recall->from < recall->to)
		reader->span(reader, recall->from, recall->to);
	else if (input->from < input->to && recall->schema.first_stored)
		notices_say(notices, "nothing is stored of '%s' for that time", recall->schema.name);
	/* Time that was asked for, and lies before or after all that is stored. */
	if (((input->from > INT64_MIN && input->from < from) || (input->to < INT64_MAX && input->to > to) ||
	     recall->from >= recall->to) &&
	    !reader->flaw(reader, (struct flaw){ recall->from, recall->from + 1, .quality = QUALITY_SHORT }, error))
		return false;
	if (input->from >= input->to)
		return true;
	if (recall->schema.first_stored)
		history_limit(recall->history, input->from, input->to);
	if (!history_each_gap(recall->history, &recall->gaps, error))
		return false;

	bool good = history_play(recall->history, &recall->sink, notices, complete, error);

	*complete &= !recall->lacked;
	return good || reader->done;
}
