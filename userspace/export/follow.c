/* Blocks are walked in order of time, but a clock that is set back stores new ones among the old, and a power cut can
 * take back the latest, whose ids are then used again. So the position holds:
 *
 *   origin     when the definition was made; 0 before any, and then only `time` counts
 *   time, id   the latest place that has been sent
 *   seen       every block up to that place has been sent, unless its id is above this
 *   told       the losses up to this time have been reported
 */
#include "userspace/export/follow.h"

#include <stdlib.h>
#include <sys/param.h>

#include "userspace/store/block_table.h"
#include "userspace/store/cold/cold_block.h"
#include "userspace/store/read/gaps.h"
#include "userspace/store/read/open_reader.h"

/* A view or a stream has no answers. */
#define ANSWERS_AS_NAME "name = ?1 AND length(heading) > 1 AND NOT definition_is_view(text)"

struct round {
	struct sink sink;
	struct follower *follower;
	struct outlet *outlet;
	struct database database;
	struct lineage lineage;
	struct walk walk;
	int64_t last_block; /* later ones wait for the next round */

	/* The definition under way. */
	int64_t query, made;
	struct heading *heading;
	struct cold_reader *cold;
	struct place sent; /* as the position had it at the start */
	int64_t seen;
	struct place added; /* the last block that the outlet has all of */

	struct followed_row row;
	bool has_rows; /* the tick under way */
	struct {
		size_t count;
		int64_t first_end, last_end;
	} empty; /* inexact windows with no row */
};

static void tell_lost(struct follower *follower, int64_t from, int64_t to, const char *reason)
{
	char first[VALUE_TEXT_SIZE], last[VALUE_TEXT_SIZE];

	follower->incomplete = true;
	notices_say(follower->notices, "%s: the windows from %s to %s are lost: %s", follower->name,
		    time_text(from, first), time_text(to, last), reason);
}

static void tell_empty(struct round *round)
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
	struct position *position = &round->follower->position;

	if (!round->outlet->flush(round->outlet, latest, error))
		return false;
	tell_empty(round);
	if (!place_is_after(round->added, round->sent))
		return true;
	position->origin = round->made;
	position->time = round->added.last_end;
	position->id = round->added.id;
	position->seen = round->last_block;
	round->follower->told_replaced = false;
	return position_save(position, error);
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct round *round = (struct round *)sink;

	(void)error;
	round->row.tick = *tick;
	if (!round->heading->windowed)
		round->row.tick.start = TICK_NO_START;
	round->has_rows = false;
	return true;
}

static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct round *round = (struct round *)sink;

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
	struct round *round = (struct round *)sink;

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

/* The blocks up to `passed` have been played, perhaps just before they went into this one. */
static bool wants_tick(const struct round *round, const struct cold_tick *tick, struct place passed)
{
	struct place place = { tick->last_end, tick->id };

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
			round->added = (struct place){ tick->last_end, tick->id };
	}
	return true;
}

