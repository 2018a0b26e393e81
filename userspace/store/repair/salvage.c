/* A table's index tells which of its rows are gone. Only where both are damaged must more be marked as lost than was.
 */
#include "userspace/store/repair/salvage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/store/block_table.h"
#include "userspace/store/repair/losses.h"
#include "userspace/store/schema.h"
#include "userspace/store/write/recover_state.h"

enum { HEADER_VERSION = 60, HEADER_APPLICATION = 68 };

/* A generation that no kernel tables have, so the daemon makes new ones and notes a gap. */
enum { UNKNOWN_GENERATION = 1 };

enum tree { MARKS, QUERIES, HOLDINGS, GAPS, PIECES, ANSWERS, GAP_INDEX, PIECE_INDEX, ANSWER_INDEX, TREE_COUNT };

static const struct {
	const char *name, *columns;
} layouts[TREE_COUNT] = {
	[MARKS] = { .name = "marks", .columns = "iiiiiiiiii" },
	[QUERIES] = { .name = "queries", .columns = "ktiiiibIiibt" },
	[HOLDINGS] = { .name = "holdings", .columns = "kiii" },
	[GAPS] = { .name = "gaps", .columns = "kiiit" },
	[PIECES] = { .name = "pieces", .columns = "kiib" },
	[ANSWERS] = { .name = "answers", .columns = "kiiiiiiiiiiBB" },
	[GAP_INDEX] = { .name = "gaps_by_time", .columns = "iii" },
	[PIECE_INDEX] = { .name = "pieces_by_query", .columns = "iii" },
	[ANSWER_INDEX] = { .name = "answers_by_time", .columns = "iii" },
};

struct salvage {
	struct raw_visitor visitor;
	struct salvage_request *request;
	bool for_recovery; /* the target is in memory. It gets no answers, and for each piece only where that lies. */
	struct raw_file file;
	struct raw_reader reader;
	struct database target;
	struct raw_tree trees[TREE_COUNT];
	struct raw_loss lost[TREE_COUNT];

	int64_t marks[MARK_COLUMNS];
	bool has_marks;
	bool behind;                   /* the store lacks commits that the copy of the marks knows of */
	int64_t highest[MARK_COLUMNS]; /* the ids that rows and index entries show to have been given */
	uint64_t blocks;
};

typedef bool visit_row(struct raw_visitor *visitor, struct raw_row *row, struct error *error);

static bool scan(struct salvage *salvage, enum tree tree, visit_row *visit, struct error *error)
{
	salvage->visitor.visit = visit;
	if (!raw_tree_scan(&salvage->reader, &salvage->trees[tree], &salvage->visitor, &salvage->lost[tree], error))
		return false;
	salvage->request->damaged |= salvage->lost[tree].any;
	return true;
}

static void note_id(struct salvage *salvage, enum mark_column column, int64_t id)
{
	salvage->highest[column] = MAX(salvage->highest[column], id);
}

/* Without the copy of the marks, or the store's own, the highest ids must be found among the answers. */
static bool knows_no_marks(const struct salvage *salvage)
{
	return !salvage->has_marks && !salvage->request->backup->record.version;
}

static bool take_root(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);
	const struct argument *name = &row->values[1];

	(void)error;
	for (size_t i = 0; i < TREE_COUNT; i++)
		if (name->size == strlen(layouts[i].name) && !memcmp(name->bytes, layouts[i].name, name->size))
			salvage->trees[i].root = (uint32_t)row->values[3].integer;
	return true;
}

/* Every store has the same root pages as a new one, unless somebody has run VACUUM on it. */
static bool find_roots(struct salvage *salvage, struct error *error)
{
	struct raw_loss loss;

	for (size_t i = 0; i < TREE_COUNT; i++) {
		int64_t root = 0;

		if (!database_integer(&salvage->target, "SELECT rootpage FROM sqlite_schema WHERE name = ?1",
				      SQL_ARGUMENTS(SQL_TEXT(layouts[i].name)), &root, error))
			return false;
		salvage->trees[i] = (struct raw_tree){ .root = (uint32_t)root,
						       .index = i >= GAP_INDEX,
						       .columns = layouts[i].columns };
	}
	salvage->visitor.visit = take_root;
	return raw_tree_scan(&salvage->reader, &(struct raw_tree){ .root = 1, .columns = "tttiT" }, &salvage->visitor,
			     &loss, error);
}

static bool take_marks(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);

	(void)error;
	for (size_t i = 0; i < MARK_COLUMNS; i++)
		salvage->marks[i] = row->values[i].integer;
	salvage->has_marks = true;
	return true;
}

