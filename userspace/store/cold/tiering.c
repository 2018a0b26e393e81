#include "userspace/store/cold/tiering.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/byte_size.h"
#include "cql/types/time_parse.h"
#include "userspace/store/cold/cold_block.h"

/* A run is the hot blocks that become one cold block. It ends with the block that takes it to any of these. */
enum { RUN_ROWS = 16384, RUN_BLOCKS = 4096, RUN_BYTES = 2 << 20 };
enum { RUN_SHARE = 8 }; /* or to this share of the memory */

/* The sizes of a new block that may be stored cold at once. A smaller one packs badly by itself, and a larger one would
 * hold up its commit. */
enum { LEAST_DIRECT = 32 << 10, MOST_DIRECT = 4 << 20 };

/* Blocks expire whole, so a run also ends once it spans this, or the hot age if that is more. */
#define RUN_SPAN (3600 * SECOND)

struct run {
	struct block_walk walk;
	struct answers cold;
	struct place first;
	struct cold_member members[RUN_BLOCKS]; /* own their bytes */
	size_t count, size;
};

/* A query's row in the table `holdings`. */
struct holding {
	int64_t query, oldest;
	size_t hot_size;
};

static struct heading *read_heading(struct database *database, int64_t query, struct error *error)
{
	struct heading *heading = NULL;
	sqlite3_stmt *row;

	if (!database_select(database, "SELECT heading FROM queries WHERE id = ?1", SQL_ARGUMENTS(SQL_INTEGER(query)),
			     &row, error))
		return NULL;
	if (row) {
		const uint8_t *bytes = sqlite3_column_blob(row, 0);

		heading = heading_decode(bytes, (size_t)sqlite3_column_bytes(row, 0), error);
	} else {
		error_set(error, ERROR_RUNTIME, "%s holds answers of no query", database->path);
	}
	sqlite3_reset(row);
	return heading;
}

/* Whether a block stays hot because it is read often. None does once its query has twice the hot size. */
static bool is_favoured(const struct tiering *tiering, const struct holding *holding, int64_t last_end, int64_t *until)
{
	return holding->hot_size <= 2 * tiering->hot_size &&
	       reads_favour(tiering->reads, holding->query, last_end, tiering->now, until);
}

/* Blocks that end by this time are `ages` times the hot age, or older. If the query has more than the hot size, all
 * count as so old. */
static int64_t horizon(const struct tiering *tiering, const struct holding *holding, int ages)
{
	if (holding->hot_size > tiering->hot_size)
		return INT64_MAX;
	return tiering->now - MIN(tiering->hot_age, INT64_MAX / 4) * ages;
}

/* A run waits until its first block is twice the hot age, so that even a quiet query's cold blocks span that age. */
static bool find_first(const struct tiering *tiering, const struct holding *holding, struct place *first, bool *due,
		       struct error *error)
{
	int64_t from = holding->oldest, until;
	sqlite3_stmt *row;

	for (*due = false; from <= horizon(tiering, holding, 2); from = until + 1) {
		if (!database_select(
			    tiering->database,
			    "SELECT last_end, id FROM answers INDEXED BY hot_answers"
			    " WHERE tier = 0 AND query = ?1 AND last_end BETWEEN ?2 AND ?3 ORDER BY 1, 2 LIMIT 1",
			    SQL_ARGUMENTS(SQL_INTEGER(holding->query), SQL_INTEGER(from),
					  SQL_INTEGER(horizon(tiering, holding, 2))),
			    &row, error))
			return false;
		if (!row)
			break;
		*first = (struct place){ .last_end = sqlite3_column_int64(row, 0), .id = sqlite3_column_int64(row, 1) };
		sqlite3_reset(row);
		*due = !is_favoured(tiering, holding, first->last_end, &until);
		if (*due || until == INT64_MAX)
			break;
	}
	return true;
}

static void take_member(struct run *run)
{
	struct answers *hot = &run->walk.answers;

	if (!run->count) {
		run->cold.start = hot->start;
		run->cold.first_end = hot->first_end;
	}
	run->members[run->count++] = (struct cold_member){ .id = hot->place.id,
							   .batch = hot->batch,
							   .rows = hot->rows,
							   .bytes = hot->body.bytes,
							   .size = hot->body.size };
	run->size += hot->body.size;
	run->cold.start = MIN(run->cold.start, hot->start);
	run->cold.place = hot->place;
	run->cold.batch = MAX(run->cold.batch, hot->batch);
	run->cold.rows += hot->rows;
	hot->body = (struct buffer){ 0 };
}

