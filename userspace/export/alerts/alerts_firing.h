/* Finds the groups that are firing now: those of a registered alert whose latest event is `firing`. If the alert has a
 * firing list they must be in that too, because a `resolved` event can be lost. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "userspace/engine/alert_events.h"

/* Zeroed, it can be freed. */
struct alerts_firing {
	struct event_visitor visitor;
	const char *state_dir;
	struct budget budget; /* has no limit */
	struct hash_table groups;
	struct hash_table listed; /* the definitions that have a firing list */
	size_t resolved;
	struct buffer key;
};

/* Finds the groups that were firing as of the event with id `last`. */
bool alerts_firing_find(struct alerts_firing *firing, const char *state_dir, int64_t last, struct error *error);
/* Sets `active` to whether this event fired a group that has not resolved since. */
bool alerts_firing_test(struct alerts_firing *firing, const struct event *event, bool *active, struct error *error);
/* Visits the groups that are firing although their events have expired or were lost. Their id and ts are NULL. */
bool alerts_firing_each_undated(struct alerts_firing *firing, struct event_visitor *visitor, struct error *error);
void alerts_firing_free(struct alerts_firing *firing);
