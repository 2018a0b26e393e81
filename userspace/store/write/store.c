#include "userspace/store/write/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/byte_size.h"
#include "userspace/store/definition.h"
#include "userspace/store/read/gaps.h"
#include "userspace/store/repair/repair.h"
#include "userspace/store/write/batch_changes.h"
#include "userspace/store/write/expiry.h"
#include "userspace/store/write/recover_state.h"

/* Bytes of the size limit that are set aside for the WAL, and for its index. */
enum { LEAST_LOG = 64 << 10, MOST_LOG = 8 << 20, LOG_INDEX = 32 << 10 };

/* What one query may keep hot: this share of the size limit, up to a size that is quick to search. */
enum { HOT_SHARE = 32, MOST_HOT = 4 << 20 };

/* More memory would pack no better. Of what there is, SQLite's cache gets a share. */
enum { MEMORY_SHARE = 16, MOST_MEMORY = 18 << 20, CACHE_SHARE = 9 };

struct store *store_open(const char *state_dir, struct error *error)
{
	struct store *store = calloc(1, sizeof *store);

	if (!store) {
		error_no_memory(error);
		return NULL;
	}
	store->reads.socket = -1;
	store->held = HELD_NONE;
	store->backup = BACKUP_CLOSED;
	store->retention = RETENTION_DEFAULT;
	store->tiering = (struct tiering){ .database = &store->database, .reads = &store->reads };
	store_limit_memory(store, MOST_MEMORY);
	if (folder_open(&store->folder, state_dir, error) && repair_open(store, error)) {
		reads_open(&store->reads, &store->folder);
		return store;
	}
	store_close(store);
	return NULL;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	reads_close(&store->reads, &store->folder);
	database_close(&store->database);
	open_files_release(&store->held, &store->folder);
	backup_close(&store->backup);
	folder_close(&store->folder);
	free(store);
}

void store_report_to(struct store *store, struct notices *notices)
{
	store->notices = notices;
	repair_report_opening(store);
}

/* A damaged store is read as it lies, and its history is left for the first commit to salvage. */
bool store_recover(struct store *store, struct marks *marks, int64_t *last_id, struct store_reader *reader,
		   struct error *error)
{
	if (store->database.connection)
		return recover_all(&store->database, marks, last_id, reader, error);
	return salvage_recover(&store->folder, &store->backup, marks, last_id, reader, &store->recovered, error);
}

void store_note_damaged_state(struct store *store)
{
	store->repair.damaged = store->repair.state_damaged = true;
}

bool store_has_lost_definitions(const struct store *store)
{
	return store->recovered.definitions_lost;
}

static bool write_marks(struct database *database, const struct marks *marks, struct error *error)
{
	return database_run(database,
			    "UPDATE marks SET generation = ?1, sequence = ?2, time = ?3, hooks = ?4, seen = ?5,"
			    " spilled = ?6, unattributed = ?7, events = ?8",
			    SQL_ARGUMENTS(SQL_INTEGER(marks->generation), SQL_INTEGER(marks->sequence),
					  SQL_INTEGER(marks->time), SQL_INTEGER(marks->hooks), SQL_INTEGER(marks->seen),
					  SQL_INTEGER(marks->spilled), SQL_INTEGER(marks->unattributed),
					  SQL_INTEGER(marks->events)),
			    error);
}

static bool write_query(struct database *database, const struct added_query *added, struct error *error)
{
	const struct stored_query *query = &added->query;

	return database_run(database,
			    "REPLACE INTO queries (id, name, text, from_file, made, bare, since, lineages,"
			    " heading, sum, expired) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
			    " ifnull((SELECT expired FROM queries WHERE id = ?1), 0))",
			    SQL_ARGUMENTS(SQL_INTEGER(query->id), SQL_TEXT(query->name), SQL_TEXT(query->text),
					  SQL_INTEGER(query->from_file), SQL_INTEGER(query->made),
					  SQL_INTEGER(query->no_pushdown), SQL_INTEGER(query->since),
					  SQL_BLOB((const uint8_t *)query->table_groups, sizeof query->table_groups),
					  SQL_BLOB(added->heading.bytes, added->heading.size),
					  SQL_INTEGER(definition_sum(query->text, added->heading.bytes,
								     added->heading.size))),
			    error) &&
	       database_run(database, "INSERT OR IGNORE INTO holdings VALUES (?1, 0, 0, 0)",
			    SQL_ARGUMENTS(SQL_INTEGER(query->id)), error);
}

