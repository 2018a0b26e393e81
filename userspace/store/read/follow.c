#include "userspace/store/read/follow.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "userspace/store/block_table.h"
#include "userspace/store/cold/cold_block.h"
#include "userspace/store/read/gaps.h"
#include "userspace/store/read/open_reader.h"

/* Selects the name's definitions that have answers, which views and streams do not. */
#define ANSWERS_AS_NAME "name = ?1 AND length(heading) > 1 AND NOT definition_is_view(text)"

struct round {
	struct sink sink;
	struct follower *follower;
	struct outlet *outlet;
	struct database database;
	struct definition_selector selector;
	struct block_walk walk;
	int64_t last_block; /* the highest block id at the start; later blocks wait for the next round */

	/* The current definition. */
	int64_t query, made;
	struct heading *heading;
	struct cold_reader *cold;
	struct place sent; /* the position's place when this definition began */
	int64_t seen;
	struct place added; /* the last block whose rows have all gone to the outlet */

	struct followed_row row;
	bool has_rows; /* the current answer has rows */
	struct {
		size_t count;
		int64_t first_end, last_end;
	} empty; /* inexact windows with no row */
};

static void report_lost(struct follower *follower, int64_t from, int64_t to, const char *reason)
{
	char first[VALUE_TEXT_SIZE], last[VALUE_TEXT_SIZE];

	follower->incomplete = true;
	notices_say(follower->notices, "%s: the windows from %s to %s are lost: %s", follower->name,
		    time_text(from, first), time_text(to, last), reason);
}

static void report_empty(struct round *round)
{
	char first[VALUE_TEXT_SIZE], last[VALUE_TEXT_SIZE];

	if (round->empty.count)
		notices_say(
			round->follower->notices,
			"%s: no row says so, but the windows that end from %s to %s include %zu that may have had rows",
			round->follower->name, time_text(round->empty.first_end, first),
			time_text(round->empty.last_end, last), round->empty.count);
	round->empty.count = 0;
}

static bool flush(struct round *round, bool latest, struct error *error)
{
	struct follow_position *position = &round->follower->position;

	if (!round->outlet->flush(round->outlet, latest, error))
		return false;
	report_empty(round);
	if (!place_is_after(round->added, round->sent))
		return true;
	position->made = round->made;
	position->time = round->added.last_end;
	position->id = round->added.id;
	position->seen = round->last_block;
	round->follower->reported_replaced = false;
	return round->follower->save(round->follower, error);
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct round *round = CONTAINER_OF(sink, struct round, sink);

	(void)error;
	round->row.tick = *tick;
	if (!round->heading->windowed)
		round->row.tick.start = TICK_NO_START;
	round->has_rows = false;
	return true;
}

static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct round *round = CONTAINER_OF(sink, struct round, sink);

	if (round->outlet->full && !flush(round, false, error))
		return false;
	round->has_rows = true;
	round->row.values = values;
	round->row.grade = grade;

	bool good = round->outlet->add(round->outlet, &round->row, error);

	round->row.row++;
	return good;
}

static bool end_tick(struct sink *sink, struct error *error)
{
	struct round *round = CONTAINER_OF(sink, struct round, sink);

	(void)error;
	if (round->has_rows || round->row.tick.quality == QUALITY_EXACT)
		return true;
	if (!round->empty.count++)
		round->empty.first_end = round->row.tick.end;
	round->empty.last_end = round->row.tick.end;
	return true;
}

static bool is_pending(const struct round *round, struct place place)
{
	return place.id <= round->last_block && (place_is_after(place, round->sent) || place.id > round->seen);
}

static void begin_block(struct round *round, int64_t id, uint64_t batch)
{
	round->row = (struct followed_row){ .batch = batch, .part = id };
}

/* Blocks up to `passed` are skipped: they may have been sent as hot blocks just before being merged into this cold
 * one. */
static bool wants_tick(const struct round *round, const struct cold_tick *tick, struct place passed)
{
	struct place place = { .last_end = tick->last_end, .id = tick->id };

	return place_is_after(place, passed) && is_pending(round, place);
}

