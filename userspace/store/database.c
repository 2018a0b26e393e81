#include "userspace/store/database.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/store/definition.h"
#include "userspace/store/read/read_stats.h"
#include "userspace/store/read_ahead.h"

enum { BUSY_MILLISECONDS = 2000, READER_MILLISECONDS = 20 };

bool database_damaged(struct database *database, struct error *error)
{
	database->corrupt = database->damaged = true;
	database->locked = false;
	error_set(error, ERROR_RUNTIME, "cannot %s the store: it is damaged%s (%s)",
		  database->writes ? "write" : "read",
		  database->writes ? "" : "; pktqld salvages it while it runs, so start that or try again soon",
		  database->path);
	error->store_damaged = true;
	return false;
}

/* The cause comes before the path, because only the start of this is kept as a gap's reason. errno is read
 * directly, as sqlite3_system_errno is not set when a COMMIT fails. SQLite takes ENOLCK for another's
 * lock, and EIO in a read for damage. So does the daemon, as a salvage loses only what stays unreadable. */
static bool fail(struct database *database, struct error *error)
{
	int code = sqlite3_errcode(database->connection), system = errno;
	const char *cause = sqlite3_errmsg(database->connection);

	if (database->writes && system == EIO &&
	    sqlite3_extended_errcode(database->connection) == SQLITE_IOERR_CORRUPTFS)
		code = SQLITE_CORRUPT;
	if ((system == EIO && code == SQLITE_CORRUPT && !database->writes) || (system == ENOLCK && code == SQLITE_BUSY))
		code = SQLITE_IOERR;
	if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || !strcmp(cause, "unsupported file format"))
		return database_damaged(database, error);
	database->corrupt = false;
	database->locked = code == SQLITE_BUSY;
	if (code == SQLITE_FULL)
		cause = "the disk is full";
	else if (code == SQLITE_BUSY)
		cause = "another program has locked it";
	else if (code == SQLITE_READONLY && !database->writes)
		cause = "its -wal and -shm files are missing; start pktqld, which makes them";
	else if (code == SQLITE_READONLY)
		cause = "one of its files could be opened only for reading, or has been moved";
	else if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system)
		cause = system == ENOSPC ? "the disk is full" : strerror(system);
	return error_set(error, code == SQLITE_CANTOPEN && system == EACCES ? ERROR_UNAVAILABLE : ERROR_RUNTIME,
			 "cannot %s the store: %s (%s)", database->writes ? "write" : "read", cause, database->path);
}

static bool check_version(struct database *database, struct error *error)
{
	sqlite3_stmt *row;

	if (!database_select(database,
			     "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
			     " FROM pragma_application_id, pragma_user_version",
			     NULL, &row, error))
		return false;

	int64_t application = sqlite3_column_int64(row, 0), version = sqlite3_column_int64(row, 1);

	database->older = version < DATABASE_VERSION;
	database->blank = !application && !version && !sqlite3_column_int64(row, 2);
	sqlite3_reset(row);
	return database->blank || database_check_version(database->path, application, version, error);
}

bool database_check_version(const char *path, int64_t application, int64_t version, struct error *error)
{
	if (application != DATABASE_APPLICATION_ID || version < 1)
		return error_set(error, ERROR_RUNTIME, "%s is not a store of pktql's", path);
	if (version < DATABASE_LEAST_VERSION)
		return error_set(error, ERROR_RUNTIME,
				 "%s has format version %" PRId64 ", from before the first release; this pktql knows "
				 "version %d. Move it away to start a new store",
				 path, version, DATABASE_VERSION);
	if (version > DATABASE_VERSION)
		return error_set(error, ERROR_RUNTIME,
				 "%s has format version %" PRId64 ", from a newer pktql; this one knows version %d",
				 path, version, DATABASE_VERSION);
	return true;
}

bool database_raise_version(struct database *database, struct error *error)
{
	char sql[64];

	snprintf(sql, sizeof sql, "PRAGMA user_version = %d", DATABASE_VERSION);
	return !database->older || database_script(database, sql, error);
}

