#include "userspace/store/write/commit_batch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "userspace/store/write/batch_changes.h"

#define TOO_FAST "they came faster than they could be stored"

#define append(batch, list, type, error) ((type *)buffer_extend(&(batch)->list, sizeof(type), &(batch)->budget, error))

struct batch *batch_new(size_t answer_room, struct error *error)
{
	struct batch *batch = malloc(sizeof *batch);

	if (batch)
		*batch = (struct batch){ .budget.limit = SIZE_MAX, .answer_room = answer_room };
	else
		error_no_memory(error);
	return batch;
}

static void free_added(struct added_query *added)
{
	free((char *)added->query.name);
	free((char *)added->query.text);
	free(added->heading.bytes);
}

void batch_free(struct batch *batch)
{
	if (!batch)
		return;
	changes_for_each(struct waiting_answers, answers, batch->answers)
		block_release(answers->block);
	changes_for_each(struct added_query, added, batch->added)
		free_added(added);
	changes_for_each(struct piece_change, change, batch->pieces)
		free(change->strings.bytes);
	free(batch->added.bytes);
	free(batch->ended.bytes);
	free(batch->answers.bytes);
	free(batch->quiet.bytes);
	free(batch->gaps.bytes);
	free(batch->dropped.bytes);
	free(batch->pieces.bytes);
	free(batch);
}

void batch_set_marks(struct batch *batch, const struct marks *marks)
{
	batch->marks = *marks;
	batch->marked = true;
}

static bool copy_bytes(struct batch *batch, struct buffer *to, const uint8_t *bytes, size_t size, struct error *error)
{
	uint8_t *room = buffer_extend(to, size, &batch->budget, error);

	if (room && size)
		memcpy(room, bytes, size);
	return room;
}

static bool put_query(struct batch *batch, const struct stored_query *query, const struct buffer *heading,
		      struct error *error)
{
	struct added_query copy = { .query = *query }, *place = NULL;

	copy.query.name = strdup(query->name);
	copy.query.text = strdup(query->text);
	if (copy.query.name && copy.query.text &&
	    copy_bytes(batch, &copy.heading, heading->bytes, heading->size, error)) {
		changes_for_each(struct added_query, added, batch->added)
			if (added->query.id == query->id)
				place = added;
		if (place)
			free_added(place);
		else
			place = append(batch, added, struct added_query, error);
	}
	if (!place) {
		free_added(&copy);
		return error_no_memory(error);
	}
	*place = copy;
	batch->last_id = MAX(batch->last_id, query->id);
	return true;
}

bool batch_add_query(struct batch *batch, const struct stored_query *query, const struct heading *heading,
		     struct error *error)
{
	struct buffer bytes = { 0 };
	bool good = heading_encode(heading, &bytes, &batch->budget, error) && put_query(batch, query, &bytes, error);

	buffer_free(&bytes, &batch->budget);
	return good;
}

/* Removes the batch's own changes to those pieces, and the ranges that lie within them. */
static void forget_pieces(struct batch *batch, struct dropped_pieces range)
{
	struct piece_change *changes = (struct piece_change *)batch->pieces.bytes;
	struct dropped_pieces *ranges = (struct dropped_pieces *)batch->dropped.bytes;
	size_t count = 0;

	changes_for_each(struct piece_change, change, batch->pieces) {
		if (change->query == range.query && change->piece >= range.first && change->piece <= range.last)
			buffer_free(&change->strings, &batch->budget);
		else
			changes[count++] = *change;
	}
	batch->pieces.size = count * sizeof *changes;
	count = 0;
	changes_for_each(struct dropped_pieces, other, batch->dropped)
		if (other->query != range.query || other->first < range.first || other->last > range.last)
			ranges[count++] = *other;
	batch->dropped.size = count * sizeof *ranges;
}

