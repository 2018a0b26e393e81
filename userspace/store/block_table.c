#include "userspace/store/block_table.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"

/* The checksum covers the row's other columns too, so that a block cannot be mistaken for one of another time or
 * query. */
static int64_t head_sum(const struct answers *answers)
{
	uint64_t fields[] = { (uint64_t)answers->place.id,
			      (uint64_t)answers->query,
			      answers->batch,
			      (uint64_t)answers->start,
			      (uint64_t)answers->first_end,
			      (uint64_t)answers->place.last_end,
			      answers->rows,
			      answers->tier == TIER_COLD };

	for (size_t i = 0; i < LENGTH(fields); i++)
		fields[i] = htole64(fields[i]);
	return (int64_t)XXH3_64bits_withSeed(answers->summary.bytes, answers->summary.size,
					     XXH3_64bits(fields, sizeof fields));
}

static int64_t body_sum(const struct answers *answers)
{
	return (int64_t)XXH3_64bits(answers->body.bytes, answers->body.size);
}

bool answers_have_body_sum(const struct answers *answers, int64_t sum)
{
	return sum == body_sum(answers);
}

bool answers_have_sums(const struct answers *answers, int64_t head, int64_t body)
{
	return head == head_sum(answers) && body == body_sum(answers);
}

bool answers_send_rows(const struct answers *answers, const struct heading *heading, struct cold_reader *reader,
		       struct sink *sink, struct error *error)
{
	struct cold_contents contents = { 0 };
	bool good = answers->tier == TIER_COLD
			    ? cold_begin(reader, &answers->summary, &contents, error)
			    : block_play(answers->body.bytes, answers->body.size, heading, sink, error);

	for (size_t i = 0; good && i < contents.count; i++)
		good = cold_send(reader, &answers->body, &contents.ticks[i], sink, error);
	return good;
}

bool answers_put(struct database *database, const struct answers *answers, struct error *error)
{
	if (answers->tier == TIER_COLD && !database_raise_version(database, error))
		return false;
	return database_run(
		database,
		"INSERT INTO answers (id, query, tier, batch, start, first_end, last_end, row_count, size,"
		" head_sum, block_sum, summary, block)"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
		SQL_ARGUMENTS(SQL_INTEGER(answers->place.id), SQL_INTEGER(answers->query), SQL_INTEGER(answers->tier),
			      SQL_INTEGER(answers->batch), SQL_INTEGER(answers->start), SQL_INTEGER(answers->first_end),
			      SQL_INTEGER(answers->place.last_end), SQL_INTEGER(answers->rows),
			      SQL_INTEGER(answers->summary.size + answers->body.size), SQL_INTEGER(head_sum(answers)),
			      SQL_INTEGER(body_sum(answers)), SQL_BLOB(answers->summary.bytes, answers->summary.size),
			      SQL_BLOB(answers->body.bytes, answers->body.size)),
		error);
}

static void note_damage(struct block_walk *walk, bool damaged)
{
	walk->damaged |= damaged;
	walk->database->damaged |= damaged;
}

/* A corrupt page under one row marks that block as damaged, and is not an error. */
static bool select_row(struct block_walk *walk, const char *sql, sqlite3_stmt **row, struct error *error)
{
	struct error failure;

	if (!database_select(walk->database, sql, SQL_ARGUMENTS(SQL_INTEGER(walk->answers.place.id)), row, &failure) &&
	    !walk->database->corrupt) {
		*error = failure;
		return false;
	}
	note_damage(walk, !*row);
	return true;
}

