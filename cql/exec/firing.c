#include "cql/exec/firing.h"

#include <stdlib.h>

#include "cql/exec/checkpoint.h"
#include "cql/types/tuple.h"

bool event_says_firing(const struct value *event)
{
	struct value firing = value_string("firing");

	return !value_compare(&event[EVENT_STATE], &firing);
}

bool event_put_value(struct buffer *tuple, const struct value *value, struct budget *budget, struct error *error)
{
	size_t room = TUPLE_VALUE_SIZE + (value->type == TYPE_TEXT ? value->text.length : 0);
	uint8_t *to = buffer_extend(tuple, room, budget, error);

	if (to)
		tuple->size = (size_t)(tuple_put(to, value) - tuple->bytes);
	return to;
}

bool event_put_group(struct buffer *key, const struct heading *heading, const struct value *event,
		     struct budget *budget, struct error *error)
{
	bool good = buffer_extend(key, 0, budget, error); /* an alert may have no key, and a tally takes no NULL */

	for (size_t i = EVENT_COLUMNS; good && i < heading->count; i++)
		good = heading->columns[i].role != ROLE_KEY || event_put_value(key, &event[i], budget, error);
	return good;
}

/* The new events are played once to find each group's latest. Then the list and they are played to keep those that
 * still stand. */
struct update {
	struct sink sink;
	const struct heading *heading;
	struct budget budget; /* has no limit: the list is smaller than the alert's groups, which have one */
	struct buffer key;
	struct tally latest; /* the id of each group's last new event */
	struct recorder kept;
};

static bool make_key(struct update *update, const struct value *event, struct error *error)
{
	update->key.size = 0;
	return event_put_group(&update->key, update->heading, event, &update->budget, error);
}

static bool note_latest(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct update *update = (struct update *)sink;
	struct entry *group = make_key(update, event, error)
				      ? tally_enter(&update->latest, update->key.bytes, update->key.size, error)
				      : NULL;

	(void)grade;
	if (group)
		group->words[0] = event[EVENT_ID].integer;
	return group;
}

static bool keep_if_firing(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct update *update = (struct update *)sink;

	if (!make_key(update, event, error))
		return false;

	const struct entry *group = tally_find(&update->latest, update->key.bytes, update->key.size);

	return !event_says_firing(event) || (group && group->words[0] != event[EVENT_ID].integer) ||
	       update->kept.sink.row(&update->kept.sink, event, grade, error);
}

bool firing_apply(struct firing *firing, const struct heading *heading, const uint8_t *events, size_t size,
		  uint64_t seed, struct error *error)
{
	struct update update = {
		.sink = { .begin = sink_skip_begin, .row = note_latest, .end = sink_skip_end },
		.heading = heading,
		.budget.limit = SIZE_MAX,
		.latest = { .word_count = 1, .seed = seed, .budget = &update.budget },
	};
	struct sink *kept = &update.kept.sink;

	recorder_start(&update.kept, heading->count, &update.budget);

	bool good = block_play(events, size, heading, &update.sink, error);

	update.sink.row = keep_if_firing;
	good = good && kept->begin(kept, &(struct tick){ 0 }, error) &&
	       firing_play(firing, heading, &update.sink, error) &&
	       block_play(events, size, heading, &update.sink, error) && kept->end(kept, error);
	if (good) {
		firing_free(firing);
		*firing = (struct firing){ .events = update.kept.bytes,
					   .count = update.kept.pending.rows,
					   .known = true };
	} else {
		recorder_free(&update.kept);
	}
	tally_free(&update.latest);
	free(update.key.bytes);
	return good;
}

/* The string is the count, and then the events. */
bool firing_save(const struct firing *firing, struct keeper *keeper, struct error *error)
{
	size_t size = sizeof firing->count + firing->events.size;
	uint8_t *string = malloc(size);

	if (!string)
		return error_no_memory(error);
	memcpy(string, &firing->count, sizeof firing->count);
	if (firing->events.size)
		memcpy(string + sizeof firing->count, firing->events.bytes, firing->events.size);

	bool good = checkpoint_save_version(keeper, error) && keeper->drop(keeper, PIECE_FIRING, error) &&
		    checkpoint_append(keeper, 0, PIECE_FIRING, string, size, error);

	free(string);
	return good;
}

bool firing_restore(struct firing *firing, const uint8_t *bytes, size_t size, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };

	firing_free(firing);
	if (!checkpoint_verify(0, PIECE_FIRING, bytes, &size) || size < sizeof firing->count)
		return true;
	if (!buffer_extend(&firing->events, size - sizeof firing->count, &budget, error))
		return false;
	memcpy(&firing->count, bytes, sizeof firing->count);
	memcpy(firing->events.bytes, bytes + sizeof firing->count, firing->events.size);
	firing->known = true;
	return true;
}

void firing_free(struct firing *firing)
{
	free(firing->events.bytes);
	*firing = (struct firing){ 0 };
}
