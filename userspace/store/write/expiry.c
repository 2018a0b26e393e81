#include "userspace/store/write/expiry.h"

#include <strings.h>
#include <sys/param.h>

#include "cql/exec/state/checkpoint.h"

/* The most pages that one transaction frees or moves, so that the WAL stays short. */
enum { STEP_PAGES = 256, STEP_BYTES = STEP_PAGES * DATABASE_PAGE_SIZE };
enum { SPARE_PAGES = 1024 }; /* unused ones that new answers will soon fill */
enum { STATE_SHARE = 8 };    /* the queries' state displaces answers from at most this share of the limit */

#define CONCERNS "(g.query = q.id OR (g.query = 0 AND g.stop > q.made AND (q.ended < g.start) IS NOT TRUE))"

/* Each name, with what it holds and its first definition that holds any. */
#define NAMES                                                                                                          \
	"SELECT sum(size) AS held, min(query) FILTER (WHERE size > 0) AS first, name"                                  \
	" FROM holdings JOIN queries ON id = query GROUP BY name HAVING held > 0"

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
	       database_run(database, "DELETE FROM queries WHERE id IN (" SPENT ")", NULL, error) &&
	       database_run(database, "DELETE FROM holdings WHERE query NOT IN (SELECT id FROM queries)", NULL, error);
#undef SPENT
}

/* A query counts as expired up to the end of its gaps that end by `horizon`, so that history still says what is
 * missing. A gap goes once that is so of all whom it concerns. `query` is 0 for all. */
static bool drop_gaps(struct database *database, int64_t query, int64_t horizon, struct error *error)
{
	return database_run(database,
			    "UPDATE queries SET expired = old.stop"
			    " FROM (SELECT q.id, max(g.stop) AS stop FROM gaps g, queries q"
			    "  WHERE ?1 IN (0, q.id) AND g.stop <= ?2 AND " CONCERNS " GROUP BY q.id) AS old"
			    " WHERE queries.id = old.id AND old.stop > queries.expired",
			    SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(horizon)), error) &&
	       database_run(database,
			    "DELETE FROM gaps AS g WHERE stop <= ?1"
			    " AND NOT EXISTS (SELECT 1 FROM queries q WHERE expired < g.stop AND " CONCERNS ")",
			    SQL_ARGUMENTS(SQL_INTEGER(horizon)), error) &&
	       expiry_forget_queries(database, error);
}

/* A query's oldest blocks that end by `latest`: about that many bytes of them, and at least one. */
static bool drop_oldest(struct database *database, int64_t query, int64_t bytes, int64_t latest, struct error *error)
{
	int64_t last_end = 0, id = 0;
	sqlite3_stmt *row;
	bool good = database_select(
		database, "SELECT last_end, id, size FROM answers WHERE query = ?1 AND last_end <= ?2 ORDER BY 1, 2",
		SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(latest)), &row, error);

	/* Only a wrong count of what it holds leads here. */
	if (good && !row)
		return database_run(database, "UPDATE holdings SET size = 0, hot_size = 0 WHERE query = ?1",
				    SQL_ARGUMENTS(SQL_INTEGER(query)), error);
	for (bytes = MAX(bytes, 1); row && bytes > 0; good = database_next(database, &row, error)) {
		last_end = sqlite3_column_int64(row, 0);
		id = sqlite3_column_int64(row, 1);
		bytes -= (uint32_t)sqlite3_column_int64(row, 2) + (int64_t)DATABASE_ROW_OVERHEAD;
	}
	sqlite3_reset(row);
	return good &&
	       database_run(database, "UPDATE queries SET expired = max(expired, ?2) WHERE id = ?1",
			    SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(last_end)), error) &&
	       database_run(database,
			    "DELETE FROM answers WHERE query = ?1 AND last_end <= ?2 AND (last_end < ?2 OR id <= ?3)",
			    SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(last_end), SQL_INTEGER(id)), error) &&
	       drop_gaps(database, query, last_end, error);
}