bool batch_end_query(struct batch *batch, int64_t query, struct error *error)
{
	struct ended_query *ended = append(batch, ended, struct ended_query, error);

	if (!ended)
		return false;
	*ended = (struct ended_query){ .id = query };
	forget_pieces(batch, (struct dropped_pieces){ .query = query, .first = INT64_MIN, .last = INT64_MAX });
	return true;
}

/* An open gap joins a later one even if they do not touch, as no answer lies between. */
static bool put_gap(struct batch *batch, const struct waiting_gap *new, struct error *error)
{
	changes_for_each(struct waiting_gap, old, batch->gaps) {
		bool touches = old->gap.from <= new->gap.to &&new->gap.from <= old->gap.to;

		if (old->gap.query != new->gap.query || old->lost != new->lost ||
		    strcmp(old->gap.reason, new->gap.reason) != 0 || !(touches || (old->open && new->open)))
			continue;
		old->gap.from = MIN(old->gap.from, new->gap.from);
		old->gap.to = MAX(old->gap.to, new->gap.to);
		old->open |= new->open;
		return true;
	}

	struct waiting_gap *place = append(batch, gaps, struct waiting_gap, error);

	if (place)
		*place = *new;
	return place;
}

bool batch_add_gap(struct batch *batch, const struct stored_gap *gap, struct error *error)
{
	return put_gap(batch, &(struct waiting_gap){ .gap = *gap }, error);
}

static bool lose_answers(struct batch *batch, int64_t query, const struct block *block, const char *reason,
			 struct error *error)
{
	struct waiting_gap lost = { .gap = { .query = query, .from = block->start, .to = block->last_end },
				    .lost = true,
				    .open = true };

	snprintf(lost.gap.reason, sizeof lost.gap.reason, "%s", reason);
	return put_gap(batch, &lost, error);
}

static size_t room_taken(const struct waiting_answers *answers)
{
	return answers->block->size + sizeof *answers + sizeof *answers->block;
}

static bool has_events(const struct batch *batch, int64_t query)
{
	changes_for_each(struct waiting_answers, answers, batch->answers)
		if (answers->events && answers->query == query)
			return true;
	return false;
}

/* No answer then lies between the gaps of a query with no events, so those are joined anew. */
static bool lose_all_but_events(struct batch *batch, const char *reason, struct error *error)
{
	struct waiting_answers *kept = (struct waiting_answers *)batch->answers.bytes;
	struct buffer gaps = batch->gaps;
	size_t count = 0;
	bool good = true;

	batch->gaps = (struct buffer){ 0 };
	changes_for_each(struct waiting_gap, gap, gaps) {
		gap->open |= gap->lost && !has_events(batch, gap->gap.query);
		good = good && put_gap(batch, gap, error);
	}
	buffer_free(&gaps, &batch->budget);
	changes_for_each(struct waiting_answers, answers, batch->answers) {
		if (answers->events) {
			kept[count++] = *answers;
			continue;
		}
		good = good && lose_answers(batch, answers->query, answers->block, reason, error);
		batch->answer_size -= room_taken(answers);
		block_release(answers->block);
	}
	batch->answers.size = count * sizeof *kept;
	batch->quiet.size = 0;
	return good;
}

static bool keep_answers(struct batch *batch, const struct waiting_answers *answers, struct error *error)
{
	struct waiting_answers *place = append(batch, answers, struct waiting_answers, error);

	if (!place)
		return false;
	*place = *answers;
	block_hold(answers->block);
	batch->answer_size += room_taken(answers);
	changes_for_each(struct waiting_gap, gap, batch->gaps)
		gap->open &= gap->gap.query != answers->query;
	return true;
}

static bool note_quiet(struct batch *batch, struct quiet_answer new, struct error *error)
{
	struct quiet_answer *place = NULL;

	changes_for_each(struct quiet_answer, old, batch->quiet)
		place = old->query == new.query ? old : place;
	place = place ? place : append(batch, quiet, struct quiet_answer, error);
	if (place)
		*place = new;
	return place;
}

