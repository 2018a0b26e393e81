#include "userspace/store/repair/repair.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cql/types/byte_size.h"
#include "userspace/store/read/open_reader.h"
#include "userspace/store/repair/losses.h"
#include "userspace/store/repair/replace_file.h"
#include "userspace/store/repair/salvage.h"
#include "userspace/store/schema.h"
#include "userspace/store/write/expiry.h"

/* After a copy that failed midway, so that a failing disk is not given one after another. */
enum { RETRY_COMMITS = 30 };
/* Beside the copy: its WAL and index, and the copies of the definitions and the marks. */
enum { SPARE_ROOM = 512 << 10 };

static void say_nothing(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

static struct notices *notices_of(const struct store *store)
{
	static struct notices nobody = { .say = say_nothing };

	return store->notices ? store->notices : &nobody;
}

/* A power cut, or a WAL that was cut short or removed, takes back the latest commits and leaves the store sound. The
 * daemon notes their time as a gap by itself. */
static bool restore_lost_commits(struct store *store, struct error *error)
{
	struct database *database = &store->database;
	int64_t marks[MARK_COLUMNS];

	if (!backup_read_marks(database, marks, error) ||
	    (backup_is_ahead(&store->backup, marks) && !backup_load_definitions(&store->backup, database, error)))
		return false;
	if (!backup_is_ahead(&store->backup, marks))
		return true;
	/* The daemon notes no gap if it has run since, or if these are the marks of a new store. */
	if (store->written || (!marks[MARK_GENERATION] && store->backup.record.marks[MARK_GENERATION]))
		return database_damaged(database, error);
	store->repair.lost_from = marks[MARK_TIME];
	store->repair.lost_to = store->backup.record.marks[MARK_TIME];
	return losses_begin(database, error) &&
	       database_finish(database,
			       database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
				       losses_restore_definitions(database, marks[MARK_LAST_ID], error) &&
				       losses_of_definitions(database, error) &&
				       losses_raise_ids(database, store->backup.record.marks, error),
			       error);
}

static bool set_up(struct store *store, struct error *error)
{
	struct database *database = &store->database;

	return database_open(database, store->folder.path, true, error) &&
	       (!database->blank || tables_create(database, error)) &&
	       database_script(database,
			       "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
			       "PRAGMA secure_delete = OFF",
			       error) &&
	       check_tables(database, error) && folder_share_log(&store->folder, error);
}

static bool connect_database(struct store *store, bool restores, struct error *error)
{
	struct database *database = &store->database;

	open_files_release(&store->held, &store->folder);

	bool good = set_up(store, error) && (!restores || restore_lost_commits(store, error)) &&
		    database_integer(database, "SELECT max(last_block, ?1) FROM marks",
				     SQL_ARGUMENTS(SQL_INTEGER(store->last_block)), &store->last_block, error) &&
		    open_files_take(&store->held, &store->folder, error);

	store->log_room = 0;
	store->repair.damaged |= database->damaged;
	if (good) {
		backup_end_commit(&store->backup, database, true);
		return true;
	}
	database_close(database);
	open_files_release(&store->held, &store->folder);
	return false;
}

/* SQLite would take an emptied file for a new store, and a damaged WAL for a short one, and say nothing. */
static bool connect_if_sound(struct store *store, struct error *error)
{
	bool damaged;

	if (!salvage_inspect(&store->folder, &store->backup, &damaged, error))
		return false;
	store->repair.damaged |= damaged;
	return damaged || connect_database(store, true, error) || error->store_damaged;
}

bool repair_open(struct store *store, struct error *error)
{
	if (!replace_finish(&store->folder, error) || !folder_make_database(&store->folder, error))
		return false;
	backup_open(&store->backup, &store->folder);
	store->repair.due = replace_has_draft(&store->folder);
	return connect_if_sound(store, error);
}

static void announce_damage(struct store *store)
{
	if (store->repair.damaged && !store->repair.announced)
		notices_say(notices_of(store), "the store in %s is damaged, and is being salvaged", store->folder.path);
	store->repair.announced = store->repair.damaged;
}

void repair_report_opening(struct store *store)
{
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	announce_damage(store);
	if (store->repair.lost_to)
		notices_say(notices_of(store),
			    "the store lacks the commits from %s to %s, as after a power cut or the loss of its log",
			    time_text(store->repair.lost_from, from), time_text(store->repair.lost_to, to));
}

/* Free space is checked first, so that a copy never fills the disk for others. */
static bool has_room(const struct store *store, struct error *error)
{
	size_t needed =
		(store->repair.displaced ? open_files_size(&store->held) : folder_size(&store->folder)) + SPARE_ROOM;
	char text[SIZE_TEXT_SIZE];
	struct statvfs disk;

	if (fstatvfs(store->folder.descriptor, &disk))
		return error_system(error, errno, "cannot ask for the room in %s", store->folder.path);
	return (uint64_t)disk.f_bavail * disk.f_frsize >= needed ||
	       error_set(error, ERROR_RUNTIME, "the disk is too full; free %s in %s",
			 size_format(roundup(needed, 1 << 20), text), store->folder.path);
}

/* Only a database that is still in the folder can be kept as damaged. */
static bool put_in_place(struct store *store, bool *keeps_old, struct error *error)
{
	const struct folder *folder = &store->folder;
	const int *files = store->held.files;

	if (store->repair.displaced && folder_has_lost(folder, DATABASE_FILE, files[OPEN_FILE_DATABASE])) {
		*keeps_old = false;
		if (!replace_set_aside(folder, folder_has_lost(folder, DATABASE_LOG_FILE, files[OPEN_FILE_LOG]),
				       notices_of(store), error))
			return false;
	}
	return replace_commit(folder, *keeps_old, error);
}

/* An empty draft stays after a failure, as the sign for a later daemon. */
static bool write_anew(struct store *store, struct error *error)
{
	const struct folder *folder = &store->folder;
	struct salvage_request request = { .folder = folder,
					   .held = store->repair.displaced ? &store->held : NULL,
					   .backup = &store->backup,
					   .notices = notices_of(store),
					   .daemon_ran = store->written,
					   .state_damaged = store->repair.state_damaged,
					   .damaged = store->repair.damaged };
	bool was_connected = store->database.connection;
	struct error ignored;

	store->database.damaged |= request.damaged;
	database_close(&store->database);
	if (!replace_finish(folder, error))
		return false;
	if (!replace_begin(folder, error) || !salvage_copy(&request, REPLACE_DRAFT, error) ||
	    !put_in_place(store, &request.damaged, error)) {
		replace_begin(folder, &ignored);
		if (was_connected && !open_files_find_displaced(&store->held, folder) &&
		    !replace_is_unfinished(folder->path))
			connect_if_sound(store, &ignored);
		return false;
	}
	if (request.damaged)
		notices_say(request.notices,
			    "the store is a new file; the damaged one is kept as %s/" REPLACE_DAMAGED
			    ", and can be removed",
			    folder->path);
	if (store->repair.displaced)
		notices_say(request.notices, "the store is back in %s", folder->path);
	open_files_release(&store->held, folder);
	store->repair = (struct repair){ .working = store->repair.working };
	store->check = (struct check){ .has_ended = true, .ended = store->tiering.now };
	return true;
}

/* A database that is removed while none is held, as before a salvage, counts as emptied. */
static void stand_in_if_removed(struct store *store)
{
	const struct folder *folder = &store->folder;

	if (store->repair.displaced || !faccessat(folder->descriptor, DATABASE_FILE, F_OK, 0) || errno != ENOENT ||
	    replace_is_unfinished(folder->path))
		return;

	int file = folder_create(folder, DATABASE_FILE);

	if (file >= 0)
		close(file);
	store->repair.damaged = true;
}

static bool try_repair(struct store *store, struct error *error)
{
	struct repair *repair = &store->repair;

	stand_in_if_removed(store);
	if (repair->damaged || repair->due) {
		if (!folder_renew(&store->folder, error) || !has_room(store, error))
			return false;
		repair->commits_left = RETRY_COMMITS;
		if (!write_anew(store, error))
			return false;
		repair->commits_left = 0;
	}
	return connect_database(store, false, error);
}

/* The small files are simply made again. The database, its WAL and the index belong together, and readers may have
 * paired the one with new copies of the others, so the store is written anew if it has lost any of them. */
static void look_for_removals(struct store *store)
{
	struct repair *repair = &store->repair;
	const char *name = repair->displaced ? NULL : open_files_find_displaced(&store->held, &store->folder);
	struct error ignored; /* if the store needs the folder, try_repair reports this */

	if (name) {
		notices_say(notices_of(store),
			    "%s/%s was removed or replaced while pktqld was using it; the store is being put back",
			    store->folder.path, name);
		database_close(&store->database);
		repair->displaced = repair->due = true;
		repair->commits_left = 0;
	}
	if (!folder_renew(&store->folder, &ignored))
		return;
	open_files_list(&store->held, &store->folder);
	backup_renew(&store->backup);
	reads_renew(&store->reads, &store->folder);
}

bool repair_if_due(struct store *store)
{
	struct repair *repair = &store->repair;
	struct error cause, before = repair->failure;

	repair->damaged |= store->database.damaged;
	look_for_removals(store);
	if (!repair->damaged && !repair->due && store->database.connection)
		return true;
	if (repair->commits_left) {
		repair->commits_left--;
		return false;
	}
	announce_damage(store);
	repair->failure.kind = ERROR_NONE;
	if (try_repair(store, &cause))
		return true;
	error_set(&repair->failure, ERROR_RUNTIME, "%s: %s",
		  repair->damaged     ? "the store is damaged, and cannot be salvaged yet"
		  : repair->displaced ? "the store has lost a file, and cannot be put back yet; keep pktqld running"
				      : "the store cannot be written anew yet",
		  cause.message);
	if (!before.kind)
		notices_say(notices_of(store), "%s", repair->failure.message);
	return false;
}

static bool has_changed(const struct stat *before, const struct stat *now)
{
	return before->st_size != now->st_size || before->st_mtim.tv_sec != now->st_mtim.tv_sec ||
	       before->st_mtim.tv_nsec != now->st_mtim.tv_nsec;
}

/* An older copy that has been written over the file is sound in itself. */
static void check_changed_file(struct store *store)
{
	int64_t marks[MARK_COLUMNS];
	struct error ignored;

	if (check_tables(&store->database, &ignored) && backup_read_marks(&store->database, marks, &ignored) &&
	    backup_is_ahead(&store->backup, marks))
		database_damaged(&store->database, &ignored);
}

/* The tables are checked at once, before anything is written on top of the damage. */
void repair_begin_work(struct store *store)
{
	struct repair *repair = &store->repair;
	struct stat now;

	if (repair->working++ || !store->database.connection || !repair->left.st_size ||
	    fstatat(store->folder.descriptor, DATABASE_FILE, &now, 0) || now.st_ino != repair->left.st_ino ||
	    !has_changed(&repair->left, &now))
		return;
	store->check.suspected = true;
	if (folder_is_emptied(&store->folder)) {
		repair->damaged = store->database.damaged = true;
		database_close(&store->database);
	} else {
		check_changed_file(store);
	}
}

void repair_end_work(struct store *store)
{
	if (!--store->repair.working && fstatat(store->folder.descriptor, DATABASE_FILE, &store->repair.left, 0))
		store->repair.left.st_size = 0;
}

static bool check_name(struct database *database, const char *name, struct error *error)
{
	int64_t only_views = -1;

	if (!database_integer(database, "SELECT min(definition_is_view(text)) FROM queries WHERE name = ?1",
			      SQL_ARGUMENTS(SQL_TEXT(name)), &only_views, error))
		return false;
	if (only_views < 0)
		return refuse_unknown_name(database, name, error);
	return !only_views ||
	       error_set(error, ERROR_USAGE, "'%s' is a view or a stream, which has no stored answers", name);
}

/* The answers go first, as that may make the room for the copy. The draft comes before either, so that after a kill
 * the next daemon still writes the store anew. */
static bool delete_name(struct store *store, const char *name, struct error *error)
{
	struct database *database = &store->database;
	struct repair *repair = &store->repair;

	repair->commits_left = 0;
	if (!repair_if_due(store) && (repair->damaged || !database->connection))
		return error_set(error, ERROR_RUNTIME, "%s", repair->failure.message);
	if (!check_name(database, name, error) || !replace_begin(&store->folder, error))
		return false;
	repair->due = true;
	if (!expiry_delete(database, name, error))
		return false;
	database_empty_log(database);
	if (!expiry_shrink(database, error))
		return false;
	database_empty_log(database);
	backup_end_commit(&store->backup, database, true);
	repair->commits_left = 0;
	return repair_if_due(store) || error_set(error, ERROR_RUNTIME,
						 "the history of '%s' is deleted, but parts of it may lie in unused "
						 "space until pktqld has written the "
						 "store anew; %s",
						 name, repair->failure.message);
}

bool store_delete(struct store *store, const char *name, struct error *error)
{
	repair_begin_work(store);

	bool good = delete_name(store, name, error);

	repair_end_work(store);
	return good;
}
