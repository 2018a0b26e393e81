#include "userspace/export/alerts/alerts_firing.h"

#include <stdlib.h>

#include "cql/exec/sink/firing_list.h"
#include "cql/types/arena.h"
#include "cql/types/secure_random.h"
#include "userspace/engine/alert_events_unstored.h"

/* What is kept for each group: the id of its `firing` event, or 0 once it has resolved; and whether the firing list or
 * the event file confirms that. */
enum { FIRED, CONFIRMED, GROUP_WORDS };

static bool make_key(struct alerts_firing *firing, const struct event *event, struct error *error)
{
	struct value definition = value_integer(TYPE_INT, event->definition);

	firing->key.size = 0;
	return event_put_value(&firing->key, &definition, &firing->budget, error) &&
	       event_put_group(&firing->key, event->heading, event->values, &firing->budget, error);
}

static bool is_firing(struct hash_table_filter *filter, const struct entry *entry)
{
	(void)filter;
	return entry->words[FIRED];
}

static bool note(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct alerts_firing *firing = CONTAINER_OF(visitor, struct alerts_firing, visitor);

	if (!event->registered)
		return true;
	if (!make_key(firing, event, error))
		return false;

	struct entry *entry = hash_table_enter(&firing->groups, firing->key.bytes, firing->key.size, error);

	if (!entry)
		return false;
	entry->words[FIRED] = event_says_firing(event->values) ? event->values[EVENT_ID].integer : 0;
	firing->resolved += !entry->words[FIRED];
	/* Resolved groups are dropped now and then, so that memory depends on how many fire at once, not on how many
	 * ever did. */
	if (2 * firing->resolved < firing->groups.count + 1024)
		return true;
	firing->resolved = 0;
	return hash_table_retain(&firing->groups, &(struct hash_table_filter){ .keeps = is_firing }, error);
}

/* A pass over the firing lists and the event file. */
struct confirmation {
	struct sink sink;
	struct extra_visitor visitor;
	struct alerts_firing *firing;
	const struct extra_events *events;
	struct event_visitor *time_unused; /* or NULL */
};

static bool confirm_group(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct confirmation *pass = CONTAINER_OF(sink, struct confirmation, sink);
	struct alerts_firing *firing = pass->firing;
	struct event event = { .definition = pass->events->definition,
			       .registered = pass->events->registered,
			       .heading = pass->events->heading,
			       .values = values,
			       .grade = grade };

	if (!make_key(firing, &event, error))
		return false;

	struct entry *group = hash_table_find(&firing->groups, firing->key.bytes, firing->key.size);

	if (group && group->words[FIRED]) {
		group->words[CONFIRMED] = true;
		return true;
	}
	return !pass->time_unused || values[EVENT_ID].type != TYPE_NULL ||
	       pass->time_unused->visit(pass->time_unused, &event, error);
}

static bool confirm_groups(struct extra_visitor *visitor, const struct extra_events *events, struct error *error)
{
	struct confirmation *pass = CONTAINER_OF(visitor, struct confirmation, visitor);

	pass->events = events;
	return (!events->firing_list || hash_table_enter(&pass->firing->listed, (const uint8_t *)&events->definition,
							 sizeof events->definition, error)) &&
	       extra_events_play(events, &pass->sink, error);
}

bool alerts_firing_each_undated(struct alerts_firing *firing, struct event_visitor *visitor, struct error *error)
{
	struct confirmation pass = {
		.sink = { .begin = sink_skip_begin, .row = confirm_group, .end = sink_skip_end },
		.visitor.visit = confirm_groups,
		.firing = firing,
		.time_unused = visitor,
	};

	return events_each_extra(firing->state_dir, &pass.visitor, error);
}

bool alerts_firing_find(struct alerts_firing *firing, const char *state_dir, int64_t last, struct error *error)
{
	*firing = (struct alerts_firing){
		.visitor.visit = note,
		.state_dir = state_dir,
		.budget.limit = SIZE_MAX,
		.groups = { .word_count = GROUP_WORDS, .seed = random_u64(), .budget = &firing->budget },
		.listed.budget = &firing->budget,
	};
	return events_read(&(struct event_reader){ .state_dir = state_dir }, last, &firing->visitor, error) &&
	       alerts_firing_each_undated(firing, NULL, error);
}

bool alerts_firing_test(struct alerts_firing *firing, const struct event *event, bool *active, struct error *error)
{
	*active = false;
	if (!firing->groups.count)
		return true;
	if (!make_key(firing, event, error))
		return false;

	const struct entry *group = hash_table_find(&firing->groups, firing->key.bytes, firing->key.size);

	*active = group && group->words[FIRED] == event->values[EVENT_ID].integer &&
		  (group->words[CONFIRMED] ||
		   !hash_table_find(&firing->listed, (const uint8_t *)&event->definition, sizeof event->definition));
	return true;
}

void alerts_firing_free(struct alerts_firing *firing)
{
	if (firing->groups.budget) {
		hash_table_free(&firing->groups);
		hash_table_free(&firing->listed);
	}
	free(firing->key.bytes);
}
