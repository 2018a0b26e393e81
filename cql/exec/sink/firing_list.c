#include "cql/exec/sink/firing_list.h"

#include <endian.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/state/checkpoint_version.h"
#include "cql/types/arena.h"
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
	bool good = buffer_extend(key, 0, budget, error); /* an alert may have no key, and a hash table takes no NULL */

	for (size_t i = EVENT_COLUMNS; good && i < heading->count; i++)
		good = heading->columns[i].role != ROLE_KEY || event_put_value(key, &event[i], budget, error);
	return good;
}

/* The changes are played once to find each group's latest. Then the base and they are played to pass on those that
 * still stand. */
struct update {
	struct sink sink;
	const struct heading *heading;
	struct budget budget; /* has no limit: the list is smaller than the alert's groups, which have one */
	struct buffer key;
	struct hash_table latest; /* the id of each group's last new event */
	struct sink *next;
};

static bool make_key(struct update *update, const struct value *event, struct error *error)
{
	update->key.size = 0;
	return event_put_group(&update->key, update->heading, event, &update->budget, error);
}

static bool note_latest(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct update *update = CONTAINER_OF(sink, struct update, sink);
	struct entry *group = make_key(update, event, error)
				      ? hash_table_enter(&update->latest, update->key.bytes, update->key.size, error)
				      : NULL;

	(void)grade;
	if (group)
		group->words[0] = event[EVENT_ID].integer;
	return group;
}

static bool keep_if_firing(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct update *update = CONTAINER_OF(sink, struct update, sink);

	if (!make_key(update, event, error))
		return false;

	const struct entry *group = hash_table_find(&update->latest, update->key.bytes, update->key.size);

	return !event_says_firing(event) || (group && group->words[0] != event[EVENT_ID].integer) ||
	       update->next->row(update->next, event, grade, error);
}

/* The seed depends on every key, so nobody can choose keys that collide. */
bool firing_play(const struct firing *firing, const struct heading *heading, struct sink *sink, struct error *error)
{
	struct update update = {
		.sink = { .begin = sink_skip_begin, .row = note_latest, .end = sink_skip_end },
		.heading = heading,
		.budget.limit = SIZE_MAX,
		.latest = { .word_count = 1,
			    .seed = XXH3_64bits(firing->changes.bytes, firing->changes.size),
			    .budget = &update.budget },
		.next = sink,
	};

	if (!firing->known)
		return true;

	bool good = block_play(firing->changes.bytes, firing->changes.size, heading, &update.sink, error);

	update.sink.row = keep_if_firing;
	good = good && block_play(firing->base.bytes, firing->base.size, heading, &update.sink, error) &&
	       block_play(firing->changes.bytes, firing->changes.size, heading, &update.sink, error);
	hash_table_free(&update.latest);
	free(update.key.bytes);
	return good;
}

static bool add_bytes(struct buffer *buffer, const void *bytes, size_t size, struct error *error)
{
	uint8_t *to = buffer_extend(buffer, size, &(struct budget){ .limit = SIZE_MAX }, error);

	if (to && size)
		memcpy(to, bytes, size);
	return to;
}

/* The base is made anew once saving the changes has cost as much as saving it would. */
bool firing_apply(struct firing *firing, const struct heading *heading, const uint8_t *events, size_t size,
		  struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct recorder list;

	if (!firing->known)
		firing->changes.size = 0; /* of a list whose base was lost */
	firing->known = true;
	recorder_start(&list, heading->count, &budget);

	bool good = add_bytes(&firing->changes, events, size, error) &&
		    list.sink.begin(&list.sink, &(struct tick){ 0 }, error) &&
		    firing_play(firing, heading, &list.sink, error) && list.sink.end(&list.sink, error);

	firing->count = list.pending.rows;
	firing->rewritten += firing->changes.size;
	if (!good || (firing->base_saved && firing->rewritten < list.bytes.size)) {
		recorder_free(&list);
		return good;
	}
	firing_free(firing);
	*firing = (struct firing){ .base = list.bytes,
				   .count = list.pending.rows,
				   .base_sum = XXH3_64bits(list.bytes.bytes, list.bytes.size),
				   .known = true };
	return true;
}

/* The string of PIECE_FIRING_CHANGES is this, lowest byte first, and then the changes. */
struct changes_head {
	uint64_t count, base_sum;
};

static bool replace_piece(struct checkpoint *checkpoint, int64_t piece, const struct buffer *string,
			  struct error *error)
{
	return checkpoint->drop(checkpoint, piece, error) &&
	       checkpoint_append(checkpoint, 0, piece, string->bytes, string->size, error);
}

bool firing_save(struct firing *firing, struct checkpoint *checkpoint, struct error *error)
{
	struct changes_head head = { .count = htole64(firing->count), .base_sum = htole64(firing->base_sum) };
	struct buffer string = { 0 };
	bool good = add_bytes(&string, &head, sizeof head, error) &&
		    add_bytes(&string, firing->changes.bytes, firing->changes.size, error) &&
		    replace_piece(checkpoint, PIECE_FIRING_CHANGES, &string, error) &&
		    (firing->base_saved || (checkpoint_save_version(checkpoint, error) &&
					    replace_piece(checkpoint, PIECE_FIRING, &firing->base, error)));

	firing->base_saved = good;
	free(string.bytes);
	return good;
}

bool firing_restore(struct firing *firing, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	struct changes_head head;

	if (!checkpoint_verify(0, piece, bytes, &size))
		return true;
	if (piece == PIECE_FIRING_CHANGES) {
		firing->changes.size = 0;
		return add_bytes(&firing->changes, bytes, size, error);
	}
	if (firing->known || firing->changes.size < sizeof head)
		return true;
	memcpy(&head, firing->changes.bytes, sizeof head);
	if (le64toh(head.base_sum) != XXH3_64bits(bytes, size))
		return true;
	firing->changes.size -= sizeof head;
	memmove(firing->changes.bytes, firing->changes.bytes + sizeof head, firing->changes.size);
	firing->count = le64toh(head.count);
	firing->base_sum = le64toh(head.base_sum);
	firing->known = firing->base_saved = true;
	return add_bytes(&firing->base, bytes, size, error);
}

void firing_free(struct firing *firing)
{
	free(firing->base.bytes);
	free(firing->changes.bytes);
	*firing = (struct firing){ 0 };
}