/* A run's blocks are neighbours, with no other between them. */
static bool gather(const struct tiering *tiering, const struct holding *holding, struct run *run, struct error *error)
{
	struct place place = { .last_end = run->first.last_end, .id = run->first.id - 1 };
	struct block_walk *walk = &run->walk;
	size_t most = MIN(MIN(RUN_BYTES, tiering->hot_size), tiering->memory / RUN_SHARE);
	int64_t until;

	while (run->count < RUN_BLOCKS && run->cold.rows < RUN_ROWS && run->size < most) {
		if (!walk_to(walk, holding->query, place, error))
			return false;
		place = walk->answers.place;
		if (!walk->found || walk->answers.tier != TIER_HOT || place.last_end > horizon(tiering, holding, 1) ||
		    is_favoured(tiering, holding, place.last_end, &until))
			break;
		if (!walk_read_body(walk, error))
			return false;
		if (walk->damaged)
			break;
		take_member(run);
		if ((uint64_t)place.last_end - (uint64_t)run->first.last_end >=
		    (uint64_t)MAX(tiering->hot_age, RUN_SPAN))
			break;
	}
	walk_release(walk);
	return true;
}

/* A commit during a pause may have expired blocks of the run, or put one among them. Then nothing is swapped. */
static bool swap(struct database *database, const struct run *run, struct error *error)
{
#define RUN "answers WHERE query = ?1 AND last_end BETWEEN ?2 AND ?4 AND (last_end, id) BETWEEN (?2, ?3) AND (?4, ?5)"
	const struct argument *arguments = SQL_ARGUMENTS(
		SQL_INTEGER(run->cold.query), SQL_INTEGER(run->first.last_end), SQL_INTEGER(run->first.id),
		SQL_INTEGER(run->cold.place.last_end), SQL_INTEGER(run->cold.place.id));
	size_t same = 0;
	sqlite3_stmt *row = NULL;
	bool good = database_run(database, "BEGIN IMMEDIATE", NULL, error) &&
		    database_select(database, "SELECT id FROM " RUN " ORDER BY last_end, id", arguments, &row, error);

	for (; row && same < run->count && sqlite3_column_int64(row, 0) == run->members[same].id; same++)
		good = database_next(database, &row, error);
	sqlite3_reset(row);
	if (good && !row && same == run->count)
		good = database_run(database, "DELETE FROM " RUN, arguments, error) &&
		       answers_put(database, &run->cold, error);
	return database_finish(database, good, error);
#undef RUN
}

static bool merge(const struct tiering *tiering, const struct holding *holding, struct run *run, struct pause *pause,
		  struct error *error)
{
	struct database *database = tiering->database;

	if (!gather(tiering, holding, run, error))
		return false;
	if (!run->count)
		return database_run(database, "UPDATE answers SET tier = 2 WHERE id = ?1 AND tier = 0",
				    SQL_ARGUMENTS(SQL_INTEGER(run->first.id)), error) &&
		       (sqlite3_changes(database->connection) || database_damaged(database, error));

	struct heading *heading = read_heading(database, holding->query, error);
	size_t spare = size_less(tiering->memory, sizeof *run + run->size + run->size / 2);
	bool good = heading &&
		    cold_pack(heading, run->members, run->count, spare, &run->cold.summary, &run->cold.body, pause,
			      error) &&
		    swap(database, run, error);

	free(heading);
	return good;
}

static bool merge_from(const struct tiering *tiering, const struct holding *holding, struct place first,
		       struct pause *pause, struct error *error)
{
	struct run *run = calloc(1, sizeof *run);

	if (!run)
		return error_no_memory(error);
	run->walk.database = tiering->database;
	run->cold = (struct answers){ .query = holding->query, .tier = TIER_COLD };
	run->first = first;

	bool good = merge(tiering, holding, run, pause, error);

	for (size_t i = 0; i < run->count; i++)
		free((uint8_t *)run->members[i].bytes);
	free(run->cold.summary.bytes);
	free(run->cold.body.bytes);
	walk_free(&run->walk);
	free(run);
	return good;
}

/* Queries take turns, so that neither a busy one nor one that fails holds up the rest. */
bool tiering_step(struct tiering *tiering, struct pause *pause, bool *worked, struct error *error)
{
	struct holding holding = { 0 };
	struct place first = { 0 };
	sqlite3_stmt *row;
	bool good = database_select(tiering->database,
				    "SELECT query, hot_size, (SELECT min(last_end) FROM answers INDEXED BY hot_answers"
				    "  WHERE tier = 0 AND query = h.query)"
				    " FROM holdings h WHERE hot_size > 0 ORDER BY query <= ?1, query",
				    SQL_ARGUMENTS(SQL_INTEGER(tiering->turn)), &row, error);

	for (*worked = false; good && row && !*worked;) {
		holding = (struct holding){ .query = sqlite3_column_int64(row, 0),
					    .oldest = sqlite3_column_int64(row, 2),
					    .hot_size = (size_t)sqlite3_column_int64(row, 1) };
		good = find_first(tiering, &holding, &first, worked, error) &&
		       database_next(tiering->database, &row, error);
	}
	sqlite3_reset(row);
	if (!good || !*worked)
		return good;
	tiering->turn = holding.query;
	return merge_from(tiering, &holding, first, pause, error);
}