static bool write_piece(struct database *database, const struct piece_change *change, struct error *error)
{
	bool good = !change->dropped ||
		    database_run(database, "DELETE FROM pieces WHERE query = ?1 AND piece = ?2",
				 SQL_ARGUMENTS(SQL_INTEGER(change->query), SQL_INTEGER(change->piece)), error);

	for (size_t at = 0, size; good && at < change->strings.size; at += sizeof size + size) {
		memcpy(&size, change->strings.bytes + at, sizeof size);
		good = database_run(database, "INSERT INTO pieces (query, piece, bytes) VALUES (?1, ?2, ?3)",
				    SQL_ARGUMENTS(SQL_INTEGER(change->query), SQL_INTEGER(change->piece),
						  SQL_BLOB(change->strings.bytes + at + sizeof size, size)),
				    error);
	}
	return good;
}

static bool write_answers(const struct tiering *tiering, const struct waiting_answers *waiting, int64_t id,
			  struct error *error)
{
	const struct block *block = waiting->block;
	struct answers answers = {
		.place = { .last_end = block->last_end, .id = id },
		.query = waiting->query,
		.batch = waiting->sequence,
		.rows = block->rows,
		.start = block->start,
		.first_end = block->first_end,
		.body = { .bytes = block->bytes, .size = block->size },
	};

	return tiering_put(tiering, &answers, error);
}

static bool write_end(struct database *database, int64_t query, struct error *error)
{
	const struct argument *arguments = SQL_ARGUMENTS(SQL_INTEGER(query));

	return database_run(database, "UPDATE queries SET ended = (SELECT time FROM marks) WHERE id = ?1", arguments,
			    error) &&
	       database_run(database, "DELETE FROM pieces WHERE query = ?1", arguments, error);
}

static bool write_batch(struct store *store, const struct batch *batch, struct error *error)
{
	struct database *database = &store->database;
	bool good = database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
		    (!batch->last_id || database_run(database, "UPDATE marks SET last_id = max(last_id, ?1)",
						     SQL_ARGUMENTS(SQL_INTEGER(batch->last_id)), error));

	changes_for_each(struct added_query, added, batch->added)
		good = good && write_query(database, added, error);
	changes_for_each(struct dropped_pieces, range, batch->dropped)
		good = good && database_run(database, "DELETE FROM pieces WHERE query = ?1 AND piece BETWEEN ?2 AND ?3",
					    SQL_ARGUMENTS(SQL_INTEGER(range->query), SQL_INTEGER(range->first),
							  SQL_INTEGER(range->last)),
					    error);
	changes_for_each(struct piece_change, change, batch->pieces)
		good = good && write_piece(database, change, error);
	changes_for_each(struct waiting_answers, answers, batch->answers)
		good = good && write_answers(&store->tiering, answers, ++store->last_block, error);
	good = good && (!batch->answers.size || database_run(database, "UPDATE marks SET last_block = ?1",
							     SQL_ARGUMENTS(SQL_INTEGER(store->last_block)), error));
	changes_for_each(struct quiet_answer, quiet, batch->quiet)
		good = good && database_run(database, "UPDATE holdings SET quiet = max(quiet, ?2) WHERE query = ?1",
					    SQL_ARGUMENTS(SQL_INTEGER(quiet->query), SQL_INTEGER(quiet->end)), error);
	changes_for_each(struct waiting_gap, gap, batch->gaps)
		good = good && gaps_add(database, &gap->gap, error);
	/* A gap may begin at the time of the last commit, and a query ends at that of this one. */
	good = good && (!batch->marked || write_marks(database, &batch->marks, error));
	changes_for_each(struct ended_query, ended, batch->ended)
		good = good && write_end(database, ended->id, error);
	return database_finish(database, good && (!batch->ended.size || expiry_forget_queries(database, error)), error);
}

static bool finds_nothing(struct database *database, const char *sql, const struct argument *arguments)
{
	struct error ignored;
	int64_t found = 0;

	return database_integer(database, sql, arguments, &found, &ignored) && !found;
}

/* While the disk is full, queries go on being added and removed. Without this the batch would keep a note of
 * each for ever. */
static void mark_moot(struct database *database, const struct batch *batch)
{
	changes_for_each(struct ended_query, ended, batch->ended)
		ended->moot = finds_nothing(database, "SELECT 1 FROM queries WHERE id = ?1",
					    SQL_ARGUMENTS(SQL_INTEGER(ended->id)));
}

