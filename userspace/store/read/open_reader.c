#include "userspace/store/read/open_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cql/types/suggest.h"
#include "userspace/store/repair/open_files.h"
#include "userspace/store/repair/replace_file.h"

enum { REPLACED_TRIES = 100, REPLACED_MILLISECONDS = 20 };

static bool has_moved(const struct database *database)
{
	int moved = 0;

	if (database->connection)
		sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
	return moved;
}

/* Whether the database file has been truncated. SQLite would take it for a new database, and delete its log. The marks
 * file shows that it is not new. */
static bool is_emptied(const char *state_dir)
{
	struct folder folder = { .descriptor = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC), .lock = -1 };
	bool emptied = !faccessat(folder.descriptor, FOLDER_MARKS_FILE, F_OK, 0) && folder_is_emptied(&folder);

	folder_close(&folder);
	return emptied;
}

/* Says why the store cannot be read until the daemon has repaired it, or returns NULL. */
static const char *find_obstacle(const char *state_dir)
{
	if (open_files_is_displaced(state_dir))
		return "has lost a file, which pktqld has yet to put back; see pktql status";
	if (is_emptied(state_dir))
		return "has been emptied; pktqld salvages it while it runs, so start that or try again soon";
	return NULL;
}

/* Retries while the daemon replaces the store: there is briefly no file, and one opened just before may be paired with
 * the new file's log. Sets `obstacle` if it gives up. */
static bool open_current(struct database *database, const char *state_dir, const char **obstacle, struct error *error)
{
	*database = (struct database){ 0 };
	for (int tries = 0; tries < REPLACED_TRIES; tries++) {
		bool replaced = replace_is_unfinished(state_dir);

		*obstacle = find_obstacle(state_dir);

		bool good = !*obstacle && database_open(database, state_dir, false, error);

		if ((!good && (replaced || replace_is_unfinished(state_dir))) ||
		    ((good || database->damaged) && has_moved(database)))
			*obstacle = "is being replaced by a new file; start pktqld, which finishes that";
		else if (!*obstacle)
			*obstacle = find_obstacle(state_dir);
		if (!*obstacle)
			return good;
		database->damaged = false;
		database_close(database);
		sqlite3_sleep(REPLACED_MILLISECONDS);
	}
	return false;
}

bool open_reader(struct database *database, const char *state_dir, const char *name, struct error *error)
{
	const char *obstacle;

	if (open_current(database, state_dir, &obstacle, error))
		return true;
	if (obstacle) {
		error_set(error, ERROR_RUNTIME, "the store in %s %s", state_dir, obstacle);
		error->store_damaged = true;
		return false;
	}
	if (!database->path || !access(database->path, R_OK))
		return false;
	if (errno == ENOENT && name)
		return error_set(error, ERROR_USAGE,
				 "no query named '%s' has a history: there is no store in %s; see --state-dir", name,
				 state_dir);
	if (errno == ENOENT)
		return error_set(error, ERROR_USAGE, "there is no store in %s; see --state-dir", state_dir);
	if (errno == EACCES)
		return error_set(error, ERROR_UNAVAILABLE,
				 "permission denied on the store in %s; run as root, or join the group pktql",
				 state_dir);
	return false;
}

bool refuse_unknown_name(struct database *database, const char *name, struct error *error)
{
	struct suggest suggest = { .typed = name };
	char hint[128] = "";
	sqlite3_stmt *row = NULL;

	if (!database->blank)
		database_select(database, "SELECT name FROM queries", NULL, &row, error);
	for (; row; database_next(database, &row, error)) {
		const char *known = database_text(row, 0);
		size_t distance = suggest.best ? suggest.distance : SIZE_MAX;

		suggest_offer(&suggest, known);
		if (suggest.best && suggest.distance < distance)
			snprintf(hint, sizeof hint, "; did you mean %s?", known);
	}
	return error_set(error, ERROR_USAGE, "no query named '%s' has a history%s", name, hint);
}