static bool take_query(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct database *target = &CONTAINER_OF(visitor, struct salvage, visitor)->target;

	if (!database_run(target,
			  "INSERT OR IGNORE INTO queries SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12"
			  " WHERE ?10 = definition_sum(?12, ?11)",
			  row->values, error))
		return false;
	row->rejected = !sqlite3_changes(target->connection);
	return true;
}

static bool take_holding(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);

	note_id(salvage, MARK_LAST_ID, row->values[0].integer);
	return database_run(&salvage->target, "REPLACE INTO old_holdings VALUES (?1, ?2, ?3, ?4)", row->values, error);
}

static bool take_gap(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	return database_run(&CONTAINER_OF(visitor, struct salvage, visitor)->target,
			    "INSERT OR IGNORE INTO gaps VALUES (?1, ?2, ?3, ?4, ?5)", row->values, error);
}

static bool take_piece(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);

	if (salvage->for_recovery && row->values[3].size)
		row->values[3] = (struct argument)SQL_BLOB((const uint8_t *)&row->place, sizeof row->place);
	return database_run(&salvage->target,
			    "INSERT OR IGNORE INTO pieces SELECT ?1, ?2, ?3, ?4"
			    " WHERE ?2 = 0 OR EXISTS (SELECT 1 FROM queries WHERE id = ?2 AND ended IS NULL)",
			    row->values, error);
}

struct event_finder {
	struct sink sink;
	struct salvage *salvage;
};

static bool note_event(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	(void)grade, (void)error;
	note_id(CONTAINER_OF(sink, struct event_finder, sink)->salvage, MARK_EVENTS, values[EVENT_ID].integer);
	return true;
}

static bool find_events(struct salvage *salvage, const struct answers *answers, sqlite3_stmt *definition,
			struct error *error)
{
	struct event_finder finder = { .sink = { .begin = sink_skip_begin, .row = note_event, .end = sink_skip_end },
				       .salvage = salvage };
	const uint8_t *bytes = sqlite3_column_blob(definition, 0);
	struct heading *heading = heading_decode(bytes, (size_t)sqlite3_column_bytes(definition, 0), error);
	struct cold_reader *reader = heading && heading->events ? cold_open(heading, NULL, NULL, error) : NULL;
	bool good = heading &&
		    (!heading->events || (reader && answers_send_rows(answers, heading, reader, &finder.sink, error)));

	cold_close(reader);
	free(heading);
	return good;
}

/* A block whose definition is gone cannot be read, and is left behind. */
static bool take_answers(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);
	const struct argument *values = row->values;
	struct answers answers = {
		.place = { .last_end = values[6].integer, .id = values[0].integer },
		.query = values[1].integer,
		.tier = values[2].integer == TIER_COLD ? TIER_COLD : TIER_HOT,
		.batch = (uint64_t)values[3].integer,
		.start = values[4].integer,
		.first_end = values[5].integer,
		.rows = (uint64_t)values[7].integer,
		.summary = { .bytes = (uint8_t *)values[11].bytes, .size = values[11].size },
		.body = { .bytes = (uint8_t *)values[12].bytes, .size = values[12].size },
	};
	sqlite3_stmt *definition;

	row->rejected = !answers_have_sums(&answers, values[9].integer, values[10].integer);
	if (row->rejected)
		return true;
	note_id(salvage, MARK_LAST_BLOCK, answers.place.id);
	note_id(salvage, MARK_SEQUENCE, values[3].integer);
	note_id(salvage, MARK_LAST_ID, answers.query);
	if (!database_select(
		    &salvage->target,
		    "SELECT heading FROM queries WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM answers WHERE id = ?2)",
		    SQL_ARGUMENTS(SQL_INTEGER(answers.query), SQL_INTEGER(answers.place.id)), &definition, error))
		return false;
	if (!definition)
		return true;

	bool good = !knows_no_marks(salvage) || find_events(salvage, &answers, definition, error);

	sqlite3_reset(definition);
	salvage->blocks++;
	return good && (salvage->for_recovery || answers_put(&salvage->target, &answers, error));
}

/* An entry of an index is a query, a number and a rowid. `sql` counts the rows that agree with it. */
static bool is_listed_row_lost(struct salvage *salvage, const char *sql, const struct raw_row *entry, bool *lost,
			       struct error *error)
{
	int64_t count = 0;
	bool good = database_integer(&salvage->target, sql, entry->values, &count, error);

	*lost = good && !count;
	return good;
}

_Static_assert((int)INPUT_LOG_OWNER == (int)LOSSES_ALL_QUERIES, "every query's state rests on the input log");