static size_t room_of_events(const struct batch *batch)
{
	size_t size = 0;

	changes_for_each(struct waiting_answers, answers, batch->answers)
		size += answers->events ? room_taken(answers) : 0;
	return size;
}

struct holder {
	int64_t query;
	size_t size; /* of its events that wait */
	struct waiting_answers *latest;
};

/* Finds how much one alert's events take, and which alert's take most. */
static bool weigh_events(struct batch *batch, struct holder *own, struct holder *most, struct error *error)
{
	struct buffer holders = { 0 };

	changes_for_each(struct waiting_answers, answers, batch->answers) {
		struct holder *holder = NULL;

		if (!answers->events)
			continue;
		changes_for_each(struct holder, known, holders)
			holder = known->query == answers->query ? known : holder;
		if (!holder) {
			holder = (struct holder *)buffer_extend(&holders, sizeof *holder, &batch->budget, error);
			if (!holder) {
				buffer_free(&holders, &batch->budget);
				return false;
			}
			*holder = (struct holder){ .query = answers->query };
		}
		holder->size += room_taken(answers);
		holder->latest = answers;
		*own = holder->query == own->query ? *holder : *own;
		*most = holder->size > most->size ? *holder : *most;
	}
	buffer_free(&holders, &batch->budget);
	return true;
}

/* Gives up the latest events of other alerts, for as long as one of them holds more than the new events' alert would.
 */
static bool share_event_room(struct batch *batch, const struct waiting_answers *new, const char *reason,
			     struct error *error)
{
	while (room_of_events(batch) + new->block->size > batch->answer_room) {
		struct holder own = { .query = new->query }, most = { 0 };

		if (!weigh_events(batch, &own, &most, error))
			return false;
		if (!most.latest || most.size <= own.size + room_taken(new))
			break;
		if (!lose_answers(batch, most.query, most.latest->block, reason, error))
			return false;
		batch->answer_size -= room_taken(most.latest);
		block_release(most.latest->block);
		batch->answers.size -= sizeof *most.latest;
		memmove(most.latest, most.latest + 1,
			(size_t)(batch->answers.bytes + batch->answers.size - (uint8_t *)most.latest));
	}
	return true;
}

/* The size of the largest answer, with the one offered, if it would take over half of the room; else 0. It is in memory
 * already, and could otherwise never be stored, so it does not count. */
static size_t one_large_answer(const struct batch *batch, size_t offered)
{
	const struct waiting_answers *waiting = (const struct waiting_answers *)batch->answers.bytes;
	size_t largest = offered;

	for (size_t i = 0; i < batch->answers.size / sizeof *waiting; i++)
		largest = MAX(largest, waiting[i].block->size);
	return largest > batch->answer_room / 2 ? largest : 0;
}

static bool offer_answers(struct batch *batch, const struct waiting_answers *answers, const char *reason,
			  struct error *error)
{
	size_t size = answers->block->size;

	if (answers->events && batch->answer_size + size > batch->answer_room &&
	    !share_event_room(batch, answers, reason, error))
		return false;
	if (answers->events && batch->answer_size + size > batch->answer_room &&
	    room_of_events(batch) + size <= batch->answer_room && !lose_all_but_events(batch, reason, error))
		return false;
	if (batch->answer_size + size > batch->answer_room &&
	    (answers->events || batch->answer_size + size > batch->answer_room + one_large_answer(batch, size)))
		return lose_answers(batch, answers->query, answers->block, reason, error);
	return keep_answers(batch, answers, error);
}

bool batch_add_answers(struct batch *batch, int64_t query, uint64_t sequence, struct block *block, struct error *error)
{
	if (!block->rows && block->quality == QUALITY_EXACT)
		return note_quiet(batch, (struct quiet_answer){ .query = query, .end = block->last_end }, error);
	return offer_answers(batch, &(struct waiting_answers){ .query = query, .sequence = sequence, .block = block },
			     TOO_FAST, error);
}