static bool play_cold(struct round *round, const struct cold_contents *contents, struct place passed,
		      struct error *error)
{
	for (size_t i = 0; i < contents->count; i++) {
		const struct cold_tick *tick = &contents->ticks[i];

		if (!wants_tick(round, tick, passed))
			continue;
		if (!i || tick[-1].id != tick->id)
			begin_block(round, tick->id, tick->batch);
		if (!cold_play(round->cold, &round->walk.answers.body, tick, &round->sink, error))
			return false;
		if (i + 1 == contents->count || tick[1].id != tick->id)
			round->added = (struct place){ .last_end = tick->last_end, .id = tick->id };
	}
	return true;
}

/* Sends the unsent rows of the block that the walk is at. */
static bool play_block(struct round *round, struct place passed, struct error *error)
{
	struct block_walk *walk = &round->walk;
	const struct answers *answers = &walk->answers;
	bool cold = answers->tier == TIER_COLD && !walk->damaged;
	bool wanted = !cold && is_pending(round, answers->place);
	struct cold_contents contents = { 0 };

	if (cold && !cold_begin(round->cold, &answers->summary, &contents, error))
		return false;
	for (size_t i = 0; i < contents.count && !wanted; i++)
		wanted = wants_tick(round, &contents.ticks[i], passed);
	if (!wanted)
		return true;
	if (!walk_read_body(walk, error))
		return false;
	walk_release(walk);
	if (walk->damaged) {
		report_lost(round->follower, answers->start, answers->place.last_end,
			    "their block is damaged; see pktql history --verify");
	} else if (cold) {
		return play_cold(round, &contents, passed, error);
	} else {
		begin_block(round, answers->place.id, answers->batch);
		if (!block_play(answers->body.bytes, answers->body.size, round->heading, &round->sink, error))
			return false;
	}
	round->added = answers->place;
	return true;
}

/* Finds the time up to which answers have expired. While the walk holds its transaction, that is consistent with the
 * block that it found. */
static bool find_expired(struct round *round, int64_t *expired, struct error *error)
{
	return database_integer(&round->database, "SELECT max(expired) FROM queries WHERE name = ?1",
				SQL_ARGUMENTS(SQL_TEXT(round->selector.name)), expired, error);
}

/* Reports answers that expired before they were sent. Rows that are still in the outlet would count as unsent, so they
 * are flushed first. */
static bool report_expired(struct round *round, int64_t expired, struct error *error)
{
	struct follower *follower = round->follower;
	struct follow_position *position = &follower->position;

	if (place_is_after(round->added, round->sent) && expired > MAX(position->time, position->reported) &&
	    !flush(round, false, error))
		return false;

	int64_t known = MAX(position->time, position->reported);

	if (expired <= known)
		return true;
	report_lost(follower, known, expired, "they expired before they were sent; see max_history in pktqld(8)");
	position->reported = expired;
	return round->follower->save(round->follower, error);
}

/* Sets `kept` if the last block that was sent is still stored, or has expired. Otherwise a power cut has lost it. */
static bool find_sent(struct round *round, bool *kept, struct error *error)
{
	struct block_walk *walk = &round->walk;
	struct cold_contents contents = { 0 };
	int64_t expired = 0;

	if (!walk_to(walk, round->query, (struct place){ .last_end = round->sent.last_end, .id = round->sent.id - 1 },
		     error) ||
	    !find_expired(round, &expired, error))
		return false;
	walk_release(walk);
	*kept = expired >= round->sent.last_end ||
		(walk->found && (walk->damaged || !place_is_after(walk->answers.place, round->sent)));
	if (!*kept && walk->found && walk->answers.tier == TIER_COLD &&
	    !cold_begin(round->cold, &walk->answers.summary, &contents, error))
		return false;
	for (size_t i = 0; i < contents.count; i++)
		*kept |= contents.ticks[i].id == round->sent.id && contents.ticks[i].last_end == round->sent.last_end;
	return true;
}

/* Moves `start` back to the earliest block stored since `seen`. Ids are consecutive, so a missing one has been merged
 * into some cold block, and then all of those are searched. */
static bool find_earliest(struct round *round, struct place *start, struct error *error)
{
	int64_t end = INT64_MAX;

	if (!database_integer(
		    &round->database,
		    "SELECT iif(count(*) = ?3 - ?2, min(last_end) FILTER (WHERE query = ?1), 0)"
		    " FROM answers WHERE id > ?2 AND id <= ?3",
		    SQL_ARGUMENTS(SQL_INTEGER(round->query), SQL_INTEGER(round->seen), SQL_INTEGER(round->last_block)),
		    &end, error))
		return false;
	if (end <= start->last_end)
		*start = (struct place){ .last_end = end, .id = 0 };
	return true;
}