static bool check_piece(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);
	int64_t query = row->values[0].integer;
	bool lost;

	return is_listed_row_lost(salvage,
				  "SELECT ?1 IN lost_state OR EXISTS (SELECT 1 FROM pieces WHERE id = ?3 AND +query = "
				  "?1 AND piece = ?2)",
				  row, &lost, error) &&
	       (!lost || losses_of_state(&salvage->target, query, error));
}

/* These are only noted, as a gap that is added takes a rowid and may join one that has yet to be checked. */
static bool check_gap(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	return database_run(
		&CONTAINER_OF(visitor, struct salvage, visitor)->target,
		"INSERT INTO lost_ends SELECT ?1, ?2"
		" WHERE NOT EXISTS (SELECT 1 FROM gaps WHERE id = ?3 AND +query = ?1 AND stop = ?2 AND start <= stop)",
		row->values, error);
}

static bool check_answers(struct raw_visitor *visitor, struct raw_row *row, struct error *error)
{
	struct salvage *salvage = CONTAINER_OF(visitor, struct salvage, visitor);

	if (knows_no_marks(salvage))
		note_id(salvage, MARK_LAST_BLOCK, row->values[2].integer);
	return salvage->for_recovery || database_run(&salvage->target,
						     "INSERT INTO lost_ends SELECT ?1, ?2 WHERE ?1 AND NOT EXISTS "
						     "(SELECT 1 FROM answers WHERE id = ?3)",
						     row->values, error);
}

/* `queries` has no index, but `holdings` has a row for each of its rows. */
static bool count_unread_definitions(struct salvage *salvage, int64_t *count, struct error *error)
{
	return database_integer(&salvage->target,
				"SELECT count(*) FROM old_holdings WHERE query NOT IN (SELECT id FROM queries)", NULL,
				count, error);
}

/* The copy may also have definitions that the store has dropped since, so it is used only for what may be lost. */
static bool copy_definitions(struct salvage *salvage, struct error *error)
{
	struct database *target = &salvage->target;
	int64_t unread = 0;

	if (!database_script(
		    target,
		    "CREATE TEMP TABLE old_holdings (query INTEGER PRIMARY KEY, size INT, hot_size INT, quiet INT);"
		    "CREATE TEMP TABLE lost_ends (query INT, stop INT)",
		    error) ||
	    !scan(salvage, MARKS, take_marks, error) || !scan(salvage, QUERIES, take_query, error) ||
	    !scan(salvage, HOLDINGS, take_holding, error) || !count_unread_definitions(salvage, &unread, error) ||
	    !backup_load_definitions(salvage->request->backup, target, error))
		return false;
	salvage->behind = salvage->has_marks && backup_is_ahead(salvage->request->backup, salvage->marks);

	int64_t last_known = salvage->has_marks ? salvage->marks[MARK_LAST_ID] : INT64_MAX;

	return database_script(target, "BEGIN", error) &&
	       losses_restore_definitions(target, salvage->lost[QUERIES].any || unread ? 0 : last_known, error) &&
	       database_script(
		       target,
		       "UPDATE holdings SET quiet = old.quiet FROM old_holdings old WHERE old.query = holdings.query",
		       error);
}

static bool copy_rows(struct salvage *salvage, struct error *error)
{
	return scan(salvage, GAPS, take_gap, error) && scan(salvage, GAP_INDEX, check_gap, error) &&
	       scan(salvage, PIECES, take_piece, error) && scan(salvage, PIECE_INDEX, check_piece, error) &&
	       ((salvage->for_recovery && !knows_no_marks(salvage)) ||
		(scan(salvage, ANSWERS, take_answers, error) && scan(salvage, ANSWER_INDEX, check_answers, error)));
}

/* Whether the state and the latest answers belong to an earlier time than the marks that the new store gets. */
static bool has_lost_the_end(const struct salvage *salvage)
{
	return knows_no_marks(salvage) ||
	       (salvage->behind && (salvage->request->daemon_ran || !salvage->marks[MARK_GENERATION]));
}

/* The daemon tells by the marks whether the kernel's tables hold packets that have been stored. If they are not surely
 * those of the last commit, it must not use those tables, or it could count packets twice. */
