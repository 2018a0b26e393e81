#include "userspace/store/read/gaps.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "userspace/store/write/store.h"

enum { PAGE = 128 };

/* A gap for all queries (query 0) applies to a name only while it was registered. */
static const char select_gaps[] = SELECTOR_SQL
	", missing AS (SELECT start, id, stop, reason FROM gaps g WHERE EXISTS (SELECT 1 FROM own q"
	"  WHERE g.query = q.id OR (g.query = 0 AND stop > made AND (ended < start) IS NOT TRUE))"
	" UNION ALL SELECT ended, -id, next, 'the query was not registered' || iif(?2 IS NULL, '', ' with these "
	"columns')"
	"  FROM (SELECT *, lead(made) OVER (ORDER BY id) AS next FROM own) WHERE made <= ended AND ended < next)"
	" SELECT * FROM missing WHERE stop > ?4 AND (start < ?5 OR stop = ?5) AND (start, id) > (?6, ?7)"
	" ORDER BY start, id";

/* Plain rows and alert events are stored as they come, so such a query has answered up to the last commit. */
static bool find_last_answer(struct database *database, const struct stored_gap *gap, int64_t *end, struct error *error)
{
	sqlite3_stmt *row;

	*end = gap->to;
	if (!database_select(database,
			     "SELECT heading, (SELECT max(made, time) FROM marks), max(made, expired, quiet,"
			     " ifnull((SELECT max(last_end) FROM answers WHERE query = ?1), 0))"
			     " FROM queries JOIN holdings ON query = id WHERE id = ?1",
			     SQL_ARGUMENTS(SQL_INTEGER(gap->query)), &row, error))
		return false;
	if (!row)
		return true;

	struct error ignored; /* if the heading cannot be read, the longer gap is assumed */
	const uint8_t *bytes = sqlite3_column_blob(row, 0);
	struct heading *heading = heading_decode(bytes, (size_t)sqlite3_column_bytes(row, 0), &ignored);

	*end = MIN(gap->to, sqlite3_column_int64(row, heading && heading->streamed ? 1 : 2));
	sqlite3_reset(row);
	free(heading);
	return true;
}

bool gaps_add(struct database *database, const struct stored_gap *gap, struct error *error)
{
	int64_t from = gap->from;

	if (from == GAP_FROM_LAST_ANSWER && !find_last_answer(database, gap, &from, error))
		return false;

	const struct argument *arguments =
		SQL_ARGUMENTS(SQL_INTEGER(gap->query), SQL_INTEGER(from), SQL_INTEGER(gap->to), SQL_TEXT(gap->reason));

	return database_run(database,
			    "UPDATE gaps SET start = min(start, ?2), stop = max(stop, ?3)"
			    " WHERE query = ?1 AND stop >= ?2 AND start <= ?3 AND reason = ?4",
			    arguments, error) &&
	       (sqlite3_changes(database->connection) ||
		database_run(database, "INSERT INTO gaps (query, start, stop, reason) VALUES (?1, ?2, ?3, ?4)",
			     arguments, error));
}

bool gaps_each(struct database *database, const struct definition_selector *selector, int64_t from, int64_t to,
	       struct gaps_visitor *visitor, struct error *error)
{
	int64_t start = INT64_MIN, id = INT64_MIN;
	struct stored_gap gaps[PAGE];
	bool good = true;

	for (size_t count = PAGE; good && count == PAGE;) {
		sqlite3_stmt *row;

		good = database_select(database, select_gaps,
				       SQL_ARGUMENTS(SELECTOR_ARGUMENTS(selector), SQL_INTEGER(from), SQL_INTEGER(to),
						     SQL_INTEGER(start), SQL_INTEGER(id)),
				       &row, error);
		for (count = 0; row && count < PAGE; count++) {
			start = sqlite3_column_int64(row, 0);
			id = sqlite3_column_int64(row, 1);
			gaps[count] = (struct stored_gap){ .from = start, .to = sqlite3_column_int64(row, 2) };
			snprintf(gaps[count].reason, sizeof gaps->reason, "%s", database_text(row, 3));
			good = database_next(database, &row, error);
		}
		sqlite3_reset(row);
		for (size_t i = 0; good && i < count; i++)
			good = visitor->visit(visitor, &gaps[i], error);
	}
	return good;
}

bool gaps_extent(struct database *database, const struct definition_selector *selector, struct history_extent *extent,
		 struct error *error)
{
	sqlite3_stmt *row;

	if (!database_select(database,
			     SELECTOR_SQL
			     " SELECT count(*), min(made), max(expired),"
			     " max(ifnull(ended, (SELECT time FROM marks))),"
			     " max((SELECT max(last_end) FROM answers WHERE query = own.id)),"
			     " max((SELECT quiet FROM holdings WHERE query = own.id)), min(ended NOT NULL),"
			     " (SELECT max(batch) FROM answers),"
			     " max((SELECT max(stop) FROM gaps WHERE query = own.id)) FROM own",
			     SQL_ARGUMENTS(SELECTOR_ARGUMENTS(selector)), &row, error))
		return false;
	*extent = (struct history_extent){
		.exists = sqlite3_column_int64(row, 0),
		.made = sqlite3_column_int64(row, 1),
		.expired = sqlite3_column_int64(row, 2),
		.known = sqlite3_column_int64(row, 3),
		.newest = sqlite3_column_type(row, 4) == SQLITE_NULL ? INT64_MIN : sqlite3_column_int64(row, 4),
		.quiet = sqlite3_column_int64(row, 5),
		.gap_end = sqlite3_column_int64(row, 8),
		.batch = (uint64_t)sqlite3_column_int64(row, 7),
		.ended = sqlite3_column_int(row, 6),
	};
	sqlite3_reset(row);
	return true;
}