static bool find_start(struct round *round, struct place *start, struct error *error)
{
	const struct follow_position *position = &round->follower->position;
	bool resumes = position->made && position->made == round->made, kept = false;

	round->seen = INT64_MAX;
	round->added = (struct place){ .last_end = INT64_MIN, .id = 0 };
	*start = round->sent =
		resumes ? (struct place){ .last_end = position->time, .id = position->id }
			: (struct place){ .last_end = position->made ? 0 : position->time, .id = INT64_MAX };
	if (!resumes)
		return true;
	if (!find_sent(round, &kept, error))
		return false;
	if (kept) {
		round->seen = position->seen;
		return round->seen >= round->last_block || find_earliest(round, start, error);
	}
	/* The daemon will answer those windows again from only part of their packets. They were sent whole, so they are
	 * skipped. */
	start->id = round->sent.id = INT64_MAX;
	return true;
}

/* Records where the export begins. Answers that expired before its first round do not count as lost. */
static bool note_beginning(struct round *round, struct error *error)
{
	struct follow_position *position = &round->follower->position;
	int64_t expired = 0;
	char text[VALUE_TEXT_SIZE];

	if (position->time || position->reported)
		return true;
	if (!find_expired(round, &expired, error))
		return false;
	if (expired)
		notices_say(round->follower->notices, "%s: the windows up to %s have expired, and cannot be sent",
			    round->follower->name, time_text(expired, text));
	position->reported = expired ? expired : round->made;
	return round->follower->save(round->follower, error);
}

static bool play_definition(struct round *round, bool latest, struct error *error)
{
	struct follow_position *position = &round->follower->position;
	struct block_walk *walk = &round->walk;
	struct place place;

	if (!note_beginning(round, error) || !find_start(round, &place, error) ||
	    !round->outlet->define(round->outlet, round->heading, round->made, latest, error))
		return false;
	for (bool more = true; more; place = walk->answers.place) {
		int64_t expired = 0;

		if (round->follower->is_cancelled(round->follower))
			return error_set(error, ERROR_INCOMPLETE, "stopped before all was sent");
		if (!walk_to(walk, round->query, place, error) || !find_expired(round, &expired, error))
			return false;
		more = walk->found;
		if (expired > MAX(position->time, position->reported)) {
			walk_release(walk);
			walk->answers.place = place; /* search again from the same place */
			more = true;
			if (!report_expired(round, expired, error))
				return false;
		} else if (more && !play_block(round, place, error)) {
			return false;
		}
	}
	if (!flush(round, latest, error))
		return false;
	if (position->made != round->made)
		return true;
	position->seen = round->last_block;
	/* flush() has saved the position, unless every block that was sent lay before it. */
	return !round->added.id || place_is_after(round->added, round->sent) ||
	       round->follower->save(round->follower, error);
}

/* Loads the first definition whose id is at least `id`. Sets `latest` unless a newer one existed when the round began,
 * in which case all of this one's answers are within the round. */
static bool load_definition(struct round *round, int64_t id, int64_t last_id, bool *latest, struct error *error)
{
	sqlite3_stmt *row;

	cold_close(round->cold);
	free(round->heading);
	round->cold = NULL;
	round->heading = NULL;
	if (!database_select(&round->database,
			     "SELECT id, made, heading FROM queries WHERE " ANSWERS_AS_NAME
			     " AND id BETWEEN ?2 AND ?3 ORDER BY id",
			     SQL_ARGUMENTS(SQL_TEXT(round->selector.name), SQL_INTEGER(id), SQL_INTEGER(last_id)), &row,
			     error))
		return false;
	if (!row)
		return true;

	const uint8_t *bytes = sqlite3_column_blob(row, 2);

	round->query = sqlite3_column_int64(row, 0);
	round->made = sqlite3_column_int64(row, 1);
	round->heading = heading_decode(bytes, (size_t)sqlite3_column_bytes(row, 2), error);
	sqlite3_reset(row);
	*latest = round->query == last_id;
	round->cold = round->heading ? cold_open(round->heading, NULL, NULL, error) : NULL;
	return round->cold;
}