/* Plays the block that the walk has come to. */
static bool play_block(struct round *round, struct place passed, struct error *error)
{
	struct walk *walk = &round->walk;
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
		tell_lost(round->follower, answers->start, answers->place.last_end,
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

/* If it is called while the walk is held, nothing can have expired between this and the block that was found. */
static bool find_expired(struct round *round, int64_t *expired, struct error *error)
{
	return database_integer(&round->database, "SELECT max(expired) FROM queries WHERE name = ?1",
				SQL_ARGUMENTS(SQL_TEXT(round->lineage.name)), expired, error);
}

/* What the outlet holds may never arrive, so it counts as unsent until the position says otherwise. */
static bool tell_expired(struct round *round, int64_t expired, struct error *error)
{
	struct follower *follower = round->follower;
	struct position *position = &follower->position;

	if (place_is_after(round->added, round->sent) && expired > MAX(position->time, position->told) &&
	    !flush(round, false, error))
		return false;

	int64_t known = MAX(position->time, position->told);

	if (expired <= known)
		return true;
	tell_lost(follower, known, expired, "they expired before they were sent; see max_history in pktqld(8)");
	position->told = expired;
	return position_save(position, error);
}

/* Whether the last block that was sent is still stored, or has gone only by expiring. */
static bool find_sent(struct round *round, bool *kept, struct error *error)
{
	struct walk *walk = &round->walk;
	struct cold_contents contents = { 0 };
	int64_t expired = 0;

	if (!walk_to(walk, round->query, (struct place){ round->sent.last_end, round->sent.id - 1 }, error) ||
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

/* Ids are consecutive. If any new one is missing it may be inside any cold block, and all their summaries are read. */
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
		*start = (struct place){ end, 0 };
	return true;
}

static bool find_start(struct round *round, struct place *start, struct error *error)
{
	const struct position *position = &round->follower->position;
	bool resumes = position->origin && position->origin == round->made, kept = false;

	round->seen = INT64_MAX;
	round->added = (struct place){ INT64_MIN, 0 };
	*start = round->sent = resumes ? (struct place){ position->time, position->id }
				       : (struct place){ position->origin ? 0 : position->time, INT64_MAX };
	if (!resumes)
		return true;
	if (!find_sent(round, &kept, error))
		return false;
	if (kept) {
		round->seen = position->seen;
		return round->seen >= round->last_block || find_earliest(round, start, error);
	}
	/* The daemon will answer again, from part of their packets, windows that have been sent whole. */
	start->id = round->sent.id = INT64_MAX;
	return true;
}

/* What expired before the first round was never this export's to send. Whatever expires after it is lost. */
static bool note_beginning(struct round *round, struct error *error)
{
	struct position *position = &round->follower->position;
	int64_t expired = 0;
	char text[VALUE_TEXT_SIZE];

	if (position->time || position->told)
		return true;
	if (!find_expired(round, &expired, error))
		return false;
	if (expired)
		notices_say(round->follower->notices, "%s: the windows up to %s have expired, and cannot be sent",
			    round->follower->name, time_text(expired, text));
	position->told = expired ? expired : round->made;
	return position_save(position, error);
}

static bool play_definition(struct round *round, bool latest, struct error *error)
{
	struct position *position = &round->follower->position;
	struct walk *walk = &round->walk;
	struct place place;

	if (!note_beginning(round, error) || !find_start(round, &place, error) ||
	    !round->outlet->define(round->outlet, round->heading, round->made, latest, error))
		return false;
	for (bool more = true; more; place = walk->answers.place) {
		int64_t expired = 0;

		if (cancel_has_come(round->follower->cancel))
			return error_set(error, ERROR_INCOMPLETE, "stopped before all was sent");
		if (!walk_to(walk, round->query, place, error) || !find_expired(round, &expired, error))
			return false;
		more = walk->found;
		if (expired > MAX(position->time, position->told)) {
			walk_release(walk);
			walk->answers.place = place; /* it looks again */
			more = true;
			if (!tell_expired(round, expired, error))
				return false;
		} else if (more && !play_block(round, place, error)) {
			return false;
		}
	}
	if (!flush(round, latest, error))
		return false;
	if (position->origin != round->made)
		return true;
	position->seen = round->last_block;
	/* That is worth a save of its own only if all that was sent lay among older blocks. */
	return !round->added.id || place_is_after(round->added, round->sent) || position_save(position, error);
}

/* Takes up the first definition whose id is `id` or more. It is `latest` unless another had been made when the round
 * began, and so all its answers are within the round. */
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
			     SQL_ARGUMENTS(SQL_TEXT(round->lineage.name), SQL_INTEGER(id), SQL_INTEGER(last_id)), &row,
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

struct gap_teller {
	struct gaps_visitor visitor;
	struct follower *follower;
	int64_t from, limit;
};

static bool tell_gap(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error)
{
	struct gap_teller *teller = (struct gap_teller *)visitor;
	struct position *position = &teller->follower->position;

	(void)error;
	if (gap->to >= teller->limit)
		return true;
	tell_lost(teller->follower, MAX(gap->from, teller->from), gap->to, gap->reason);
	position->told = MAX(position->told, gap->to);
	return true;
}

/* A gap that reaches the present may still be growing. */
static bool tell_gaps(struct round *round, int64_t now, struct error *error)
{
	struct follower *follower = round->follower;
	struct gap_teller teller = {
		{ tell_gap }, follower, follower->position.told, follower->waits ? now : INT64_MAX
	};

	return gaps_each(&round->database, &round->lineage, teller.from, INT64_MAX, &teller.visitor, error) &&
	       (follower->position.told == teller.from || position_save(&follower->position, error));
}

static bool tell_absent(struct follower *follower, const struct error *absence, struct error *error)
{
	if (!follower->waits || absence->kind != ERROR_USAGE) {
		*error = *absence;
		return false;
	}
	if (!follower->told_absent)
		notices_say(follower->notices, "waiting: %s", absence->message);
	follower->told_absent = true;
	return true;
}

static void tell_replaced(struct follower *follower)
{
	char text[VALUE_TEXT_SIZE];

	if (!follower->told_replaced)
		notices_say(follower->notices,
			    "%s: the definition that was being sent has left the store, or the store is a new one; "
			    "any windows that it had after %s are lost",
			    follower->name, time_text(follower->position.time, text));
	follower->told_replaced = true;
}

static bool play_name(struct round *round, struct error *error)
{
	struct follower *follower = round->follower;
	struct error absence;
	sqlite3_stmt *row = NULL;

	if (!names_open(&round->database, follower->state_dir, follower->name, &absence))
		return tell_absent(follower, &absence, error);
	if (!round->database.blank &&
	    !database_select(&round->database,
			     "SELECT last_block, time, (SELECT max(id) FROM queries WHERE " ANSWERS_AS_NAME "),"
			     " (SELECT min(id) FROM queries WHERE name = ?1 AND made = ?2),"
			     " (SELECT count(*) FROM queries WHERE name = ?1) FROM marks",
			     SQL_ARGUMENTS(SQL_TEXT(follower->name), SQL_INTEGER(follower->position.origin)), &row,
			     error))
		return false;

	int64_t now = row ? sqlite3_column_int64(row, 1) : 0, last_id = row ? sqlite3_column_int64(row, 2) : 0;
	int64_t id = row ? sqlite3_column_int64(row, 3) : 0;
	bool defined = row && sqlite3_column_int(row, 4);

	round->last_block = row ? sqlite3_column_int64(row, 0) : 0;
	sqlite3_reset(row);
	if (follower->position.origin && !id)
		tell_replaced(follower);
	if (!last_id) {
		if (defined)
			error_set(&absence, ERROR_USAGE, "'%s' is a view or a stream, which has no stored answers",
				  follower->name);
		else
			names_refuse(&round->database, follower->name, &absence);
		return tell_absent(follower, &absence, error);
	}
	follower->told_absent = false;
	for (bool latest = false; !latest; id = round->query + 1) {
		if (!load_definition(round, id, last_id, &latest, error))
			return false;
		if (!round->heading)
			break;
		if (!play_definition(round, latest, error))
			return false;
	}
	return tell_gaps(round, now, error);
}

bool follow_round(struct follower *follower, struct outlet *outlet, struct error *error)
{
	struct round round = { { begin_tick, add_row, end_tick }, follower, outlet, .lineage.name = follower->name };

	round.walk.database = &round.database;

	bool good = play_name(&round, error);

	walk_free(&round.walk);
	cold_close(round.cold);
	free(round.heading);
	database_close(&round.database);
	return good;
}

/* It is saved at once, so that after a restart `--from now` does not pass over what came meanwhile. */
bool follow_open(struct follower *follower, const char *position_path, int64_t from, struct error *error)
{
	struct position *position = &follower->position;

	if (!position_open(position, position_path, error))
		return false;
	if (!position->fresh)
		return true;
	position->time = position->told = from;
	return position_save(position, error);
}

void follow_close(struct follower *follower)
{
	position_close(&follower->position);
}
