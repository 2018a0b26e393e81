/* The groups of a sliding window, as a queue of its panes in two stacks, so that a tick costs the same whatever the
 * range.
 *
 * A group's entry has two states: that of the panes on the back stack, and then that of those on the front one. A
 * pane's entry has a state and then its group's place. Turning a pane over to the front replaces each of its states
 * with what the group's front state will be once the pane has gone. */
#pragma once

#include "cql/exec/state/aggregate_state.h"
#include "cql/exec/state/hash_table.h"

struct slider {
	const struct state_layout *layout;
	struct tally groups;
	bool moved; /* since the panes on the back stack noted their places */
};

static inline size_t slider_group_words(const struct state_layout *layout)
{
	return 2 * layout->word_count;
}

/* The panes must have the groups' seed. */
bool slider_push(struct slider *slider, struct tally *pane, struct error *error);
/* When the front stack is empty: call this, and then slider_turn for each pane from the newest. Groups that have left
 * the window are dropped here. */
bool slider_begin_turn(struct slider *slider, struct error *error);
bool slider_turn(struct slider *slider, struct tally *pane, struct error *error);
/* Takes the oldest pane off the front stack. */
void slider_pop(struct slider *slider, const struct tally *pane);
