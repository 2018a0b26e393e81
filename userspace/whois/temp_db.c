#include "userspace/whois/temp_db.h"

#include <sqlite3.h>
#include <string.h>

static void execute(struct whois_temp_db *temp_db, const char *sql)
{
	if (!temp_db->failure)
		temp_db->failure = sqlite3_exec(temp_db->database, sql, NULL, NULL, NULL);
}

static void prepare(struct whois_temp_db *temp_db, const char *sql, sqlite3_stmt **statement)
{
	if (!temp_db->failure)
		temp_db->failure = sqlite3_prepare_v2(temp_db->database, sql, -1, statement, NULL);
}

void whois_temp_db_open(struct whois_temp_db *temp_db)
{
	*temp_db = (struct whois_temp_db){ 0 };
	temp_db->failure = sqlite3_open_v2("", &temp_db->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	execute(temp_db, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -4096; PRAGMA temp_store = FILE; BEGIN;"
			 "CREATE TABLE queue (item BLOB); CREATE TABLE map (key BLOB, value BLOB)");
	prepare(temp_db, "INSERT INTO queue VALUES (?)", &temp_db->push);
	prepare(temp_db, "INSERT INTO map VALUES (?, ?)", &temp_db->put);
}

/* Returns whether it gave a row. */
static bool step(struct whois_temp_db *temp_db, sqlite3_stmt *statement)
{
	int result = temp_db->failure ? temp_db->failure : sqlite3_step(statement);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		temp_db->failure = result;
	return result == SQLITE_ROW;
}

static void bind(struct whois_temp_db *temp_db, sqlite3_stmt *statement, int place, struct whois_bytes bytes)
{
	sqlite3_reset(statement);
	if (!temp_db->failure)
		temp_db->failure = sqlite3_bind_blob(statement, place, bytes.start, (int)bytes.size, SQLITE_STATIC);
}

static struct whois_bytes column(sqlite3_stmt *statement, int place)
{
	const uint8_t *start = sqlite3_column_blob(statement, place);

	return (struct whois_bytes){ .start = start ? start : (const uint8_t *)"",
				     .size = sqlite3_column_bytes(statement, place) };
}

void whois_temp_db_push(struct whois_temp_db *temp_db, struct whois_bytes item)
{
	bind(temp_db, temp_db->push, 1, item);
	step(temp_db, temp_db->push);
}

void whois_temp_db_put(struct whois_temp_db *temp_db, struct whois_bytes key, struct whois_bytes value)
{
	bind(temp_db, temp_db->put, 1, key);
	bind(temp_db, temp_db->put, 2, value);
	step(temp_db, temp_db->put);
}

/* Building the index once at the end is several times faster than maintaining it, with a page cache this small. */
static void begin_reading(struct whois_temp_db *temp_db)
{
	if (temp_db->pop)
		return;
	execute(temp_db, "CREATE INDEX sorted ON map (key, value)");
	prepare(temp_db, "SELECT item FROM queue ORDER BY rowid", &temp_db->pop);
	prepare(temp_db, "SELECT key, value FROM map WHERE key >= ? ORDER BY key LIMIT 1",
		&temp_db->seek[WHOIS_AT_OR_AFTER]);
	prepare(temp_db, "SELECT key, value FROM map WHERE key <= ? ORDER BY key DESC LIMIT 1",
		&temp_db->seek[WHOIS_AT_OR_BEFORE]);
}

bool whois_temp_db_pop(struct whois_temp_db *temp_db, struct whois_bytes *item)
{
	begin_reading(temp_db);
	if (!step(temp_db, temp_db->pop))
		return false;
	*item = column(temp_db->pop, 0);
	return true;
}

bool whois_temp_db_seek(struct whois_temp_db *temp_db, enum whois_side side, struct whois_bytes key, size_t shared,
			struct whois_bytes *found, struct whois_bytes *value)
{
	begin_reading(temp_db);
	bind(temp_db, temp_db->seek[side], 1, key);
	if (!step(temp_db, temp_db->seek[side]))
		return false;
	*found = column(temp_db->seek[side], 0);
	*value = column(temp_db->seek[side], 1);
	return found->size >= shared && !memcmp(found->start, key.start, shared);
}

bool whois_temp_db_check(const struct whois_temp_db *temp_db, struct error *error)
{
	return !temp_db->failure ||
	       error_set(error, ERROR_RUNTIME, "cannot keep the records in a temporary file: %s; TMPDIR says where",
			 sqlite3_errstr(temp_db->failure));
}

void whois_temp_db_close(struct whois_temp_db *temp_db)
{
	sqlite3_finalize(temp_db->push);
	sqlite3_finalize(temp_db->pop);
	sqlite3_finalize(temp_db->put);
	sqlite3_finalize(temp_db->seek[WHOIS_AT_OR_AFTER]);
	sqlite3_finalize(temp_db->seek[WHOIS_AT_OR_BEFORE]);
	sqlite3_close(temp_db->database);
}
