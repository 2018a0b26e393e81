#include "userspace/export/events_extra.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/checkpoint.h"
#include "cql/exec/firing.h"
#include "userspace/engine/event_file.h"
#include "userspace/store/names.h"

struct reading {
	struct record_visitor records;
	struct extra_visitor *visitor; /* or NULL */
	struct database database;
	int64_t last;
};

static bool take_record(struct record_visitor *visitor, const struct event_record *record, struct error *error)
{
	struct reading *reading = (struct reading *)visitor;
	struct extra_events events = {
		.definition = record->query, .heading = record->heading, .bytes = record->bytes, .size = record->size
	};
	int64_t ended = 0;

	reading->last = MAX(reading->last, record->last_id);
	if (!reading->visitor)
		return true;
	if (!database_integer(&reading->database, "SELECT ended NOT NULL FROM queries WHERE id = ?1",
			      SQL_ARGUMENTS(SQL_INTEGER(record->query)), &ended, error))
		return false;
	events.registered = !ended;
	return reading->visitor->visit(reading->visitor, &events, error);
}

static bool visit_records(struct reading *reading, const char *state_dir, const struct buffer *contents,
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
static bool visit_list(struct reading *reading, sqlite3_stmt *row, struct error *error)
{
	struct firing list = { 0 };
	struct error damage;
	size_t size;
	const uint8_t *bytes = blob_at(row, 1, &size);

	if (checkpoint_read_version(bytes, size) != CHECKPOINT_VERSION)
		return true;
	bytes = blob_at(row, 2, &size);
	if (!firing_restore(&list, bytes, size, error))
		return false;
	bytes = blob_at(row, 3, &size);

	struct heading *heading = heading_decode(bytes, size, &damage);
	struct extra_events events = { .definition = sqlite3_column_int64(row, 0),
				       .registered = true,
				       .is_firing_list = true,
				       .heading = heading,
				       .bytes = list.events.bytes,
				       .size = list.events.size };

	sqlite3_reset(row);

	bool good = !heading || !list.known || reading->visitor->visit(reading->visitor, &events, error);

	free(heading);
	firing_free(&list);
	return good;
}

/* One at a time, so that no transaction is open while the visitor works. Damage to the state must not
 * keep a reader from the history. */
static bool visit_lists(struct reading *reading, struct error *error)
{
	bool good = true;

	for (int64_t after = 0; good;) {
		sqlite3_stmt *row;

		good = database_select(
			&reading->database,
			"SELECT q.id, version.bytes, list.bytes, heading FROM queries q"
			" CROSS JOIN pieces list ON list.query = q.id AND list.piece = ?2"
			" CROSS JOIN pieces version ON version.query = q.id AND version.piece = ?3"
			" WHERE q.id > ?1 ORDER BY q.id LIMIT 1",
			SQL_ARGUMENTS(SQL_INTEGER(after), SQL_INTEGER(PIECE_FIRING), SQL_INTEGER(PIECE_VERSION)), &row,
			error);
		if (!row)
			return good || reading->database.corrupt;
		after = sqlite3_column_int64(row, 0);
		good = visit_list(reading, row, error);
		sqlite3_reset(row);
	}
	return good;
}

static bool read_extras(const char *state_dir, struct extra_visitor *visitor, int64_t *last, struct error *error)
{
	struct reading reading = { .records.visit = take_record, .visitor = visitor, .last = -1 };
	struct buffer contents = { 0 };
	struct error failure;
	bool good = event_file_read(state_dir, &contents, error);

	if (good && !names_open(&reading.database, state_dir, NULL, &failure)) {
		good = failure.kind == ERROR_USAGE; /* there is no store */
		if (!good)
			*error = failure;
	} else if (good && !reading.database.blank) {
		good = visit_records(&reading, state_dir, &contents, error) &&
		       (!visitor || visit_lists(&reading, error));
	}
	database_close(&reading.database);
	free(contents.bytes);
	*last = reading.last;
	return good;
}

bool events_each_extra(const char *state_dir, struct extra_visitor *visitor, struct error *error)
{
	int64_t last;

	return read_extras(state_dir, visitor, &last, error);
}

bool events_last(const char *state_dir, int64_t *id, struct error *error)
{
	return read_extras(state_dir, NULL, id, error);
}
