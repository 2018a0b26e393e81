#include "userspace/store/names.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cql/types/nearest.h"
#include "userspace/store/replace.h"

enum { REPLACED_TRIES = 100, REPLACED_MILLISECONDS = 20 };

static bool has_moved(const struct database *database)
{
	int moved = 0;

	if (database->connection)
		sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
	return moved;
}

/* While the daemon replaces the store there is none for a moment, and one that was opened just before may have been
 * paired with the new one's log. `replaced` is set if that does not end. */
static bool open_current(struct database *database, const char *state_dir, bool *replaced, struct error *error)
{
	for (int tries = 0; tries < REPLACED_TRIES; tries++) {
		*replaced = replace_is_unfinished(state_dir);

		bool good = database_open(database, state_dir, false, error);

		*replaced = (!good && (*replaced || replace_is_unfinished(state_dir))) ||
			    ((good || database->damaged) && has_moved(database));
		if (!*replaced)
			return good;
		database->damaged = false;
		database_close(database);
		sqlite3_sleep(REPLACED_MILLISECONDS);
	}
	return false;
}

bool names_open(struct database *database, const char *state_dir, const char *name, struct error *error)
{
	bool replaced;

	if (open_current(database, state_dir, &replaced, error))
		return true;
	if (replaced) {
		error_set(error, ERROR_RUNTIME,
			  "the store in %s is being replaced by a new file; start pktqld, which finishes that",
			  state_dir);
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

bool names_refuse(struct database *database, const char *name, struct error *error)
{
	struct nearest nearest = { .typed = name };
	char hint[128] = "";
	sqlite3_stmt *row = NULL;

	if (!database->blank)
		database_select(database, "SELECT name FROM queries", NULL, &row, error);
	for (; row; database_next(database, &row, error)) {
		const char *known = database_text(row, 0);
		size_t distance = nearest.best ? nearest.distance : SIZE_MAX;

		nearest_offer(&nearest, known);
		if (nearest.best && nearest.distance < distance)
			snprintf(hint, sizeof hint, "; did you mean %s?", known);
	}
	return error_set(error, ERROR_USAGE, "no query named '%s' has a history%s", name, hint);
}