struct gap_reporter {
	struct gaps_visitor visitor;
	struct follower *follower;
	int64_t from, limit;
};

static bool report_gap(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error)
{
	struct gap_reporter *reporter = CONTAINER_OF(visitor, struct gap_reporter, visitor);
	struct follow_position *position = &reporter->follower->position;

	(void)error;
	if (gap->to >= reporter->limit)
		return true;
	report_lost(reporter->follower, MAX(gap->from, reporter->from), gap->to, gap->reason);
	position->reported = MAX(position->reported, gap->to);
	return true;
}

/* A gap that reaches the present may still be growing, so a follower that waits reports it later. */
static bool report_gaps(struct round *round, int64_t now, struct error *error)
{
	struct follower *follower = round->follower;
	struct gap_reporter reporter = { .visitor = { .visit = report_gap },
					 .follower = follower,
					 .from = follower->position.reported,
					 .limit = follower->waits ? now : INT64_MAX };

	return gaps_each(&round->database, &round->selector, reporter.from, INT64_MAX, &reporter.visitor, error) &&
	       (follower->position.reported == reporter.from || follower->save(follower, error));
}

static bool report_absent(struct follower *follower, const struct error *absence, struct error *error)
{
	if (!follower->waits || absence->kind != ERROR_USAGE) {
		*error = *absence;
		return false;
	}
	if (!follower->reported_absent)
		notices_say(follower->notices, "waiting: %s", absence->message);
	follower->reported_absent = true;
	return true;
}

static void report_replaced(struct follower *follower)
{
	char text[VALUE_TEXT_SIZE];

	if (!follower->reported_replaced)
		notices_say(follower->notices,
			    "%s: the definition that was being sent has left the store, or the store is a new one; "
			    "any windows that it had after %s are lost",
			    follower->name, time_text(follower->position.time, text));
	follower->reported_replaced = true;
}

static bool play_name(struct round *round, struct error *error)
{
	struct follower *follower = round->follower;
	struct error absence;
	sqlite3_stmt *row = NULL;

	if (!open_reader(&round->database, follower->state_dir, follower->name, &absence))
		return report_absent(follower, &absence, error);
	if (!round->database.blank &&
	    !database_select(&round->database,
			     "SELECT last_block, time, (SELECT max(id) FROM queries WHERE " ANSWERS_AS_NAME "),"
			     " (SELECT min(id) FROM queries WHERE name = ?1 AND made = ?2),"
			     " (SELECT count(*) FROM queries WHERE name = ?1) FROM marks",
			     SQL_ARGUMENTS(SQL_TEXT(follower->name), SQL_INTEGER(follower->position.made)), &row,
			     error))
		return false;

	int64_t now = row ? sqlite3_column_int64(row, 1) : 0, last_id = row ? sqlite3_column_int64(row, 2) : 0;
	int64_t id = row ? sqlite3_column_int64(row, 3) : 0;
	bool defined = row && sqlite3_column_int(row, 4);

	round->last_block = row ? sqlite3_column_int64(row, 0) : 0;
	sqlite3_reset(row);
	if (follower->position.made && !id)
		report_replaced(follower);
	if (!last_id) {
		if (defined)
			error_set(&absence, ERROR_USAGE, "'%s' is a view or a stream, which has no stored answers",
				  follower->name);
		else
			refuse_unknown_name(&round->database, follower->name, &absence);
		return report_absent(follower, &absence, error);
	}
	follower->reported_absent = false;
	for (bool latest = false; !latest; id = round->query + 1) {
		if (!load_definition(round, id, last_id, &latest, error))
			return false;
		if (!round->heading)
			break;
		if (!play_definition(round, latest, error))
			return false;
	}
	return report_gaps(round, now, error);
}

bool follow_round(struct follower *follower, struct outlet *outlet, struct error *error)
{
	struct round round = { .sink = { .begin = begin_tick, .row = add_row, .end = end_tick },
			       .follower = follower,
			       .outlet = outlet,
			       .selector.name = follower->name };

	round.walk.database = &round.database;

	bool good = play_name(&round, error);

	walk_free(&round.walk);
	cold_close(round.cold);
	free(round.heading);
	database_close(&round.database);
	return good;
}
