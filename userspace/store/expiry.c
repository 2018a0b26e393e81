#include "userspace/store/expiry.h"

#include <sys/param.h>

/* The most pages that one transaction frees or moves, so that the log stays short. */
enum { STEP_PAGES = 256 };
enum { ROW_OVERHEAD = 64 }; /* bytes that an answer takes beside its block, roughly */

/* A later definition of the name takes over the knowledge that something has expired. */
bool expiry_forget_queries(struct database *database, struct error *error)
{
#define SPENT                                                                                                          \
	"SELECT id FROM queries q WHERE ended NOT NULL AND NOT EXISTS (SELECT 1 FROM answers WHERE query = q.id)"      \
	" AND NOT EXISTS (SELECT 1 FROM gaps WHERE query = q.id)"
	return database_run(database,
			    "UPDATE queries SET expired = old.expired"
			    " FROM (SELECT name, max(expired) AS expired FROM queries WHERE id IN (" SPENT ")"
			    "  GROUP BY name) AS old"
			    " WHERE queries.name = old.name AND old.expired > queries.expired",
			    NULL, error) &&
	       database_run(database, "DELETE FROM queries WHERE id IN (" SPENT ")", NULL, error);
#undef SPENT
}

/* The queries that a gap concerned count as expired up to its end, so that history still says what is missing. */
static bool drop_gaps(struct database *database, int64_t horizon, struct error *error)
{
	const struct argument *arguments = SQL_ARGUMENTS(SQL_INTEGER(horizon));

	return database_run(
		       database,
		       "UPDATE queries SET expired = old.stop"
		       " FROM (SELECT q.id, max(g.stop) AS stop FROM gaps g, queries q WHERE g.stop <= ?1"
		       "  AND (g.query = q.id OR (g.query = 0 AND g.stop > q.made AND (q.ended < g.start) IS NOT TRUE))"
		       "  GROUP BY q.id) AS old"
		       " WHERE queries.id = old.id AND old.stop > queries.expired",
		       arguments, error) &&
	       database_run(database, "DELETE FROM gaps WHERE stop <= ?1", arguments, error);
}

/* About that many bytes of them, and at least one. `any` is whether there were any. */
static bool drop_oldest(struct database *database, int64_t bytes, bool *any, struct error *error)
{
	int64_t last = 0, horizon = INT64_MAX;
	sqlite3_stmt *row;
	bool good = database_select(database, "SELECT id, last_end, length(block) FROM answers ORDER BY id", NULL, &row,
				    error);

	*any = row;
	while (row && bytes > 0) {
		last = sqlite3_column_int64(row, 0);
		horizon = sqlite3_column_int64(row, 1);
		bytes -= sqlite3_column_int64(row, 2) + ROW_OVERHEAD;
		good = database_next(database, &row, error);
	}
	sqlite3_reset(row);
	return good &&
	       database_run(database,
			    "UPDATE queries SET expired = max(expired, old.last_end)"
			    " FROM (SELECT query, max(last_end) AS last_end FROM answers NOT INDEXED WHERE id <= ?1"
			    "  GROUP BY query) AS old WHERE queries.id = old.query",
			    SQL_ARGUMENTS(SQL_INTEGER(last)), error) &&
	       database_run(database, "DELETE FROM answers WHERE id <= ?1", SQL_ARGUMENTS(SQL_INTEGER(last)), error) &&
	       drop_gaps(database, horizon, error) && expiry_forget_queries(database, error);
}

static bool count_pages(struct database *database, int64_t *all, int64_t *unused, struct error *error)
{
	return database_integer(database, "PRAGMA page_count", NULL, all, error) &&
	       database_integer(database, "PRAGMA freelist_count", NULL, unused, error);
}

static bool give_back(struct database *database, int64_t pages, struct error *error)
{
	bool good = true;

	for (; good && pages > 0; pages--)
		good = database_run(database, "PRAGMA incremental_vacuum(1)", NULL, error);
	return good;
}

/* It frees a step more than it must. The next commits fill those pages, and have nothing to trim. */
bool expiry_trim(struct database *database, int64_t pages, struct error *error)
{
	int64_t step = MIN(pages / 32 + 1, STEP_PAGES), all = 0, unused = 0;

	if (!count_pages(database, &all, &unused, error))
		return false;
	for (bool any = all - unused > pages; any && all - unused > pages - step;) {
		int64_t excess = MIN(all - unused - (pages - step), STEP_PAGES);
		bool good = database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
			    drop_oldest(database, excess * EXPIRY_PAGE_SIZE, &any, error);

		if (!database_finish(database, good, error) || !count_pages(database, &all, &unused, error))
			return false;
	}
	for (int64_t left = MIN(all - pages, unused); left > 0; left -= STEP_PAGES) {
		bool good = database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
			    give_back(database, MIN(left, STEP_PAGES), error);

		if (!database_finish(database, good, error))
			return false;
	}
	return true;
}