/* `any` is whether there were answers to drop. If not, the gaps go. */
static bool drop_from_largest(struct database *database, int64_t bytes, bool *any, struct error *error)
{
	sqlite3_stmt *row;

	if (!database_select(database, NAMES " ORDER BY held DESC LIMIT 1", NULL, &row, error))
		return false;
	*any = row;
	if (!row)
		return drop_gaps(database, 0, INT64_MAX, error);

	int64_t held = sqlite3_column_int64(row, 0), query = sqlite3_column_int64(row, 1);

	sqlite3_reset(row);
	/* A little at a time, as another may then be the largest. */
	return drop_oldest(database, query, MIN(bytes, held / 8), INT64_MAX, error);
}

static bool count_pages(struct database *database, int64_t *all, int64_t *unused, struct error *error)
{
	return database_integer(database, "PRAGMA page_count", NULL, all, error) &&
	       database_integer(database, "PRAGMA freelist_count", NULL, unused, error);
}

static bool give_back(struct database *database, int64_t pages, struct error *error)
{
	bool good = database_run(database, "BEGIN IMMEDIATE", NULL, error);

	for (; good && pages > 0; pages--)
		good = database_run(database, "PRAGMA incremental_vacuum(1)", NULL, error);
	return database_finish(database, good, error);
}

static bool give_back_in_steps(struct database *database, int64_t pages, struct error *error)
{
	for (; pages > 0; pages -= STEP_PAGES)
		if (!give_back(database, MIN(pages, STEP_PAGES), error))
			return false;
	return true;
}

/* The pages that count towards the limit: all that are used, less the state beyond its share. A string of state can
 * waste up to its own size or a page, so the state is taken at its largest, and the answers at no less than their
 * bytes. `state` is that largest size. */
static bool count_charged(struct database *database, int64_t pages, int64_t state, int64_t used, int64_t *charged,
			  struct error *error)
{
	int64_t answers = 0;

	if (!database_integer(database, "SELECT sum(size) FROM holdings", NULL, &answers, error))
		return false;
	*charged = MIN(used, MAX(used - state / DATABASE_PAGE_SIZE, howmany(answers, DATABASE_PAGE_SIZE)) +
				     pages / STATE_SHARE);
	return true;
}

/* It frees a step more than it must. The next commits fill those pages, and have nothing to trim. */
static bool drop_excess(struct database *database, int64_t pages, int64_t *all, int64_t *unused, struct error *error)
{
	int64_t step = MIN(pages / 32 + 1, STEP_PAGES), state = 0, charged;

	if (!database_integer(database, "SELECT sum(length(bytes) + min(length(bytes) + ?1, ?2)) FROM pieces",
			      SQL_ARGUMENTS(SQL_INTEGER(DATABASE_ROW_OVERHEAD), SQL_INTEGER(DATABASE_PAGE_SIZE)),
			      &state, error) ||
	    !count_charged(database, pages, state, *all - *unused, &charged, error))
		return false;
	for (bool any = charged > pages; any && charged > pages - step;) {
		int64_t excess = MIN(charged - (pages - step), STEP_PAGES);
		bool good = database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
			    drop_from_largest(database, excess * DATABASE_PAGE_SIZE, &any, error);

		if (!database_finish(database, good, error) || !count_pages(database, all, unused, error) ||
		    !count_charged(database, pages, state, *all - *unused, &charged, error))
			return false;
	}
	return true;
}

bool expiry_trim(struct database *database, int64_t pages, struct error *error)
{
	int64_t all = 0, unused = 0;

	if (!count_pages(database, &all, &unused, error) ||
	    (all - unused > pages && !drop_excess(database, pages, &all, &unused, error)))
		return false;
	return give_back_in_steps(database, MIN(all - pages, unused), error);
}

/* The time that is gone counts as expired, so that readers and exporters say that it is missing. The state's copy of a
 * query's latest answer goes with the rest. */
