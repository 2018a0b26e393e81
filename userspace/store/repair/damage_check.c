#include "userspace/store/repair/damage_check.h"

#include <errno.h>
#include <stdlib.h>

#include "cql/types/time_parse.h"
#include "userspace/store/schema.h"

#define ROUTINE_INTERVAL (24 * 3600 * SECOND)
#define SUSPECTED_INTERVAL (2 * SECOND)

enum { STEP_BYTES = 8 << 20 };

/* SQLite's own check cannot be split into steps. It runs only on suspicion, or on a store of up to this many pages. */
enum { QUICKLY_CHECKED_PAGES = 8192 };

/* The statement counts faults. SQLite's check lists a lack of memory among them. */
static bool finds_none(struct database *database, const char *sql, struct error *error)
{
	int64_t faults = 0;

	if (!database_integer(database, sql, NULL, &faults, error))
		return false;
	if (faults && errno == ENOMEM)
		return error_system(error, errno, "cannot check %s", database->path);
	return !faults || database_damaged(database, error);
}

/* SQLite's cache would hide what has happened to the file. */
bool check_tables(struct database *database, struct error *error)
{
	sqlite3_db_release_memory(database->connection);
	return tables_check(database, error) &&
	       finds_none(database,
			  "SELECT count(*) FROM sqlite_schema t, pragma_integrity_check(t.name)"
			  " WHERE type = 'table' AND name != 'answers' AND integrity_check != 'ok'",
			  error) &&
	       finds_none(database, "SELECT count(*) FROM queries WHERE sum IS NOT definition_sum(text, heading)",
			  error);
}

static bool check_blocks(struct check *check, struct database *database, struct error *error)
{
	struct block_walk walk = { .database = database };
	bool good = true;

	for (size_t read = 0; good && check->query >= 0 && read < STEP_BYTES && !database->damaged;) {
		good = walk_to(&walk, check->query, check->place, error) &&
		       (!walk.found || walk_read_body(&walk, error));
		read += DATABASE_PAGE_SIZE + walk.answers.body.size;
		check->place = walk.found ? walk.answers.place : (struct place){ .last_end = INT64_MIN };
		if (good && !walk.found)
			good = database_integer(database, "SELECT ifnull(min(id), -1) FROM queries WHERE id > ?1",
						SQL_ARGUMENTS(SQL_INTEGER(check->query)), &check->query, error);
	}
	walk_free(&walk);
	return good;
}

static bool check_structure(const struct check *check, struct database *database, struct error *error)
{
	int64_t pages = 0;

	return database_integer(database, "PRAGMA page_count", NULL, &pages, error) &&
	       ((!check->urgent && pages > QUICKLY_CHECKED_PAGES) ||
		finds_none(database, "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'",
			   error));
}

/* The clock may have been set back. */
static bool is_due(const struct check *check, int64_t now)
{
	return !check->has_ended ||
	       llabs(now - check->ended) >= (check->suspected ? SUSPECTED_INTERVAL : ROUTINE_INTERVAL);
}

bool check_step(struct check *check, struct database *database, int64_t now)
{
	struct error ignored; /* damage is flagged, and a commit reports any other trouble */
	bool begins = check->under_way ? check->suspected && !check->urgent : is_due(check, now), good;

	if (database->damaged || !(begins || (check->under_way && (check->urgent || check->credit))))
		return false;
	check->credit = false;
	if (begins)
		*check = (struct check){ .under_way = true, .urgent = check->suspected, .place.last_end = INT64_MIN };
	good = (!begins || check_tables(database, &ignored)) && check_blocks(check, database, &ignored);
	if (good && check->query >= 0 && !database->damaged)
		return check->urgent;
	if (good && !database->damaged)
		check_structure(check, database, &ignored);
	*check = (struct check){ .suspected = check->suspected, .has_ended = true, .ended = now };
	return false;
}
