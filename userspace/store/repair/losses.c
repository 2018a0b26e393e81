#include "userspace/store/repair/losses.h"

#include <sys/param.h>

#include "cql/exec/state/checkpoint_version.h"
#include "cql/types/value.h"
#include "userspace/store/read/gaps.h"

#define REASON "the store was damaged"

/* The definitions that ?1 stands for. */
#define DEFINITIONS                                                                                                    \
	"(SELECT id, max(made, expired) AS began, ended, ifnull(ended, (SELECT time FROM marks)) AS last"              \
	" FROM queries WHERE ?1 IN (0, id) AND NOT definition_is_view(text))"

/* No query writes a piece of this number. It stays until the query next saves its whole state. */
#define BROKEN_PIECE (PIECE_HEADER - 1)

bool losses_begin(struct database *database, struct error *error)
{
	return database_script(database,
			       "CREATE TEMP TABLE lost_time (query INT, start INT, stop INT);"
			       "CREATE TEMP TABLE lost_state (query INTEGER PRIMARY KEY);"
			       "CREATE TEMP TABLE restored (query INTEGER PRIMARY KEY, whole INT)",
			       error);
}

/* In its place goes one string without a checksum, which no daemon accepts. The version and the list of an alert's
 * firing groups stay, as each is whole if it is there at all. */
bool losses_of_state(struct database *database, int64_t query, struct error *error)
{
	const struct argument *which = SQL_ARGUMENTS(SQL_INTEGER(query));

	return database_run(database,
			    "DELETE FROM pieces WHERE query IN (SELECT id FROM " DEFINITIONS ") AND piece > ?2",
			    SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(PIECE_FIRING)), error) &&
	       database_run(database,
			    "INSERT INTO pieces (query, piece, bytes) SELECT id, ?2, x'' FROM " DEFINITIONS
			    " WHERE ended IS NULL",
			    SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(BROKEN_PIECE)), error) &&
	       database_run(database,
			    "INSERT OR IGNORE INTO lost_state SELECT id FROM " DEFINITIONS " WHERE ended IS NULL",
			    which, error);
}

/* Each row of the statement is a query, a start and a stop. */
static bool add_gaps(struct database *database, const char *sql, const struct argument *arguments, struct error *error)
{
	sqlite3_stmt *row;
	bool good = database_select(database, sql, arguments, &row, error);

	while (good && row) {
		struct stored_gap gap = { .query = sqlite3_column_int64(row, 0),
					  .from = sqlite3_column_int64(row, 1),
					  .to = sqlite3_column_int64(row, 2),
					  .reason = REASON };

		good = (gap.from >= gap.to ||
			(gaps_add(database, &gap, error) &&
			 database_run(database, "INSERT INTO lost_time VALUES (?1, ?2, ?3)",
				      SQL_ARGUMENTS(SQL_INTEGER(gap.query), SQL_INTEGER(gap.from), SQL_INTEGER(gap.to)),
				      error))) &&
		       database_next(database, &row, error);
	}
	sqlite3_reset(row);
	return good;
}

bool losses_until(struct database *database, int64_t query, int64_t end, struct error *error)
{
	return add_gaps(database,
			"SELECT id, ifnull((SELECT max(last_end) FROM answers WHERE query = d.id AND last_end < ?2),"
			"  min(began, ?2 - 1)), ?2"
			" FROM " DEFINITIONS " d WHERE ?1 OR (began < ?2 AND (ended < ?2) IS NOT TRUE)",
			SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(end)), error);
}

/* Ids rise with time. Where windows overlap or have no start, only the next one's end bounds what was lost. */
bool losses_between_answers(struct database *database, int64_t query, const struct raw_loss *ids, struct error *error)
{
	return add_gaps(database,
			"WITH blocks AS (SELECT id, start, first_end, last_end FROM answers WHERE query = ?1"
			"  UNION ALL SELECT 0, began, began, began FROM " DEFINITIONS
			"  UNION ALL SELECT ?4, last, last, last FROM " DEFINITIONS "),"
			" pairs AS (SELECT id, start, first_end, lag(id) OVER by_id AS earlier, lag(last_end) OVER "
			"by_id AS since"
			"  FROM blocks WINDOW by_id AS (ORDER BY id))"
			" SELECT ?1, since, iif(start >= since OR earlier = 0, start, first_end) FROM pairs"
			" WHERE earlier < ?3 AND id > ?2",
			SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(ids->low), SQL_INTEGER(ids->high),
				      SQL_INTEGER(INT64_MAX)),
			error);
}

