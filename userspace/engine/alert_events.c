#include "userspace/engine/alert_events.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/sink/firing_list.h"
#include "cql/types/arena.h"
#include "cql/types/tuple.h"
#include "userspace/engine/alert_events_unstored.h"
#include "userspace/output/memstream.h"
#include "userspace/output/output.h"
#include "userspace/store/read/history.h"

enum { PAGE_EVENTS = 1 << 16, PAGE_BYTES = 16 << 20 };

struct event_source {
	int64_t definition;
	bool registered;
	struct heading *heading;
};

struct slot {
	bool filled;
	size_t source, offset;
	struct grade grade;
	int64_t time;
};

/* One pass over every alert. Ids are consecutive, so an event's place in a page is its id, and merging needs no sort.
 */
struct event_scan {
	struct sink sink;
	struct alert_visitor visitor;
	struct extra_visitor extras;
	struct search_test tests[2]; /* of the id and the ts; an event must pass both */
	int64_t lowest;              /* of the ids that passed, or INT64_MAX */
	bool damaged;                /* some alert has a damaged block */

	/* The page, if one is kept. */
	struct slot *slots;
	bool overfull;
	struct budget budget;  /* has no limit */
	struct buffer sources; /* of struct source */
	struct buffer tuples;
	size_t widest;
};

static size_t source_count(const struct event_scan *scan)
{
	return scan->sources.size / sizeof(struct event_source);
}

static struct event_source *source_at(const struct event_scan *scan, size_t place)
{
	return (struct event_source *)scan->sources.bytes + place;
}

static bool keep(struct event_scan *scan, struct slot *slot, const struct value *values, struct error *error)
{
	size_t count = source_at(scan, slot->source)->heading->count, room = 0;

	for (size_t i = 0; i < count; i++)
		room += TUPLE_VALUE_SIZE + (values[i].type == TYPE_TEXT ? values[i].text.length : 0);

	uint8_t *at = buffer_extend(&scan->tuples, room, &scan->budget, error);

	if (!at)
		return false;
	for (size_t i = 0; i < count; i++)
		at = tuple_put(at, &values[i]);
	scan->tuples.size = (size_t)(at - scan->tuples.bytes);
	return true;
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct event_scan *scan = CONTAINER_OF(sink, struct event_scan, sink);

	for (const struct search_test *test = scan->tests; test < scan->tests + 2; test++)
		if (value_compare(&values[test->column], &test->low) < 0 ||
		    value_compare(&values[test->column], &test->high) > 0)
			return true;
	scan->lowest = MIN(scan->lowest, values[EVENT_ID].integer);
	if (!scan->slots)
		return true;

	struct slot *slot = &scan->slots[values[EVENT_ID].integer - scan->tests[0].low.integer];

	scan->overfull |= scan->tuples.size > PAGE_BYTES;
	if (scan->overfull || slot->filled)
		return true;
	*slot = (struct slot){ .filled = true,
			       .source = source_count(scan) - 1,
			       .offset = scan->tuples.size,
			       .grade = grade,
			       .time = values[EVENT_TIME].integer };
	return keep(scan, slot, values, error);
}

static bool add_source(struct event_scan *scan, struct event_source source, const struct heading *heading,
		       struct error *error)
{
	struct buffer bytes = { 0 };

	if (heading_encode(heading, &bytes, &scan->budget, error))
		source.heading = heading_decode(bytes.bytes, bytes.size, error);
	buffer_free(&bytes, &scan->budget);
	if (!source.heading || !buffer_extend(&scan->sources, sizeof source, &scan->budget, error)) {
		free(source.heading);
		return false;
	}
	*source_at(scan, source_count(scan) - 1) = source;
	scan->widest = MAX(scan->widest, heading->count);
	return true;
}

static bool is_of_events(const struct heading *heading)
{
	static const enum type types[EVENT_COLUMNS] = { TYPE_INT, TYPE_TEXT, TYPE_TEXT, TYPE_TIME };

	for (size_t i = 0; i < EVENT_COLUMNS; i++)
		if (i >= heading->count || heading->columns[i].type != types[i])
			return false;
	return true;
}