/* The WAL is copied into the database when it is half full, and then written again from its start. */
static void set_limits(struct store *store, size_t size_limit)
{
	size_t room = MIN(MAX(size_limit / 8, LEAST_LOG), MOST_LOG);
	struct error ignored;
	char sql[192];

	if (room == store->log_room)
		return;
	snprintf(sql, sizeof sql,
		 "PRAGMA wal_autocheckpoint = %zu; PRAGMA journal_size_limit = %zu; PRAGMA cache_size = %zu",
		 room / 2 / DATABASE_PAGE_SIZE, room, store->cache_size / DATABASE_PAGE_SIZE);
	if (database_script(&store->database, sql, &ignored))
		store->log_room = room;
}

static bool write_with_backup(struct store *store, const struct batch *batch, size_t size_limit, struct error *error)
{
	struct database *database = &store->database;

	set_limits(store, size_limit);
	database->locked = false;
	backup_begin_commit(&store->backup);

	bool good = write_batch(store, batch, error);

	backup_end_commit(&store->backup, good ? database : NULL, batch->added.size || batch->ended.size);
	return good;
}

/* The batch's answers wait in memory, as they do for a lock. Returns false. */
static bool wait_for_salvage(struct store *store, struct batch *batch, size_t *size, struct error *error)
{
	if (store->database.connection)
		mark_moot(&store->database, batch);
	batch->locked_out = true;
	*size = folder_size(&store->folder);
	*error = store->repair.failure;
	return false;
}

static bool commit(struct store *store, struct batch *batch, size_t size_limit, size_t *size, struct error *error)
{
	struct database *database = &store->database;
	struct error ignored; /* the batch's fate is settled by then, and the next commit trims again */

	if (!repair_if_due(store) && !database->connection)
		return wait_for_salvage(store, batch, size, error);

	bool good = write_with_backup(store, batch, size_limit, error);

	if (!good && database->corrupt) {
		if (!repair_if_due(store))
			return wait_for_salvage(store, batch, size, error);
		good = write_with_backup(store, batch, size_limit, error);
	}
	batch->locked_out = !good && database->locked;
	store->size_limit = size_limit;
	store->written |= good;
	if (good && batch->marked)
		store->tiering.now = batch->marks.time;
	if (!good)
		mark_moot(database, batch);
	if (!batch->locked_out)
		expiry_trim(database,
			    (int64_t)(size_less(size_limit, store->log_room + LOG_INDEX) / DATABASE_PAGE_SIZE),
			    &ignored);
	*size = folder_size(&store->folder);
	if (!good || *size > size_limit) {
		database_empty_log(database);
		*size = folder_size(&store->folder);
	}
	return good;
}

bool store_commit(struct store *store, struct batch *batch, size_t size_limit, size_t *size, struct error *error)
{
	repair_begin_work(store);

	bool good = commit(store, batch, size_limit, size, error);

	repair_end_work(store);
	store->check.credit = true;
	return good;
}

size_t store_share(size_t userspace)
{
	return MIN(userspace / MEMORY_SHARE, MOST_MEMORY);
}

void store_limit_memory(struct store *store, size_t memory)
{
	store->cache_size = memory / CACHE_SHARE;
	store->log_room = 0;
	store->tiering.memory = memory - memory / CACHE_SHARE;
}

void store_retain(struct store *store, const struct retention *retention)
{
	store->retention = *retention;
}

/* Tiering comes first, as it may bring a query within its size. */
static bool tidy(struct store *store, struct pause *pause)
{
	struct tiering *tiering = &store->tiering;
	struct error ignored; /* what stops this soon stops a commit too, which reports it */
	bool merged = false, expired = false;

	tiering->hot_age = store->retention.hot_age;
	tiering->hot_size = MIN(store->size_limit / HOT_SHARE, MOST_HOT);
	merged = tiering_step(tiering, pause, &merged, &ignored) && merged;
	expired = pause_take(pause, &ignored) && store->database.connection &&
		  expiry_step(&store->database, &store->retention, tiering->now, &expired, &ignored) && expired;
	if ((merged || expired) && folder_size(&store->folder) > store->size_limit)
		database_empty_log(&store->database);
	return merged || expired;
}

bool store_tidy(struct store *store, struct pause *pause)
{
	if (!store->database.connection)
		return false;
	repair_begin_work(store);
	reads_gather(&store->reads, store->tiering.now);
	store->check.suspected |= store->reads.damage_reported;
	store->reads.damage_reported = false;

	bool checking = check_step(&store->check, &store->database, store->tiering.now);
	bool more = tidy(store, pause);

	repair_end_work(store);
	return (more || checking) && store->database.connection;
}
