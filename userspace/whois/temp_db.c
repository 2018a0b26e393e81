#include "userspace/whois/temp_db.h"

#include <sqlite3.h>
#include <string.h>

static void execute(struct whois_shelf *shelf, const char *sql)
{
	if (!shelf->failure)
		shelf->failure = sqlite3_exec(shelf->database, sql, NULL, NULL, NULL);
}

static void prepare(struct whois_shelf *shelf, const char *sql, sqlite3_stmt **statement)
{
	if (!shelf->failure)
		shelf->failure = sqlite3_prepare_v2(shelf->database, sql, -1, statement, NULL);
}

void whois_shelf_open(struct whois_shelf *shelf)
{
	*shelf = (struct whois_shelf){ 0 };
	shelf->failure = sqlite3_open_v2("", &shelf->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	execute(shelf, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -4096; PRAGMA temp_store = FILE; BEGIN;"
		       "CREATE TABLE queue (item BLOB); CREATE TABLE map (key BLOB, value BLOB)");
	prepare(shelf, "INSERT INTO queue VALUES (?)", &shelf->push);
	prepare(shelf, "INSERT INTO map VALUES (?, ?)", &shelf->put);
}

/* Whether it gave a row. */
static bool step(struct whois_shelf *shelf, sqlite3_stmt *statement)
{
	int result = shelf->failure ? shelf->failure : sqlite3_step(statement);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		shelf->failure = result;
	return result == SQLITE_ROW;
}

static void bind(struct whois_shelf *shelf, sqlite3_stmt *statement, int place, struct whois_bytes bytes)
{
	sqlite3_reset(statement);
	if (!shelf->failure)
		shelf->failure = sqlite3_bind_blob(statement, place, bytes.start, (int)bytes.size, SQLITE_STATIC);
}

static struct whois_bytes column(sqlite3_stmt *statement, int place)
{
	const uint8_t *start = sqlite3_column_blob(statement, place);

	return (struct whois_bytes){ start ? start : (const uint8_t *)"", sqlite3_column_bytes(statement, place) };
}

void whois_shelf_push(struct whois_shelf *shelf, struct whois_bytes item)
{
	bind(shelf, shelf->push, 1, item);
	step(shelf, shelf->push);
}

void whois_shelf_put(struct whois_shelf *shelf, struct whois_bytes key, struct whois_bytes value)
{
	bind(shelf, shelf->put, 1, key);
	bind(shelf, shelf->put, 2, value);
	step(shelf, shelf->put);
}

/* One sort at the end is several times faster than keeping the order in a cache this small. */
static void begin_reading(struct whois_shelf *shelf)
{
	if (shelf->pop)
		return;
	execute(shelf, "CREATE INDEX sorted ON map (key, value)");
	prepare(shelf, "SELECT item FROM queue ORDER BY rowid", &shelf->pop);
	prepare(shelf, "SELECT key, value FROM map WHERE key >= ? ORDER BY key LIMIT 1",
		&shelf->seek[WHOIS_AT_OR_AFTER]);
	prepare(shelf, "SELECT key, value FROM map WHERE key <= ? ORDER BY key DESC LIMIT 1",
		&shelf->seek[WHOIS_AT_OR_BEFORE]);
}

bool whois_shelf_pop(struct whois_shelf *shelf, struct whois_bytes *item)
{
	begin_reading(shelf);
	if (!step(shelf, shelf->pop))
		return false;
	*item = column(shelf->pop, 0);
	return true;
}

bool whois_shelf_seek(struct whois_shelf *shelf, enum whois_side side, struct whois_bytes key, size_t shared,
		      struct whois_bytes *found, struct whois_bytes *value)
{
	begin_reading(shelf);
	bind(shelf, shelf->seek[side], 1, key);
	if (!step(shelf, shelf->seek[side]))
		return false;
	*found = column(shelf->seek[side], 0);
	*value = column(shelf->seek[side], 1);
	return found->size >= shared && !memcmp(found->start, key.start, shared);
}

bool whois_shelf_check(const struct whois_shelf *shelf, struct error *error)
{
	return !shelf->failure ||
	       error_set(error, ERROR_RUNTIME, "cannot keep the records in a temporary file: %s; TMPDIR says where",
			 sqlite3_errstr(shelf->failure));
}

void whois_shelf_close(struct whois_shelf *shelf)
{
	sqlite3_finalize(shelf->push);
	sqlite3_finalize(shelf->pop);
	sqlite3_finalize(shelf->put);
	sqlite3_finalize(shelf->seek[WHOIS_AT_OR_AFTER]);
	sqlite3_finalize(shelf->seek[WHOIS_AT_OR_BEFORE]);
	sqlite3_close(shelf->database);
}
