#include "userspace/store/read/history_list.h"

#include <stdio.h>
#include <stdlib.h>

#include "userspace/store/read/open_reader.h"
#include "userspace/store/write/commit_batch.h"

/* With no store, it succeeds and the database is blank. */
static bool open_any(struct database *database, const char *state_dir, struct error *error)
{
	struct error failure;

	if (open_reader(database, state_dir, NULL, &failure))
		return true;
	database->blank = true;
	if (failure.kind != ERROR_USAGE)
		*error = failure;
	return failure.kind == ERROR_USAGE;
}

bool history_each_name(const char *state_dir, struct name_visitor *visitor, struct error *error)
{
	struct database database;
	sqlite3_stmt *row = NULL;
	bool good = open_any(&database, state_dir, error) &&
		    (database.blank ||
		     database_select(&database,
				     "SELECT name, text, ended IS NULL FROM queries"
				     " WHERE id IN (SELECT max(id) FROM queries GROUP BY name) ORDER BY id",
				     NULL, &row, error));

	while (good && row)
		good = visitor->visit(visitor, database_text(row, 0), database_text(row, 1), sqlite3_column_int(row, 2),
				      error) &&
		       database_next(&database, &row, error);
	database_close(&database);
	return good;
}

/* Whoever follows a definition has seen a store, so its absence is something to wait for. */
static bool refuse_absent(const char *state_dir, struct error *error)
{
	error_set(error, ERROR_RUNTIME, "the store in %s is gone", state_dir);
	error->store_damaged = true;
	return false;
}

/* Ids give the order even if the clock was set back, but mean nothing once the store has been made anew. */
struct history *history_open_made(const char *state_dir, const char *name, int64_t made, int64_t *next,
				  struct error *error)
{
	struct database database;
	struct definition_selector selector = { .name = name, .id = -1 };
	sqlite3_stmt *row = NULL;
	bool good = open_any(&database, state_dir, error) && (!database.blank || refuse_absent(state_dir, error)) &&
		    database_select(&database,
				    "SELECT ifnull(own, -1), (SELECT made FROM queries"
				    "  WHERE name = ?1 AND ifnull(id > own, made > ?2) AND running IS NOT TRUE"
				    "  ORDER BY id LIMIT 1)"
				    " FROM (SELECT max(id) AS own, ended IS NULL AND id AS running FROM queries"
				    "  WHERE name = ?1 AND made = ?2)",
				    SQL_ARGUMENTS(SQL_TEXT(name), SQL_INTEGER(made)), &row, error);

	*next = 0;
	if (row) {
		selector.id = sqlite3_column_int64(row, 0);
		*next = sqlite3_column_int64(row, 1);
		sqlite3_reset(row);
	}
	database_close(&database);
	if (!good)
		return NULL;

	struct history *history = history_open_selected(
		NULL, state_dir, selector, &(struct history_range){ .from = INT64_MIN, .to = INT64_MAX }, error);

	/* It was there a moment ago, so the store itself may have gone. A second try tells. */
	if (!history && selector.id >= 0 && error->kind == ERROR_USAGE)
		refuse_absent(state_dir, error);
	return history;
}

/* A definition that has gone since it was listed is passed over. */
static bool visit_alert(struct database *database, const char *state_dir, struct definition_selector selector,
			bool registered, struct alert_visitor *visitor, struct error *error)
{
	struct error failure;
	struct history *history = history_open_selected(
		database, state_dir, selector,
		&(struct history_range){ .from = INT64_MIN, .to = INT64_MAX, .at = false }, &failure);
	bool good = history ? visitor->visit(visitor, history, selector.name, selector.id, registered, error)
			    : failure.kind == ERROR_USAGE;

	if (!history && !good)
		*error = failure;
	history_close(history);
	return good;
}

bool history_each_alert(const char *state_dir, struct alert_visitor *visitor, struct error *error)
{
	struct database database;
	char name[QUERY_NAME_LIMIT + 1];
	bool good = open_any(&database, state_dir, error);

	for (struct definition_selector selector = { .name = name }; good && !database.blank;) {
		sqlite3_stmt *row;

		good = database_select(
			&database,
			"SELECT id, name, ended IS NULL, heading FROM queries WHERE id > ?1 ORDER BY id LIMIT 1",
			SQL_ARGUMENTS(SQL_INTEGER(selector.id)), &row, error);
		if (!row)
			break;

		struct error ignored;
		const uint8_t *bytes = sqlite3_column_blob(row, 3);
		struct heading *heading = heading_decode(bytes, (size_t)sqlite3_column_bytes(row, 3), &ignored);
		bool registered = sqlite3_column_int(row, 2);

		selector.id = sqlite3_column_int64(row, 0);
		snprintf(name, sizeof name, "%s", database_text(row, 1));
		sqlite3_reset(row);
		good = !heading || !heading->events ||
		       visit_alert(&database, state_dir, selector, registered, visitor, error);
		free(heading);
	}
	database_close(&database);
	return good;
}