static bool put_member(struct database *database, int64_t query, const struct cold_tick *tick,
		       struct recorder *recorder, struct error *error)
{
	struct block *block;
	bool good =
		recorder_take(recorder, &block, error) &&
		answers_put(database,
			    &(struct answers){ .place = { .last_end = block->last_end, .id = tick->id },
					       .query = query,
					       .tier = TIER_HOT,
					       .batch = tick->batch,
					       .rows = block->rows,
					       .start = block->start,
					       .first_end = block->first_end,
					       .body = { .bytes = block->bytes, .size = block->size, .capacity = 0 } },
			    error);

	block_release(block);
	return good;
}

static bool thaw(struct database *database, const struct answers *cold, struct error *error)
{
	struct heading *heading = read_heading(database, cold->query, error);
	struct cold_reader *reader = heading ? cold_open(heading, NULL, NULL, error) : NULL;
	struct budget budget = { .limit = SIZE_MAX };
	struct cold_contents contents;
	struct recorder recorder;
	bool good = reader && cold_begin(reader, &cold->summary, &contents, error) &&
		    database_run(database, "DELETE FROM answers WHERE id = ?1",
				 SQL_ARGUMENTS(SQL_INTEGER(cold->place.id)), error);

	recorder_start(&recorder, heading ? heading->count : 0, &budget);
	for (size_t i = 0; good && i < contents.count; i++) {
		const struct cold_tick *tick = &contents.ticks[i];

		good = cold_play(reader, &cold->body, tick, &recorder.sink, error) &&
		       ((i + 1 < contents.count && tick[1].id == tick->id) ||
			put_member(database, cold->query, tick, &recorder, error));
	}
	recorder_free(&recorder);
	cold_close(reader);
	free(heading);
	return good;
}

bool tiering_make_way(struct database *database, int64_t query, int64_t last_end, struct error *error)
{
	struct block_walk walk = { .database = database };
	bool good = walk_to(&walk, query, (struct place){ .last_end = last_end, .id = INT64_MAX }, error);
	bool within = good && walk.found && walk.answers.tier == TIER_COLD && walk.answers.first_end <= last_end;

	good = good && (!within || walk_read_body(&walk, error));
	walk_release(&walk);
	good = good && (!within || walk.damaged || thaw(database, &walk.answers, error));
	walk_free(&walk);
	return good;
}

/* Answers repeat their keys from tick to tick, so a few thousand rows by themselves pack to over half as much again as
 * they would in a run. They wait for one. */
static bool packs_well_alone(const struct heading *heading, const struct answers *hot)
{
	return heading->streamed || hot->rows >= RUN_ROWS / 2;
}

static bool put_cold(const struct tiering *tiering, const struct answers *hot, struct error *error)
{
	struct cold_member member = { .id = hot->place.id,
				      .batch = hot->batch,
				      .rows = hot->rows,
				      .bytes = hot->body.bytes,
				      .size = hot->body.size };
	struct heading *heading = read_heading(tiering->database, hot->query, error);
	struct answers cold = *hot;

	cold.tier = TIER_COLD;
	cold.body = (struct buffer){ 0 };

	/* The run that tiering has paused in may hold the other half of the memory. */
	bool packed = heading && packs_well_alone(heading, hot) &&
		      cold_pack(heading, &member, 1, tiering->memory / 2, &cold.summary, &cold.body, NULL, error);
	bool good = answers_put(tiering->database, packed ? &cold : hot, error);

	free(cold.summary.bytes);
	free(cold.body.bytes);
	free(heading);
	return good;
}

bool tiering_put(const struct tiering *tiering, const struct answers *hot, struct error *error)
{
	bool suits = tiering->hot_size && hot->body.size >= LEAST_DIRECT && hot->body.size <= MOST_DIRECT &&
		     hot->first_end == hot->place.last_end;
	int64_t held = 0;

	if (!tiering_make_way(tiering->database, hot->query, hot->place.last_end, error) ||
	    (suits && !database_integer(tiering->database, "SELECT hot_size FROM holdings WHERE query = ?1",
					SQL_ARGUMENTS(SQL_INTEGER(hot->query)), &held, error)))
		return false;
	return (size_t)held > tiering->hot_size / 2 ? put_cold(tiering, hot, error)
						    : answers_put(tiering->database, hot, error);
}