bool batch_add_events(struct batch *batch, int64_t query, uint64_t sequence, struct block *block, struct error *error)
{
	struct waiting_answers events = { .query = query, .sequence = sequence, .block = block, .events = true };

	return offer_answers(batch, &events, TOO_FAST, error);
}

bool batch_has_lost(const struct batch *batch, int64_t query)
{
	changes_for_each(struct waiting_gap, gap, batch->gaps)
		if (gap->lost && gap->gap.query == query)
			return true;
	return false;
}

/* Finds or makes it. */
static struct piece_change *change_of(struct batch *batch, int64_t query, int64_t piece, struct error *error)
{
	struct piece_change *changes = (struct piece_change *)batch->pieces.bytes;
	size_t count = changes_count(struct piece_change, batch->pieces), low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		struct piece_change *change = &changes[middle];

		if (change->query == query && change->piece == piece)
			return change;
		if (change->query < query || (change->query == query && change->piece < piece))
			low = middle + 1;
		else
			high = middle;
	}
	if (!append(batch, pieces, struct piece_change, error))
		return NULL;
	changes = (struct piece_change *)batch->pieces.bytes;
	memmove(changes + low + 1, changes + low, (count - low) * sizeof *changes);
	changes[low] = (struct piece_change){ .query = query, .piece = piece };
	return &changes[low];
}

bool batch_append_piece(struct batch *batch, int64_t query, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error)
{
	struct piece_change *change = change_of(batch, query, piece, error);
	uint8_t *to = change ? buffer_extend(&change->strings, sizeof size + size, &batch->budget, error) : NULL;

	if (!to)
		return false;
	memcpy(to, &size, sizeof size);
	if (size)
		memcpy(to + sizeof size, bytes, size);
	return true;
}

bool batch_drop_piece(struct batch *batch, int64_t query, int64_t piece, struct error *error)
{
	struct piece_change *change = change_of(batch, query, piece, error);

	if (!change)
		return false;
	change->dropped = true;
	buffer_free(&change->strings, &batch->budget);
	return true;
}

bool batch_drop_pieces(struct batch *batch, int64_t query, int64_t first, int64_t last, struct error *error)
{
	struct dropped_pieces range = { .query = query, .first = first, .last = last };

	forget_pieces(batch, range);
	changes_for_each(struct dropped_pieces, known, batch->dropped) {
		if (known->query == query && known->first == first) {
			known->last = MAX(known->last, last);
			return true;
		}
	}

	struct dropped_pieces *place = append(batch, dropped, struct dropped_pieces, error);

	if (place)
		*place = range;
	return place;
}

bool batch_move_answers(struct batch *batch, struct batch *from, uint64_t sequence, struct error *error)
{
	bool good = true;

	changes_for_each(struct waiting_answers, answers, from->answers) {
		answers->sequence = sequence;
		good = good && offer_answers(batch, answers, TOO_FAST, error);
		block_release(answers->block);
	}
	changes_for_each(struct quiet_answer, quiet, from->quiet)
		good = good && note_quiet(batch, *quiet, error);
	changes_for_each(struct waiting_gap, gap, from->gaps)
		good = good && put_gap(batch, gap, error);
	from->answer_size = from->answers.size = from->quiet.size = from->gaps.size = 0;
	return good;
}

size_t batch_memory(const struct batch *batch)
{
	return batch ? batch->budget.used : 0;
}

static bool append_to_batch(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
			    struct error *error)
{
	const struct batch_checkpoint *own = CONTAINER_OF(checkpoint, struct batch_checkpoint, checkpoint);

	return batch_append_piece(own->batch, own->query, piece, bytes, size, error);
}

static bool drop_from_batch(struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	const struct batch_checkpoint *own = CONTAINER_OF(checkpoint, struct batch_checkpoint, checkpoint);

	return batch_drop_piece(own->batch, own->query, piece, error);
}