static bool write_marks(struct salvage *salvage, struct error *error)
{
	const struct backup_record *copy = &salvage->request->backup->record;
	bool from_copy = !salvage->has_marks || has_lost_the_end(salvage);
	struct argument values[MARK_COLUMNS + 1] = { 0 };

	for (size_t i = 0; i < MARK_COLUMNS; i++)
		values[i] = (struct argument)SQL_INTEGER(from_copy ? copy->marks[i] : salvage->marks[i]);
	if (from_copy && !copy->settled)
		values[MARK_GENERATION].integer = UNKNOWN_GENERATION;
	if (knows_no_marks(salvage)) {
		values[MARK_SEQUENCE].integer = salvage->highest[MARK_SEQUENCE];
		values[MARK_TIME].integer = time(NULL) * SECOND;
	}
	return database_script(&salvage->target, "DELETE FROM marks", error) &&
	       database_run(&salvage->target, "INSERT INTO marks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
			    values, error) &&
	       losses_raise_ids(&salvage->target, copy->marks, error) &&
	       losses_raise_ids(&salvage->target, salvage->highest, error);
}

static bool record_listed_losses(struct salvage *salvage, struct error *error)
{
	struct database *target = &salvage->target;
	sqlite3_stmt *row;
	bool good = database_select(target, "SELECT query, stop FROM lost_ends", NULL, &row, error);

	while (good && row)
		good = losses_until(target, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), error) &&
		       database_next(target, &row, error);
	sqlite3_reset(row);
	return good;
}

/* A query that holds as many bytes as it did has lost no block. */
static bool record_unlisted_answers(struct salvage *salvage, struct error *error)
{
	struct database *target = &salvage->target;
	sqlite3_stmt *row;
	bool good = database_select(target,
				    "SELECT query FROM holdings new LEFT JOIN old_holdings old USING (query) WHERE "
				    "new.size IS NOT old.size",
				    NULL, &row, error);

	while (good && row)
		good = losses_between_answers(target, sqlite3_column_int64(row, 0), &salvage->lost[ANSWERS], error) &&
		       database_next(target, &row, error);
	sqlite3_reset(row);
	return good;
}

static bool record_losses(struct salvage *salvage, struct error *error)
{
	struct database *target = &salvage->target;
	const struct raw_loss *lost = salvage->lost;
	bool state_unknown = has_lost_the_end(salvage) || (lost[PIECES].any && lost[PIECE_INDEX].any);

	return (!state_unknown || losses_of_state(target, LOSSES_ALL_QUERIES, error)) &&
	       (!has_lost_the_end(salvage) ||
		database_run(target, "INSERT INTO lost_ends SELECT 0, time FROM marks", NULL, error)) &&
	       record_listed_losses(salvage, error) && losses_of_definitions(target, error) &&
	       (!(lost[ANSWERS].any && lost[ANSWER_INDEX].any) || record_unlisted_answers(salvage, error)) &&
	       (!(lost[GAPS].any && lost[GAP_INDEX].any) || losses_of_gaps(target, error));
}

/* It must be closed even if this fails. `name` is NULL for memory. */
static bool run(struct salvage *salvage, const char *name, struct error *error)
{
	const struct folder *folder = salvage->request->folder;
	const struct open_files *held = salvage->request->held;
	struct database *target = &salvage->target;

	salvage->reader.file = &salvage->file;
	if (held ? !raw_file_open_held(&salvage->file, held, error)
		 : !raw_file_open(&salvage->file, folder->descriptor, error))
		return false;
	salvage->request->damaged |= salvage->file.log_damaged;
	return database_open_draft(target, name ? folder->path : NULL, name, error) && tables_create(target, error) &&
	       losses_begin(target, error) && find_roots(salvage, error) && copy_definitions(salvage, error) &&
	       copy_rows(salvage, error) && write_marks(salvage, error) && record_losses(salvage, error) &&
	       database_finish(target, true, error);
}

static void close_salvage(struct salvage *salvage)
{
	database_close(&salvage->target);
	raw_reader_free(&salvage->reader);
	raw_file_close(&salvage->file);
}

static bool find_lost_definitions(struct salvage *salvage, bool *lost, struct error *error)
{
	int64_t unread = 0, copied = 0;
	bool good = count_unread_definitions(salvage, &unread, error) &&
		    database_integer(&salvage->target, "SELECT count(*) FROM copied_queries", NULL, &copied, error);

	*lost = unread || (salvage->lost[QUERIES].any && !copied);
	return good;
}

