#include "userspace/engine/alert_events_unstored.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/sink/firing_list.h"
#include "cql/exec/state/checkpoint_version.h"
#include "cql/types/arena.h"
#include "userspace/engine/event_file.h"
#include "userspace/store/read/open_reader.h"

struct unstored_reader {
	struct record_visitor records;
	struct extra_visitor *visitor; /* or NULL */
	struct database database;
	int64_t last;

	const struct event_choice *choice; /* or NULL */
	int64_t whole; /* the lowest id at which a chosen alert stopped writing to the event file, or INT64_MAX */
	bool others_stopped;
};

static bool take_record(struct record_visitor *visitor, const struct event_record *record, struct error *error)
{
	struct unstored_reader *reading = CONTAINER_OF(visitor, struct unstored_reader, records);
	struct extra_events events = {
		.definition = record->query, .heading = record->heading, .bytes = record->bytes, .size = record->size
	};
	int64_t ended = 0;

	reading->last = MAX(reading->last, record->last_id);
	if (!record->heading && reading->choice && event_choice_covers(reading->choice, record->name))
		reading->whole = MIN(reading->whole, record->last_id);
	else if (!record->heading)
		reading->others_stopped = true;
	if (!reading->visitor || !record->heading)
		return true;
	if (!database_integer(&reading->database, "SELECT ended NOT NULL FROM queries WHERE id = ?1",
			      SQL_ARGUMENTS(SQL_INTEGER(record->query)), &ended, error))
		return false;
	events.registered = !ended;
	return reading->visitor->visit(reading->visitor, &events, error);
}

static bool visit_records(struct unstored_reader *reading, const char *state_dir, const struct buffer *contents,
			  struct error *error)
{
	struct event_file file = { .state_dir = state_dir };
	sqlite3_stmt *row;

	if (!database_select(&reading->database, "SELECT events, time FROM marks", NULL, &row, error))
		return false;
	if (!row)
		return true;
	reading->last = sqlite3_column_int64(row, 0);
	file.stored_time = sqlite3_column_int64(row, 1);
	sqlite3_reset(row);
	return event_file_visit(&file, contents, &reading->records, error);
}

static const uint8_t *blob_at(sqlite3_stmt *row, int column, size_t *size)
{
	const uint8_t *bytes = sqlite3_column_blob(row, column);

	*size = (size_t)sqlite3_column_bytes(row, column);
	return bytes;
}

/* A list that is damaged, or of another checkpoint version, is passed over. The history then stands in for it. */
static bool visit_list(struct unstored_reader *reading, sqlite3_stmt *row, struct error *error)
{
	struct firing list = { 0 };
	struct error damage;
	size_t size;
	const uint8_t *bytes = blob_at(row, 1, &size);

	if (checkpoint_read_version(bytes, size) != CHECKPOINT_VERSION)
		return true;
	bytes = blob_at(row, 2, &size);

	bool good = firing_restore(&list, PIECE_FIRING_CHANGES, bytes, size, error);

	bytes = blob_at(row, 3, &size);
	good = good && firing_restore(&list, PIECE_FIRING, bytes, size, error);
	bytes = blob_at(row, 4, &size);

	struct heading *heading = heading_decode(bytes, size, &damage);
	struct extra_events events = {
		.definition = sqlite3_column_int64(row, 0), .registered = true, .heading = heading, .firing_list = &list
	};

	sqlite3_reset(row);
	good = good && (!heading || !list.known || reading->visitor->visit(reading->visitor, &events, error));
	free(heading);
	firing_free(&list);
	return good;
}

/* One at a time, so that no transaction is open while the visitor works. Damage to the state must not
 * keep a reader from the history. */
static bool visit_lists(struct unstored_reader *reading, struct error *error)
{
	bool good = true;

	for (int64_t after = 0; good;) {
		sqlite3_stmt *row;

		good = database_select(&reading->database,
				       "SELECT q.id, version.bytes, changes.bytes, list.bytes, heading FROM queries q"
				       " CROSS JOIN pieces changes ON changes.query = q.id AND changes.piece = ?4"
				       " CROSS JOIN pieces list ON list.query = q.id AND list.piece = ?2"
				       " CROSS JOIN pieces version ON version.query = q.id AND version.piece = ?3"
				       " WHERE q.id > ?1 ORDER BY q.id LIMIT 1",
				       SQL_ARGUMENTS(SQL_INTEGER(after), SQL_INTEGER(PIECE_FIRING),
						     SQL_INTEGER(PIECE_VERSION), SQL_INTEGER(PIECE_FIRING_CHANGES)),
				       &row, error);
		if (!row)
			return good || reading->database.corrupt;
		after = sqlite3_column_int64(row, 0);
		good = visit_list(reading, row, error);
		sqlite3_reset(row);
	}
	return good;
}

