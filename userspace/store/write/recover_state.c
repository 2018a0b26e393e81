#include "userspace/store/write/recover_state.h"

#include <string.h>
#include <sys/param.h>

static bool recover_marks(struct database *database, struct marks *marks, int64_t *last_id, struct error *error)
{
	sqlite3_stmt *row;

	if (!database_select(
		    database,
		    "SELECT generation, sequence, time, hooks, seen, spilled, unattributed, last_id, events FROM marks",
		    NULL, &row, error))
		return false;
	*marks = (struct marks){
		.generation = (uint64_t)sqlite3_column_int64(row, 0),
		.sequence = (uint64_t)sqlite3_column_int64(row, 1),
		.time = sqlite3_column_int64(row, 2),
		.hooks = (uint64_t)sqlite3_column_int64(row, 3),
		.seen = (uint64_t)sqlite3_column_int64(row, 4),
		.spilled = (uint64_t)sqlite3_column_int64(row, 5),
		.unattributed = (uint64_t)sqlite3_column_int64(row, 6),
		.events = sqlite3_column_int64(row, 8),
	};
	*last_id = sqlite3_column_int64(row, 7);
	sqlite3_reset(row);
	return true;
}

static bool recover_pieces(struct database *database, int64_t query, struct store_reader *reader, struct error *error)
{
	__typeof__(reader->piece) take = query == INPUT_LOG_OWNER ? reader->log : reader->piece;
	sqlite3_stmt *row;
	bool good = database_select(database, "SELECT piece, bytes FROM pieces WHERE query = ?1 ORDER BY piece, id",
				    SQL_ARGUMENTS(SQL_INTEGER(query)), &row, error);

	while (good && row) {
		const uint8_t *bytes = sqlite3_column_blob(row, 1);

		good = take(reader, sqlite3_column_int64(row, 0), bytes ? bytes : (const uint8_t *)"",
			    (size_t)sqlite3_column_bytes(row, 1), error) &&
		       database_next(database, &row, error);
	}
	sqlite3_reset(row);
	return good;
}

bool recover_all(struct database *database, struct marks *marks, int64_t *last_id, struct store_reader *reader,
		 struct error *error)
{
	sqlite3_stmt *row = NULL;
	bool good = recover_marks(database, marks, last_id, error) &&
		    database_select(database,
				    "SELECT id, name, text, from_file, made, bare, since, lineages"
				    " FROM queries WHERE ended IS NULL ORDER BY id",
				    NULL, &row, error);

	while (good && row) {
		struct stored_query query = {
			.id = sqlite3_column_int64(row, 0),
			.name = database_text(row, 1),
			.text = database_text(row, 2),
			.from_file = sqlite3_column_int(row, 3),
			.made = sqlite3_column_int64(row, 4),
			.no_pushdown = sqlite3_column_int(row, 5),
			.since = (uint64_t)sqlite3_column_int64(row, 6),
		};
		const uint8_t *table_groups = sqlite3_column_blob(row, 7);

		if (table_groups)
			memcpy(query.table_groups, table_groups,
			       MIN((size_t)sqlite3_column_bytes(row, 7), sizeof query.table_groups));
		good = reader->query(reader, &query, error) && recover_pieces(database, query.id, reader, error) &&
		       database_next(database, &row, error);
	}
	sqlite3_reset(row);
	return good && (!reader->log || recover_pieces(database, INPUT_LOG_OWNER, reader, error));
}