/* SQLite settles for reading a file that it cannot open for writing, for as long as the connection lasts. */
static bool check_writable(struct database *database, struct error *error)
{
	bool good =
		sqlite3_exec(database->connection, "BEGIN IMMEDIATE; ROLLBACK", NULL, NULL, NULL) != SQLITE_READONLY;

	return good || fail(database, error);
}

static bool connect_to(struct database *database, const char *state_dir, const char *name, bool writes,
		       struct error *error)
{
	int flags = SQLITE_OPEN_NOMUTEX | (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);

	*database = (struct database){ .writes = writes };
	database->path = state_dir ? database_path(state_dir, name) : strdup(":memory:");
	if (!database->path)
		return error_no_memory(error);
	if (sqlite3_open_v2(database->path, &database->connection, flags, writes ? NULL : read_ahead_vfs()) !=
	    SQLITE_OK)
		return fail(database, error);
	return definition_add_functions(database->connection) || error_no_memory(error);
}

char *database_path(const char *state_dir, const char *name)
{
	char *path;

	/* SQLite would take a path that starts with "file:" for a URI. */
	return asprintf(&path, "%s%s/%s", *state_dir == '/' ? "" : "./", state_dir, name) < 0 ? NULL : path;
}

bool database_open_draft(struct database *database, const char *state_dir, const char *name, struct error *error)
{
	return connect_to(database, state_dir, name, true, error) &&
	       database_script(database,
			       "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY",
			       error);
}

bool database_open(struct database *database, const char *state_dir, bool writes, struct error *error)
{
	int persist = 1;

	if (!connect_to(database, state_dir, DATABASE_FILE, writes, error))
		return false;
	sqlite3_busy_timeout(database->connection, BUSY_MILLISECONDS);
	/* A reader that cannot write in the folder needs the -wal and -shm files to be there already. */
	sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
	if (!check_version(database, error))
		return false;
	/* A reader needs few pages twice, and a larger cache would not stay in the processor's. */
	return writes ? database->blank || check_writable(database, error)
		      : database_script(database, "PRAGMA cache_size = 96", error);
}

void database_close(struct database *database)
{
	for (size_t i = 0; i < DATABASE_STATEMENT_LIMIT; i++)
		sqlite3_finalize(database->prepared[i].statement);
	if (database->damaged && database->connection)
		sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	sqlite3_close(database->connection);
	if (database->damaged && !database->writes)
		reads_report(dirname(database->path), (struct read){ .query = READ_DAMAGE });
	free(database->path);
	*database = (struct database){ 0 };
}

bool database_script(struct database *database, const char *sql, struct error *error)
{
	errno = 0;
	return sqlite3_exec(database->connection, sql, NULL, NULL, NULL) == SQLITE_OK || fail(database, error);
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
	size_t i = 0;

	errno = 0;
	while (database->prepared[i].sql && database->prepared[i].sql != sql) {
		i++;
		assert(i < DATABASE_STATEMENT_LIMIT);
	}
	if (!database->prepared[i].sql && sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
							     &database->prepared[i].statement, NULL) == SQLITE_OK)
		database->prepared[i].sql = sql;
	return database->prepared[i].statement;
}