/* The history's notices of gaps are not needed: the ids show exactly which events are missing. */
static void ignore(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

static bool scan_alert(struct alert_visitor *visitor, struct history *history, const char *name, int64_t id,
		       bool registered, struct error *error)
{
	struct event_scan *scan = CONTAINER_OF(visitor, struct event_scan, visitor);
	struct search_clause clauses[] = { { .tests = &scan->tests[0], .count = 1 },
					   { .tests = &scan->tests[1], .count = 1 } };
	struct search search = { .clauses = clauses, .count = 2 };
	struct notices notices = { .say = ignore };
	bool complete;

	if (!is_of_events(history_heading(history)))
		return error_set(error, ERROR_RUNTIME, "the stored columns of the alert '%s' are damaged", name);
	history_narrow(history, &search, NULL);
	if (scan->tests[1].low.integer > INT64_MIN) /* an event's tick ends at its ts or later */
		history_limit(history, scan->tests[1].low.integer - 1, INT64_MAX);

	bool good =
		(!scan->slots || add_source(scan, (struct event_source){ .definition = id, .registered = registered },
					    history_heading(history), error)) &&
		history_play(history, &scan->sink, &notices, &complete, error);

	scan->damaged |= good && !history_intact(history, &(struct error){ 0 });
	return good;
}

static bool scan_extra(struct extra_visitor *visitor, const struct extra_events *events, struct error *error)
{
	struct event_scan *scan = CONTAINER_OF(visitor, struct event_scan, extras);
	struct event_source source = { .definition = events->definition, .registered = events->registered };

	return !is_of_events(events->heading) || ((!scan->slots || add_source(scan, source, events->heading, error)) &&
						  extra_events_play(events, &scan->sink, error));
}

/* The first source of an event counts: a firing list has it under the definition that will resolve it. */
static bool scan_all(struct event_scan *scan, const char *state_dir, struct error *error)
{
	return events_each_extra(state_dir, &scan->extras, error) &&
	       history_each_alert(state_dir, &scan->visitor, error);
}

static struct event_scan scan_for(int64_t first, int64_t last, int64_t least_time)
{
	return (struct event_scan){
		.sink = { .begin = sink_skip_begin, .row = take_row, .end = sink_skip_end },
		.visitor = { .visit = scan_alert },
		.extras = { .visit = scan_extra },
		.tests = { { .column = EVENT_ID,
			     .low = value_integer(TYPE_INT, first),
			     .high = value_integer(TYPE_INT, last) },
			   { .column = EVENT_TIME,
			     .low = value_integer(TYPE_TIME, least_time),
			     .high = value_integer(TYPE_TIME, INT64_MAX) } },
		.lowest = INT64_MAX,
		.budget.limit = SIZE_MAX,
	};
}

static void scan_free(struct event_scan *scan)
{
	for (size_t i = 0; i < source_count(scan); i++)
		free(source_at(scan, i)->heading);
	free(scan->sources.bytes);
	free(scan->tuples.bytes);
	free(scan->slots);
}

static bool go_back(struct event_reader *reader, int64_t last, struct error *error)
{
	struct event_mark *mark = &reader->mark;
	struct event_scan scan = scan_for(1, MIN(mark->id, last), mark->time + (mark->time < INT64_MAX));

	if (mark->id && !scan_all(&scan, reader->state_dir, error))
		return false;

	int64_t id = MIN(MIN(mark->id, last), scan.lowest - 1);

	if (id < mark->id && reader->notices)
		notices_say(reader->notices,
			    "the store is a new one, or has lost its latest events; going back from event %" PRId64
			    " to event %" PRId64,
			    mark->id + 1, id + 1);
	mark->id = id;
	return true;
}

/* A run of ids of which some are missing. */
struct holes {
	int64_t count, first, last;
	int64_t after; /* the latest ts before the first */
};

static void report_lost(struct event_reader *reader, const struct event_scan *scan, struct holes holes)
{
	bool named = reader->choice && reader->choice->name_count;

	if (!holes.count ||
	    (named && !scan->damaged && events_lost_only_others(reader->state_dir, reader->choice, holes.after)))
		return;
	reader->lost += holes.count;
	if (holes.count == 1 && reader->notices)
		notices_say(reader->notices, "event %" PRId64 " is lost: it expired, is damaged or was never stored%s",
			    holes.first, named ? "; it may be another alert's" : "");
	else if (reader->notices)
		notices_say(reader->notices,
			    "%" PRId64 " events from %" PRId64 " to %" PRId64
			    " are lost: they expired, are damaged or were never stored%s",
			    holes.count, holes.first, holes.last, named ? "; some or all may be other alerts'" : "");
}

/* After a page with no events, one search finds the next event, however many ids are missing. */
static bool skip_lost(struct event_reader *reader, int64_t last, struct error *error)
{
	struct event_scan scan = scan_for(reader->mark.id + 1, last, INT64_MIN);

	if (!scan_all(&scan, reader->state_dir, error))
		return false;
	last = MIN(last, scan.lowest - 1);
	report_lost(reader, &scan,
		    (struct holes){ .count = last - reader->mark.id,
				    .first = reader->mark.id + 1,
				    .last = last,
				    .after = reader->mark.time });
	reader->mark.id = last;
	return true;
}

static void report_holes(struct event_reader *reader, const struct event_scan *scan, int64_t size)
{
	struct holes holes = { .after = reader->mark.time };

	for (int64_t i = 0; i < size; i++) {
		if (scan->slots[i].filled) {
			holes.after = holes.count ? holes.after : MAX(holes.after, scan->slots[i].time);
			continue;
		}
		holes.last = reader->mark.id + 1 + i;
		holes.first = holes.count++ ? holes.first : holes.last;
	}
	report_lost(reader, scan, holes);
}

static bool play_page(struct event_reader *reader, const struct event_scan *scan, int64_t size,
		      struct event_visitor *visitor, struct error *error)
{
	struct value *values = calloc(MAX(scan->widest, EVENT_COLUMNS), sizeof *values);
	int64_t last = reader->mark.id + size;

	if (!values)
		return error_no_memory(error);
	report_holes(reader, scan, size);
	for (const struct slot *slot = scan->slots; slot < scan->slots + size; slot++) {
		if (!slot->filled)
			continue;

		const struct event_source *source = source_at(scan, slot->source);
		const uint8_t *at = scan->tuples.bytes + slot->offset;
		struct event event = { .definition = source->definition,
				       .registered = source->registered,
				       .heading = source->heading,
				       .values = values,
				       .grade = slot->grade };

		for (size_t i = 0; i < source->heading->count; i++)
			at = tuple_get(at, &values[i]);
		if (!visitor->visit(visitor, &event, error)) {
			free(values);
			return false;
		}
		reader->mark = event_mark_after(reader->mark, &event);
	}
	free(values);
	reader->mark.id = last;
	return true;
}

bool events_read(struct event_reader *reader, int64_t last, struct event_visitor *visitor, struct error *error)
{
	bool good = go_back(reader, last, error);

	for (int64_t size = PAGE_EVENTS; good && reader->mark.id < last;) {
		size = MIN(size, last - reader->mark.id);

		struct event_scan scan = scan_for(reader->mark.id + 1, reader->mark.id + size, INT64_MIN);

		scan.slots = calloc((size_t)size, sizeof *scan.slots);
		if (!scan.slots)
			return error_no_memory(error);
		if (!scan_all(&scan, reader->state_dir, error))
			good = false;
		else if (scan.overfull && size > 1)
			size /= 2;
		else if (scan.lowest == INT64_MAX)
			good = skip_lost(reader, last, error);
		else
			good = play_page(reader, &scan, size, visitor, error);
		scan_free(&scan);
	}
	return good;
}

struct event_mark event_mark_after(struct event_mark mark, const struct event *event)
{
	return (struct event_mark){ .id = event->values[EVENT_ID].integer,
				    .time = MAX(mark.time, event->values[EVENT_TIME].integer) };
}

static bool is_named(const struct value *value, const char *name)
{
	return value->type == TYPE_TEXT && strlen(name) == value->text.length &&
	       !strncasecmp(name, value->text.bytes, value->text.length);
}

bool event_is_chosen(const struct event_choice *choice, const struct event *event)
{
	const struct value *values = event->values;
	bool of_monitor = is_named(&values[EVENT_ALERT], MONITOR_ALERT) && event->heading->count > MONITOR_BLIND_ALERT;

	if (values[EVENT_TIME].integer < choice->from || values[EVENT_TIME].integer >= choice->to)
		return false;
	for (size_t i = 0; i < choice->name_count; i++)
		if (is_named(&values[EVENT_ALERT], choice->names[i]) ||
		    (of_monitor && is_named(&values[MONITOR_BLIND_ALERT], choice->names[i])))
			return true;
	return !choice->name_count;
}

bool event_choice_covers(const struct event_choice *choice, const char *alert)
{
	bool covered = !choice->name_count || !strcmp(alert, MONITOR_ALERT);

	for (size_t i = 0; i < choice->name_count; i++)
		covered |= !strcasecmp(choice->names[i], alert);
	return covered;
}

char *event_json(const struct event *event, size_t *size, struct error *error)
{
	char *text = NULL;
	FILE *file = memstream_open(&text, size);

	if (!file) {
		error_no_memory(error);
		return NULL;
	}

	struct sink *sink = output_open(output_format_named("json", error), file, event->heading, error);
	bool good = sink && sink->begin(sink, &(struct tick){ 0 }, error) &&
		    sink->row(sink, event->values, event->grade, error) && sink->end(sink, error);

	good = sink && output_close(sink, true, error) && good;
	good = (!fclose(file) || error_no_memory(error)) && good;
	if (good)
		return text;
	free(text);
	return NULL;
}
