#include "userspace/export/alerts_firing.h"

#include <stdlib.h>

#include "cql/types/random.h"
#include "cql/types/tuple.h"

static bool add_to_key(struct alerts_firing *firing, const struct value *value, struct error *error)
{
	size_t room = TUPLE_VALUE_SIZE + (value->type == TYPE_TEXT ? value->text.length : 0);
	uint8_t *at = buffer_extend(&firing->key, room, &firing->budget, error);

	if (at)
		firing->key.size = (size_t)(tuple_put(at, value) - firing->key.bytes);
	return at;
}

static bool make_key(struct alerts_firing *firing, const struct event *event, struct error *error)
{
	struct value definition = value_integer(TYPE_INT, event->definition);

	firing->key.size = 0;

	bool good = add_to_key(firing, &definition, error);

	for (size_t i = EVENT_COLUMNS; good && i < event->heading->count; i++)
		good = event->heading->columns[i].role != ROLE_KEY || add_to_key(firing, &event->values[i], error);
	return good;
}

static bool is_firing(struct tally_sieve *sieve, const struct entry *entry)
{
	(void)sieve;
	return entry->words[0];
}

static bool note(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts_firing *firing = (struct alerts_firing *)visitor;

	if (!event->registered)
		return true;
	if (!make_key(firing, event, error))
		return false;

	struct entry *entry = tally_enter(&firing->groups, firing->key.bytes, firing->key.size, error);

	if (!entry)
		return false;
	entry->words[0] = event_is_firing(event) ? event->values[EVENT_ID].integer : 0;
	firing->resolved += !entry->words[0];
	/* Memory follows the groups that were firing at one time, not all that ever did. */
	if (2 * firing->resolved < firing->groups.count + 1024)
		return true;
	firing->resolved = 0;
	return tally_sift(&firing->groups, &(struct tally_sieve){ is_firing }, error);
}

bool alerts_firing_find(struct alerts_firing *firing, const char *state_dir, int64_t last, struct error *error)
{
	*firing = (struct alerts_firing){ { note },
					  .budget.limit = SIZE_MAX,
					  .groups = { .word_count = 1, .budget = &firing->budget } };
	firing->groups.seed = random_u64();
	return events_read(&(struct event_reader){ .state_dir = state_dir }, last, &firing->visitor, error);
}

bool alerts_firing_test(struct alerts_firing *firing, const struct event *event, bool *active, struct error *error)
{
	*active = false;
	if (!firing->groups.count)
		return true;
	if (!make_key(firing, event, error))
		return false;

	const struct entry *entry = tally_find(&firing->groups, firing->key.bytes, firing->key.size);

	*active = entry && entry->words[0] == event->values[EVENT_ID].integer;
	return true;
}

void alerts_firing_free(struct alerts_firing *firing)
{
	if (firing->groups.budget)
		tally_free(&firing->groups);
	free(firing->key.bytes);
}