static bool delete_step(struct database *database, const char *name, bool *more, struct error *error)
{
	const struct argument *named = SQL_ARGUMENTS(SQL_TEXT(name));
	int64_t query = 0;

	if (!database_integer(database,
			      "SELECT min(id) FROM queries q WHERE name = ?1"
			      " AND EXISTS (SELECT 1 FROM answers WHERE query = q.id)",
			      named, &query, error))
		return false;
	*more = query;
	if (query)
		return drop_oldest(database, query, STEP_BYTES, INT64_MAX, error);
	for (int64_t last = -1; last != query;) {
		last = query;
		if (!database_integer(database, "SELECT min(id) FROM queries WHERE name = ?1 AND id > ?2",
				      SQL_ARGUMENTS(SQL_TEXT(name), SQL_INTEGER(last)), &query, error) ||
		    (query != last && !drop_gaps(database, query, INT64_MAX, error)))
			return false;
	}
	return database_run(database,
			    "DELETE FROM pieces WHERE query IN (SELECT id FROM queries WHERE name = ?1) AND piece = ?2",
			    SQL_ARGUMENTS(SQL_TEXT(name), SQL_INTEGER(PIECE_OWNERS)), error);
}

bool expiry_delete(struct database *database, const char *name, struct error *error)
{
	for (bool more = true; more;)
		if (!database_finish(database,
				     database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
					     delete_step(database, name, &more, error),
				     error))
			return false;
	return true;
}

bool expiry_shrink(struct database *database, struct error *error)
{
	int64_t all = 0, unused = 0;

	return count_pages(database, &all, &unused, error) && give_back_in_steps(database, unused, error);
}

/* Which of one query's answers are due to expire. */
struct excess {
	int64_t query; /* 0 if nothing is */
	int64_t bytes, latest;
	bool only_gaps;
};

static struct retention_rule rule_for(const struct retention *retention, const char *name)
{
	struct retention_rule rule = { 0 };

	for (size_t i = 0; i < retention->rule_count; i++)
		if (!strcasecmp(retention->rules[i].name, name))
			rule = retention->rules[i];
	rule.age = rule.age ? rule.age : retention->age;
	return rule;
}

static bool find_too_large(struct database *database, const struct retention *retention, struct excess *excess,
			   struct error *error)
{
	sqlite3_stmt *row = NULL;
	bool good = !retention->rule_count || database_select(database, NAMES, NULL, &row, error);

	for (; row && !excess->query; good = database_next(database, &row, error)) {
		size_t held = (size_t)sqlite3_column_int64(row, 0),
		       size = rule_for(retention, database_text(row, 2)).size;

		if (size && held > size)
			*excess = (struct excess){ .query = sqlite3_column_int64(row, 1),
						   .bytes = (int64_t)MIN(held - size, STEP_BYTES),
						   .latest = INT64_MAX };
	}
	sqlite3_reset(row);
	return good;
}

static bool find_too_old(struct database *database, const struct retention *retention, int64_t now,
			 struct excess *excess, struct error *error)
{
	sqlite3_stmt *row = NULL;
	bool good = (!retention->rule_count && retention->age == RETENTION_FOREVER) ||
		    database_select(database,
				    "SELECT id, name, (SELECT min(last_end) FROM answers WHERE query = q.id),"
				    " (SELECT min(stop) FROM gaps WHERE query = q.id) FROM queries q",
				    NULL, &row, error);

	for (; row && !excess->query; good = database_next(database, &row, error)) {
		int64_t age = rule_for(retention, database_text(row, 1)).age;

		for (int column = 3; column >= 2 && age < now; column--)
			if (sqlite3_column_type(row, column) != SQLITE_NULL &&
			    sqlite3_column_int64(row, column) <= now - age)
				*excess = (struct excess){ .query = sqlite3_column_int64(row, 0),
							   .bytes = STEP_BYTES,
							   .latest = now - age,
							   .only_gaps = column == 3 };
	}
	sqlite3_reset(row);
	return good;
}

bool expiry_step(struct database *database, const struct retention *retention, int64_t now, bool *worked,
		 struct error *error)
{
	struct excess excess = { 0 };
	int64_t all = 0, unused = 0;

	if (!find_too_old(database, retention, now, &excess, error) ||
	    !find_too_large(database, retention, &excess, error) || !count_pages(database, &all, &unused, error))
		return false;
	*worked = excess.query || unused > SPARE_PAGES;
	if (!excess.query)
		return !*worked || give_back(database, STEP_PAGES, error);
	return database_finish(
		database,
		database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
			(excess.only_gaps ? drop_gaps(database, excess.query, excess.latest, error)
					  : drop_oldest(database, excess.query, excess.bytes, excess.latest, error)),
		error);
}
