#include "userspace/store/write/backup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define QUERIES_DRAFT FOLDER_QUERIES_FILE "-new"

static uint64_t sum_of(const void *record, size_t size)
{
	return XXH3_64bits((const uint8_t *)record + sizeof(uint64_t), size - sizeof(uint64_t));
}

/* A newer version's record may be longer, and still tells its version. */
void backup_open(struct backup *backup, const struct folder *folder)
{
	union {
		struct backup_record record;
		uint8_t bytes[DATABASE_PAGE_SIZE];
	} read;

	*backup = (struct backup){ .folder = folder, .definitions_due = true };
	backup->file = openat(folder->descriptor, FOLDER_MARKS_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

	ssize_t size = backup->file < 0 ? 0 : pread(backup->file, &read, sizeof read, 0);

	if (size >= (ssize_t)sizeof read.record && read.record.sum == sum_of(&read, (size_t)size))
		backup->record = read.record;
	else
		backup_close(backup); /* it is made anew */
}

void backup_close(struct backup *backup)
{
	if (backup->file >= 0)
		close(backup->file);
	backup->file = -1;
}

/* A copy that falls behind would pass for the latest, so it goes. */
static void write_record(struct backup *backup, bool settled)
{
	struct backup_record *record = &backup->record;

	if (!record->version)
		return;
	record->settled = settled;
	record->sum = sum_of(record, sizeof *record);
	if (backup->file < 0)
		backup->file = folder_create(backup->folder, FOLDER_MARKS_FILE);
	if (backup->file >= 0 && pwrite(backup->file, record, sizeof *record, 0) == sizeof *record)
		return;
	backup_close(backup);
	unlinkat(backup->folder->descriptor, FOLDER_MARKS_FILE, 0);
}

void backup_renew(struct backup *backup)
{
	if (backup->file >= 0 && folder_has_lost(backup->folder, FOLDER_MARKS_FILE, backup->file))
		backup_close(backup);
	if (faccessat(backup->folder->descriptor, FOLDER_QUERIES_FILE, F_OK, 0))
		backup->definitions_due = true;
}

void backup_begin_commit(struct backup *backup)
{
	write_record(backup, false);
}

/* Runs statements with a file of the folder attached as `copy`. Its damage is not the store's. */
static bool run_attached(const struct backup *backup, struct database *database, const char *name, const char *sql)
{
	char *path = database_path(backup->folder->path, name);
	bool damaged = database->damaged;
	struct error ignored;
	bool attached = path && database_run(database, "ATTACH ?1 AS copy", SQL_ARGUMENTS(SQL_TEXT(path)), &ignored);
	bool good = attached && database_script(database, sql, &ignored);

	if (attached)
		database_script(database, "DETACH copy", &ignored);
	database->damaged = damaged;
	free(path);
	return good;
}

static bool write_definitions(const struct backup *backup, struct database *database)
{
	int folder = backup->folder->descriptor, file = folder_create(backup->folder, QUERIES_DRAFT);
	char sql[192];

	if (file < 0)
		return false;
	close(file);
	snprintf(sql, sizeof sql,
		 "PRAGMA copy.journal_mode = OFF; PRAGMA copy.synchronous = OFF; PRAGMA copy.user_version = %d;"
		 "CREATE TABLE copy.queries AS SELECT * FROM main.queries",
		 DATABASE_VERSION);
	if (run_attached(backup, database, QUERIES_DRAFT, sql) &&
	    !renameat(folder, QUERIES_DRAFT, folder, FOLDER_QUERIES_FILE))
		return true;
	unlinkat(folder, QUERIES_DRAFT, 0);
	return false;
}

void backup_end_commit(struct backup *backup, struct database *database, bool definitions_changed)
{
	struct error ignored;
	bool known = !database || backup_read_marks(database, backup->record.marks, &ignored);

	if (database && known)
		backup->record.version = DATABASE_VERSION;
	write_record(backup, known);
	backup->definitions_due |= definitions_changed;
	if (database && backup->definitions_due)
		backup->definitions_due = !write_definitions(backup, database);
}

bool backup_load_definitions(struct backup *backup, struct database *database, struct error *error)
{
	int64_t foreign = 0;

	if (!database_script(database,
			     "DROP TABLE IF EXISTS temp.copied_queries;"
			     "CREATE TEMP TABLE copied_queries AS SELECT * FROM main.queries LIMIT 0",
			     error))
		return false;
	run_attached(backup, database, FOLDER_QUERIES_FILE,
		     "INSERT INTO copied_queries SELECT * FROM copy.queries WHERE sum = definition_sum(text, heading)");
	if (!database_integer(database,
			      "SELECT count(*) FROM copied_queries c JOIN queries q USING (id) WHERE c.made != q.made",
			      NULL, &foreign, error))
		return false;
	if (foreign)
		backup->record = (struct backup_record){ 0 };
	return !foreign || database_script(database, "DELETE FROM copied_queries", error);
}

bool backup_read_marks(struct database *database, int64_t marks[MARK_COLUMNS], struct error *error)
{
	sqlite3_stmt *row;

	if (!database_select(database, "SELECT * FROM marks", NULL, &row, error))
		return false;
	if (!row)
		return database_damaged(database, error);
	for (int i = 0; i < MARK_COLUMNS; i++)
		marks[i] = sqlite3_column_int64(row, i);
	sqlite3_reset(row);
	return true;
}

bool backup_is_ahead(const struct backup *backup, const int64_t marks[MARK_COLUMNS])
{
	const int64_t *copied = backup->record.marks;

	return copied[MARK_SEQUENCE] > marks[MARK_SEQUENCE] || copied[MARK_LAST_ID] > marks[MARK_LAST_ID] ||
	       copied[MARK_LAST_BLOCK] > marks[MARK_LAST_BLOCK] || copied[MARK_EVENTS] > marks[MARK_EVENTS];
}