bool losses_of_gaps(struct database *database, struct error *error)
{
	return add_gaps(database, "SELECT id, began, last FROM " DEFINITIONS,
			SQL_ARGUMENTS(SQL_INTEGER(LOSSES_ALL_QUERIES)), error);
}

/* A copy that missed a commit may show a name as registered twice. */
bool losses_restore_definitions(struct database *database, int64_t above, struct error *error)
{
	return database_run(database,
			    "INSERT OR IGNORE INTO restored SELECT id, 1 FROM copied_queries"
			    " WHERE id > ?1 AND id NOT IN (SELECT id FROM queries)",
			    SQL_ARGUMENTS(SQL_INTEGER(above)), error) &&
	       database_script(
		       database,
		       "INSERT OR IGNORE INTO queries SELECT * FROM copied_queries WHERE id IN (SELECT query FROM "
		       "restored);"
		       "INSERT OR IGNORE INTO restored SELECT id, 0 FROM queries q JOIN copied_queries c USING (id)"
		       " WHERE q.ended IS NULL AND c.ended NOT NULL;"
		       "UPDATE queries AS q SET ended = ifnull((SELECT ended FROM copied_queries WHERE id = q.id),"
		       " (SELECT min(made) FROM queries WHERE name = q.name AND id > q.id))"
		       " WHERE ended IS NULL AND (SELECT count(*) FROM restored);"
		       "DELETE FROM pieces WHERE query IN (SELECT id FROM queries WHERE ended NOT NULL);"
		       "INSERT OR IGNORE INTO holdings SELECT id, 0, 0, 0 FROM queries",
		       error);
}

/* The copy does not follow expiry, so the time before a restored definition's first answer may have had others. One
 * that ended in a commit which is lost has lost its last answers too. */
bool losses_of_definitions(struct database *database, struct error *error)
{
	return add_gaps(
		database,
		"SELECT id, began, ifnull((SELECT start FROM answers WHERE query = d.id ORDER BY last_end LIMIT 1), "
		"last)"
		" FROM " DEFINITIONS " d JOIN restored ON query = id WHERE whole"
		" UNION ALL SELECT id, ifnull((SELECT max(last_end) FROM answers WHERE query = d.id), began), last"
		" FROM " DEFINITIONS " d JOIN restored ON query = id WHERE NOT whole",
		SQL_ARGUMENTS(SQL_INTEGER(LOSSES_ALL_QUERIES)), error);
}

bool losses_raise_ids(struct database *database, const int64_t marks[MARK_COLUMNS], struct error *error)
{
	return database_run(
		database,
		"UPDATE marks SET last_id = max(last_id, ?1, (SELECT ifnull(max(id), 0) FROM queries)),"
		" last_block = max(last_block, ?2, (SELECT ifnull(max(id), 0) FROM answers)), events = max(events, ?3)",
		SQL_ARGUMENTS(SQL_INTEGER(marks[MARK_LAST_ID]), SQL_INTEGER(marks[MARK_LAST_BLOCK]),
			      SQL_INTEGER(marks[MARK_EVENTS])),
		error);
}

bool losses_report(struct database *database, struct notices *notices, bool *any, struct error *error)
{
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];
	sqlite3_stmt *row;
	bool good = database_select(
		database,
		"SELECT name, min(start), max(stop), id IN lost_state FROM queries LEFT JOIN lost_time ON query = id"
		" WHERE query NOT NULL OR id IN lost_state GROUP BY id",
		NULL, &row, error);

	for (*any = row; row; good = database_next(database, &row, error)) {
		if (sqlite3_column_type(row, 1) != SQLITE_NULL)
			notices_say(notices,
				    "query %s may have lost answers between %s and %s; pktql history --verify lists "
				    "the gaps",
				    database_text(row, 0), time_text(sqlite3_column_int64(row, 1), from),
				    time_text(sqlite3_column_int64(row, 2), to));
		if (sqlite3_column_int(row, 3))
			notices_say(notices,
				    "query %s has lost its saved state; a daemon that starts from this store begins it "
				    "anew, "
				    "and its totals are then short",
				    database_text(row, 0));
	}
	return good;
}
