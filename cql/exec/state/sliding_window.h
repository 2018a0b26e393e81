/* The groups of a sliding window, as a queue of its panes in two stacks, so that a tick costs the same whatever the
 * range.
 *
 * A group's entry has two states: that of the panes on the back stack, and then that of those on the front one. A
 * pane's entry has a state and then its group's place. Turning a pane over to the front replaces each of its states
 * with what the group's front state will be once the pane has gone. */
#pragma once

#include "cql/exec/state/aggregate_state.h"
#include "cql/exec/state/hash_table.h"

struct sliding_window {
	const struct state_layout *layout;
	struct hash_table groups;
	bool moved; /* since the panes on the back stack noted their places */
};

static inline size_t sliding_window_group_words(const struct state_layout *layout)
{
	return 2 * layout->word_count;
}

/* The panes must have the groups' seed. */
bool sliding_window_push(struct sliding_window *sliding_window, struct hash_table *pane, struct error *error);
/* When the front stack is empty: call this, and then sliding_window_turn for each pane from the newest. Groups that
 * have left the window are dropped here. */
bool sliding_window_begin_turn(struct sliding_window *sliding_window, struct error *error);
bool sliding_window_turn(struct sliding_window *sliding_window, struct hash_table *pane, struct error *error);
/* Takes the oldest pane off the front stack. */
void sliding_window_pop(struct sliding_window *sliding_window, const struct hash_table *pane);