static struct unstored_reader reading_of(struct extra_visitor *visitor, const struct event_choice *choice)
{
	return (struct unstored_reader){
		.records.visit = take_record, .visitor = visitor, .last = -1, .choice = choice, .whole = INT64_MAX
	};
}

/* The caller closes the database. */
static bool read_extras(struct unstored_reader *reading, const char *state_dir, struct error *error)
{
	struct buffer contents = { 0 };
	struct error failure;
	bool good = event_file_read(state_dir, &contents, error);

	if (good && !open_reader(&reading->database, state_dir, NULL, &failure)) {
		good = failure.kind == ERROR_USAGE; /* there is no store */
		if (!good)
			*error = failure;
	} else if (good && !reading->database.blank) {
		good = visit_records(reading, state_dir, &contents, error) &&
		       (!reading->visitor || visit_lists(reading, error));
	}
	free(contents.bytes);
	return good;
}

bool extra_events_play(const struct extra_events *events, struct sink *sink, struct error *error)
{
	return events->firing_list ? firing_play(events->firing_list, events->heading, sink, error)
				   : block_play(events->bytes, events->size, events->heading, sink, error);
}

bool events_each_extra(const char *state_dir, struct extra_visitor *visitor, struct error *error)
{
	struct unstored_reader reading = reading_of(visitor, NULL);
	bool good = read_extras(&reading, state_dir, error);

	database_close(&reading.database);
	return good;
}

bool events_extent(const char *state_dir, const struct event_choice *choice, struct event_extent *extent,
		   struct error *error)
{
	struct unstored_reader reading = reading_of(NULL, choice);
	bool good = read_extras(&reading, state_dir, error);

	database_close(&reading.database);
	*extent = (struct event_extent){ .last = reading.last,
					 .delayed = reading.whole < INT64_MAX,
					 .whole = reading.whole };
	return good;
}

bool events_last(const char *state_dir, int64_t *id, struct error *error)
{
	struct event_extent extent;
	bool good = events_extent(state_dir, NULL, &extent, error);

	*id = extent.last;
	return good;
}

struct file_reader {
	struct sink sink;
	struct record_visitor records;
	struct event_visitor *visitor;
	struct event event;
};

static bool visit_file_event(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct file_reader *file_reader = CONTAINER_OF(sink, struct file_reader, sink);

	file_reader->event.values = values;
	file_reader->event.grade = grade;
	return file_reader->visitor->visit(file_reader->visitor, &file_reader->event, error);
}

static bool visit_file_record(struct record_visitor *visitor, const struct event_record *record, struct error *error)
{
	struct file_reader *file_reader = CONTAINER_OF(visitor, struct file_reader, records);

	file_reader->event =
		(struct event){ .definition = record->query, .registered = true, .heading = record->heading };
	return block_play(record->bytes, record->size, record->heading, &file_reader->sink, error);
}

bool events_each_filed(const char *state_dir, struct event_visitor *visitor, struct error *error)
{
	struct file_reader file_reader = {
		.sink = { .begin = sink_skip_begin, .row = visit_file_event, .end = sink_skip_end },
		.records.visit = visit_file_record,
		.visitor = visitor
	};
	struct buffer contents = { 0 };
	bool good = event_file_read(state_dir, &contents, error) &&
		    event_file_visit(
			    &(struct event_file){ .state_dir = state_dir, .stored_time = event_file_time(&contents) },
			    &contents, &file_reader.records, error);

	free(contents.bytes);
	return good;
}

/* Events that were never stored leave a gap in their alert's history or, until that is stored, a stop record in the
 * event file. The first byte of a heading has 8 set if it is an alert's. */
bool events_lost_only_others(const char *state_dir, const struct event_choice *choice, int64_t since)
{
	struct unstored_reader reading = reading_of(NULL, choice);
	struct error ignored;
	sqlite3_stmt *row = NULL;
	bool good =
		read_extras(&reading, state_dir, &ignored) && reading.last >= 0 &&
		database_select(
			&reading.database,
			"SELECT name FROM queries q WHERE hex(substr(heading, 1, 1)) >= '08' AND (expired >= max(?1, 1)"
			" OR EXISTS (SELECT 1 FROM gaps WHERE query IN (0, q.id) AND stop >= ?1))",
			SQL_ARGUMENTS(SQL_INTEGER(since)), &row, &ignored);
	bool own = reading.whole < INT64_MAX, others = reading.others_stopped;

	while (good && row) {
		*(event_choice_covers(choice, database_text(row, 0)) ? &own : &others) = true;
		good = database_next(&reading.database, &row, &ignored);
	}
	database_close(&reading.database);
	return good && others && !own;
}