struct batch_checkpoint batch_checkpoint(struct batch *batch, int64_t query)
{
	return (struct batch_checkpoint){ .checkpoint = { .append = append_to_batch, .drop = drop_from_batch },
					  .batch = batch,
					  .query = query };
}

static bool is_forgotten(const struct batch *batch, int64_t query)
{
	changes_for_each(struct ended_query, ended, batch->ended)
		if (ended->id == query)
			return ended->moot;
	return false;
}

/* Those that came and went without ever reaching the store, and have no answers waiting. */
static void forget_queries(struct batch *batch)
{
	size_t count = 0;

	changes_for_each(struct ended_query, ended, batch->ended)
		changes_for_each(struct waiting_answers, answers, batch->answers)
			ended->moot &= answers->query != ended->id;
	changes_for_each(struct quiet_answer, quiet, batch->quiet)
		if (!is_forgotten(batch, quiet->query))
			((struct quiet_answer *)batch->quiet.bytes)[count++] = *quiet;
	batch->quiet.size = count * sizeof(struct quiet_answer);
	count = 0;
	changes_for_each(struct added_query, added, batch->added) {
		if (is_forgotten(batch, added->query.id))
			free_added(added);
		else
			((struct added_query *)batch->added.bytes)[count++] = *added;
	}
	batch->added.size = count * sizeof(struct added_query);
	count = 0;
	changes_for_each(struct waiting_gap, gap, batch->gaps)
		if (!is_forgotten(batch, gap->gap.query))
			((struct waiting_gap *)batch->gaps.bytes)[count++] = *gap;
	batch->gaps.size = count * sizeof(struct waiting_gap);
	count = 0;
	changes_for_each(struct ended_query, ended, batch->ended)
		if (!ended->moot)
			((struct ended_query *)batch->ended.bytes)[count++] = *ended;
	batch->ended.size = count * sizeof(struct ended_query);
}

static bool follow_piece(struct batch *batch, const struct piece_change *later, struct error *error)
{
	if (later->dropped && !batch_drop_piece(batch, later->query, later->piece, error))
		return false;

	struct piece_change *change = change_of(batch, later->query, later->piece, error);

	return change && (!later->strings.size ||
			  copy_bytes(batch, &change->strings, later->strings.bytes, later->strings.size, error));
}

/* Does to `batch` all that was done to `later`. `reason` is for the answers that then find no room. */
static bool follow(struct batch *batch, const struct batch *later, const char *reason, struct error *error)
{
	bool good = true;

	batch->answer_room = later->answer_room;
	batch->last_id = MAX(batch->last_id, later->last_id);
	if (later->marked)
		batch_set_marks(batch, &later->marks);
	changes_for_each(struct added_query, added, later->added)
		good = good && put_query(batch, &added->query, &added->heading, error);
	changes_for_each(struct dropped_pieces, range, later->dropped)
		good = good && batch_drop_pieces(batch, range->query, range->first, range->last, error);
	changes_for_each(struct piece_change, change, later->pieces)
		good = good && follow_piece(batch, change, error);
	changes_for_each(struct waiting_answers, answers, later->answers)
		good = good && offer_answers(batch, answers, reason, error);
	changes_for_each(struct quiet_answer, quiet, later->quiet)
		good = good && note_quiet(batch, *quiet, error);
	changes_for_each(struct waiting_gap, gap, later->gaps)
		good = good && put_gap(batch, gap, error);
	changes_for_each(struct ended_query, ended, later->ended)
		good = good && batch_end_query(batch, ended->id, error);
	return good;
}

/* `failed` may have grown large, so `next` is copied into it and then they change places. */
bool batch_inherit(struct batch *next, struct batch *failed, const char *reason, struct error *error)
{
	bool good = failed->locked_out || lose_all_but_events(failed, reason, error);

	forget_queries(failed);
	good = good && follow(failed, next, reason, error);
	if (good) {
		struct batch spent = *next;

		*next = *failed;
		*failed = spent;
	}
	batch_free(failed);
	return good;
}