static int bind(sqlite3_stmt *statement, int place, const struct argument *argument)
{
	if (argument->type == SQLITE_INTEGER)
		return sqlite3_bind_int64(statement, place, argument->integer);
	if (argument->type == SQLITE_TEXT && argument->bytes)
		return sqlite3_bind_text64(statement, place, (const char *)argument->bytes, argument->size,
					   SQLITE_STATIC, SQLITE_UTF8);
	if (argument->type == SQLITE_TEXT)
		return sqlite3_bind_text(statement, place, argument->text, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(statement, place, argument->bytes, argument->size, SQLITE_STATIC);
}

static bool try_select(struct database *database, const char *sql, const struct argument *arguments, sqlite3_stmt **row,
		       struct error *error)
{
	sqlite3_stmt *statement = prepare(database, sql);

	*row = NULL;
	if (!statement)
		return fail(database, error);
	for (int i = 0; arguments && arguments[i].type; i++)
		if (bind(statement, i + 1, &arguments[i]) != SQLITE_OK)
			return fail(database, error);
	*row = statement;
	return database_next(database, row, error);
}

/* A reader that may not write cannot mend the WAL's index, and finds it unfinished while the daemon starts or updates
 * it. SQLite calls no busy handler for that. */
bool database_select(struct database *database, const char *sql, const struct argument *arguments, sqlite3_stmt **row,
		     struct error *error)
{
	struct error failure;

	for (int waited = 0; !try_select(database, sql, arguments, row, &failure); waited += READER_MILLISECONDS) {
		if (sqlite3_extended_errcode(database->connection) != SQLITE_READONLY_RECOVERY ||
		    waited >= BUSY_MILLISECONDS) {
			*error = failure;
			return false;
		}
		sqlite3_sleep(READER_MILLISECONDS);
	}
	return true;
}

/* Ending a text with a NUL takes memory, and later a lack of it would look like a NULL. */
static bool has_texts(sqlite3_stmt *row)
{
	for (int i = 0; i < sqlite3_column_count(row); i++)
		if (sqlite3_column_type(row, i) == SQLITE_TEXT && !sqlite3_column_text(row, i))
			return false;
	return true;
}

bool database_next(struct database *database, sqlite3_stmt **row, struct error *error)
{
	errno = 0;

	int result = sqlite3_step(*row);

	if (result == SQLITE_ROW && has_texts(*row))
		return true;
	if (result != SQLITE_DONE)
		fail(database, error);
	sqlite3_reset(*row);
	*row = NULL;
	return result == SQLITE_DONE;
}

bool database_run(struct database *database, const char *sql, const struct argument *arguments, struct error *error)
{
	sqlite3_stmt *row;
	bool good = database_select(database, sql, arguments, &row, error);

	while (row)
		good = database_next(database, &row, error);
	return good;
}

bool database_integer(struct database *database, const char *sql, const struct argument *arguments, int64_t *integer,
		      struct error *error)
{
	sqlite3_stmt *row;

	if (!database_select(database, sql, arguments, &row, error))
		return false;
	if (row && sqlite3_column_type(row, 0) != SQLITE_NULL)
		*integer = sqlite3_column_int64(row, 0);
	sqlite3_reset(row);
	return true;
}

bool database_finish(struct database *database, bool good, struct error *error)
{
	if (good && database_run(database, "COMMIT", NULL, error))
		return true;
	/* After some errors SQLite has rolled back already, and this does nothing. */
	sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
	return false;
}

void database_empty_log(struct database *database)
{
	if (!database->connection)
		return;
	sqlite3_busy_timeout(database->connection, READER_MILLISECONDS);
	sqlite3_wal_checkpoint_v2(database->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	sqlite3_busy_timeout(database->connection, BUSY_MILLISECONDS);
}

static bool resize(struct buffer *buffer, size_t size, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX, .used = buffer->capacity };

	buffer->size = 0;
	return buffer_extend(buffer, size, &budget, error);
}

bool database_copy(sqlite3_stmt *row, int column, struct buffer *to, struct error *error)
{
	const uint8_t *bytes = sqlite3_column_blob(row, column);
	size_t size = (size_t)sqlite3_column_bytes(row, column);

	if (!resize(to, size, error))
		return false;
	if (size)
		memcpy(to->bytes, bytes, size);
	return true;
}

bool database_copy_blob(struct database *database, const char *table, const char *column, int64_t id, struct buffer *to,
			struct error *error)
{
	sqlite3_blob *blob;

	errno = 0;
	database->corrupt = false;
	if (sqlite3_blob_open(database->connection, "main", table, column, id, false, &blob) != SQLITE_OK)
		return fail(database, error);

	int size = sqlite3_blob_bytes(blob);
	bool good = resize(to, (size_t)size, error);

	read_ahead_set(database->connection, true);
	good = good && (sqlite3_blob_read(blob, to->bytes, size, 0) == SQLITE_OK || fail(database, error));
	read_ahead_set(database->connection, false);
	sqlite3_blob_close(blob);
	return good;
}

const char *database_text(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	return text ? text : "";
}