static bool read_head(struct block_walk *walk, struct error *error)
{
	struct answers *answers = &walk->answers;
	sqlite3_stmt *row;

	if (!select_row(walk,
			"SELECT tier, batch, start, first_end, row_count, head_sum, summary FROM answers WHERE id = ?1",
			&row, error))
		return false;
	if (!row)
		return true;

	int64_t tier = sqlite3_column_int64(row, 0), sum = sqlite3_column_int64(row, 5);

	answers->tier = tier == TIER_HOT || tier == TIER_COLD ? (enum tier)tier : TIER_STUCK;
	answers->batch = (uint64_t)sqlite3_column_int64(row, 1);
	answers->start = sqlite3_column_int64(row, 2);
	answers->first_end = sqlite3_column_int64(row, 3);
	answers->rows = (uint64_t)sqlite3_column_int64(row, 4);

	bool good = database_copy(row, 6, &answers->summary, error);

	sqlite3_reset(row);
	note_damage(walk, sum != head_sum(answers));
	return good;
}

/* The first SELECT finds the next block with the same end time, without scanning the earlier blocks of that time. */
bool walk_to(struct block_walk *walk, int64_t query, struct place place, struct error *error)
{
	struct answers *answers = &walk->answers;

	walk_release(walk);
	walk->found = walk->damaged = false;
	if (!database_select(
		    walk->database,
		    "SELECT last_end, id FROM answers WHERE query = ?1 AND last_end = ?2 AND id > ?3 UNION ALL"
		    " SELECT last_end, id FROM answers WHERE query = ?1 AND last_end > ?2 ORDER BY 1, 2 LIMIT 1",
		    SQL_ARGUMENTS(SQL_INTEGER(query), SQL_INTEGER(place.last_end), SQL_INTEGER(place.id)), &walk->held,
		    error))
		return false;
	if (!walk->held)
		return true;
	walk->found = true;
	answers->query = query;
	answers->place = (struct place){ .last_end = sqlite3_column_int64(walk->held, 0),
					 .id = sqlite3_column_int64(walk->held, 1) };
	answers->tier = TIER_STUCK;
	answers->start = answers->first_end = INT64_MAX;
	answers->body.size = answers->rows = 0;
	/* Only a damaged index can go backwards, and following it would never end. */
	if (!place_is_after(answers->place, place))
		return database_damaged(walk->database, error);
	if (!read_head(walk, error))
		return false;
	if (walk->damaged && !(answers->start <= answers->first_end && answers->first_end <= answers->place.last_end))
		answers->start = answers->first_end =
			place.last_end == INT64_MIN ? answers->place.last_end : place.last_end;
	return true;
}

/* A block of many pages is left out of the row, which would be one more copy of it. */
#define IS_LARGE "typeof(block) = 'blob' AND length(block) > 16384"

bool walk_read_unchecked(struct block_walk *walk, int64_t *sum, struct error *error)
{
	struct answers *answers = &walk->answers;
	sqlite3_stmt *row = NULL;
	struct error failure;

	if (!walk->damaged &&
	    !select_row(walk,
			"SELECT block_sum, iif(" IS_LARGE ", NULL, block), " IS_LARGE " FROM answers WHERE id = ?1",
			&row, error))
		return false;
	if (!row)
		return true;

	*sum = sqlite3_column_int64(row, 0);

	bool large = sqlite3_column_int(row, 2);
	bool good = large ? database_copy_blob(walk->database, "answers", "block", answers->place.id, &answers->body,
					       &failure)
			  : database_copy(row, 1, &answers->body, &failure);

	sqlite3_reset(row);
	if (!good && !(large && walk->database->corrupt)) {
		*error = failure;
		return false;
	}
	note_damage(walk, !good);
	return true;
}

bool walk_read_body(struct block_walk *walk, struct error *error)
{
	int64_t sum = 0;

	if (!walk_read_unchecked(walk, &sum, error))
		return false;
	note_damage(walk, !walk->damaged && !answers_have_body_sum(&walk->answers, sum));
	return true;
}

void walk_release(struct block_walk *walk)
{
	sqlite3_reset(walk->held);
	walk->held = NULL;
}

void walk_free(struct block_walk *walk)
{
	walk_release(walk);
	free(walk->answers.summary.bytes);
	free(walk->answers.body.bytes);
}