static bool report(struct salvage *salvage, struct error *error)
{
	struct notices *notices = salvage->request->notices;
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];
	int64_t definitions = 0;
	bool any, unnamed;

	if (!losses_report(&salvage->target, notices, &any, error) ||
	    !find_lost_definitions(salvage, &unnamed, error) ||
	    !database_integer(&salvage->target, "SELECT count(*) FROM queries", NULL, &definitions, error))
		return false;
	if (unnamed)
		notices_say(notices, "some definitions cannot be read, and their history is lost with them; "
				     "queries.d is read again, but check pktql ls for those that were added");
	if (salvage->behind)
		notices_say(notices, "the commits from %s to %s are lost with the store's log",
			    time_text(salvage->marks[MARK_TIME], from),
			    time_text(salvage->request->backup->record.marks[MARK_TIME], to));
	any |= unnamed || salvage->behind || salvage->file.log_damaged || salvage->request->state_damaged;
	salvage->request->damaged |= any;
	if (salvage->request->damaged)
		notices_say(notices, "salvaged %" PRId64 " definitions and %" PRIu64 " blocks of answers%s",
			    definitions, salvage->blocks, any ? "" : "; nothing was lost");
	return true;
}

bool salvage_copy(struct salvage_request *request, const char *name, struct error *error)
{
	struct salvage salvage = { .request = request };
	bool good = run(&salvage, name, error) && report(&salvage, error) &&
		    database_script(&salvage.target, "PRAGMA main.journal_mode = WAL", error);

	close_salvage(&salvage);
	return good;
}

/* Gives another reader the pieces' bytes in place of where they lie. */
struct piece_fetcher {
	struct store_reader reader;
	struct store_reader *output;
	struct salvage *salvage;
};

static bool pass_query(struct store_reader *reader, const struct stored_query *query, struct error *error)
{
	struct store_reader *output = CONTAINER_OF(reader, struct piece_fetcher, reader)->output;

	return output->query(output, query, error);
}

/* `bytes` say where the string lies in the damaged file. One that cannot be read is passed on as empty. */
static bool fetch(const struct piece_fetcher *fetcher, bool of_log, int64_t piece, const uint8_t *bytes, size_t size,
		  struct error *error)
{
	struct store_reader *output = fetcher->output;
	__typeof__(output->piece) take = of_log ? output->log : output->piece;
	struct salvage *salvage = fetcher->salvage;
	struct raw_row row = { .rejected = true };

	if (size == sizeof row.place) {
		memcpy(&row.place, bytes, size);
		if (!raw_tree_fetch(&salvage->reader, &salvage->trees[PIECES], row.place, &row, error))
			return false;
	}
	return row.rejected ? take(output, piece, bytes, 0, error)
			    : take(output, piece, row.values[3].bytes, row.values[3].size, error);
}

static bool fetch_piece(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error)
{
	return fetch(CONTAINER_OF(reader, struct piece_fetcher, reader), false, piece, bytes, size, error);
}

static bool fetch_log(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t size,
		      struct error *error)
{
	return fetch(CONTAINER_OF(reader, struct piece_fetcher, reader), true, piece, bytes, size, error);
}

bool salvage_recover(const struct folder *folder, struct backup *backup, struct marks *marks, int64_t *last_id,
		     struct store_reader *reader, struct salvage_findings *findings, struct error *error)
{
	struct salvage_request request = { .folder = folder, .backup = backup };
	struct salvage salvage = { .request = &request, .for_recovery = true };
	struct piece_fetcher fetcher = {
		.reader = { .query = pass_query, .piece = fetch_piece, .log = reader->log ? fetch_log : NULL },
		.output = reader,
		.salvage = &salvage
	};
	bool good = run(&salvage, NULL, error) && find_lost_definitions(&salvage, &findings->definitions_lost, error) &&
		    recover_all(&salvage.target, marks, last_id, &fetcher.reader, error);

	close_salvage(&salvage);
	return good;
}

bool salvage_inspect(const struct folder *folder, const struct backup *backup, bool *damaged, struct error *error)
{
	static const char magic[] = "SQLite format 3";
	uint8_t page[DATABASE_PAGE_SIZE];
	char *path = database_path(folder->path, DATABASE_FILE);
	struct raw_file file;
	bool good = raw_file_open(&file, folder->descriptor, error) && raw_file_read(&file, 1, page, error) &&
		    (path || error_no_memory(error));

	if (good && !memcmp(page, magic, sizeof magic) && raw_u32(page + HEADER_APPLICATION))
		good = database_check_version(path, raw_u32(page + HEADER_APPLICATION), raw_u32(page + HEADER_VERSION),
					      error);
	else if (good && backup->record.version)
		good = database_check_version(path, DATABASE_APPLICATION_ID, backup->record.version, error);
	*damaged =
		good && (file.log_damaged || (folder_is_emptied(folder) && (backup->record.version || file.log >= 0)));
	raw_file_close(&file);
	free(path);
	return good;
}
