/* The groups of a time window, kept pane by pane.
 *
 * Rows go into open panes. A tumbling window is one pane. A sliding one gives its closed panes to a sliding window. A
 * window with no range has one pane for the total, which never closes: rows go straight there or, if it ticks, as their
 * own pane closes. */
#pragma once

#include "cql/exec/state/checkpoint.h"
#include "cql/exec/state/sliding_window.h"
#include "cql/types/tuple.h"

/* Keys of one byte that no tuple can be, for the rows that make up `other`. */
enum {
	KEY_EVICTED = TUPLE_UNUSED, /* groups that were too light to keep */
	KEY_LOST,                   /* rows whose keys never came up */
};

static inline bool panes_is_other(const struct hash_table *groups, const struct entry *group)
{
	return group->key_size && *hash_table_key(groups, group) >= TUPLE_UNUSED;
}

struct pane {
	int64_t start;
	struct hash_table groups;
	size_t cost;
	struct pane *older, *newer; /* once closed */
	struct keeping keeping;
};

/* What a group is taken to cost beside its entry: its share of making an answer. */
struct group_cost {
	size_t fixed, per_key_byte;
};

struct panes {
	/* Set these, then call panes_start. */
	struct window window;
	const struct state_layout *layout;
	struct budget *budget;
	uint64_t seed;
	bool evicts; /* near the budget, evict the lightest groups instead of failing */
	struct group_cost answer_cost;
	struct checkpoint *checkpoint; /* or NULL */

	struct buffer open; /* pointers to the open panes, by time */
	struct pane *recent, *spare;
	size_t allowance; /* for all costs together */
	size_t open_cost;
	struct pane *oldest, *newest; /* the closed panes that are in the window */
	size_t own_allowance;         /* of each closed pane */
	size_t pooled;                /* what they take beyond that */
	struct sliding_window sliding_window;
	size_t turned;   /* the oldest so many are on its front stack */
	int64_t *merged; /* scratch for one state */
};

/* The least memory in which a window can be kept, with evictions. */
size_t panes_least_memory(struct window window, const struct state_layout *layout);
bool panes_start(struct panes *panes, struct error *error);
void panes_free(struct panes *panes);

/* The memory in which what it holds now would just fit, and a new amount to fit in. */
size_t panes_memory(const struct panes *panes);
void panes_set_memory(struct panes *panes, size_t memory);

/* Tells the checkpoint what has changed in the open panes. Closed ones are told as they close. */
bool panes_save(struct panes *panes, struct error *error);
/* Takes back a string of the piece that a pane's start names. Pieces come in order, and those of panes that end by
 * `closed` are closed again by panes_slide, which must follow the last. */
bool panes_restore(struct panes *panes, int64_t start, const uint8_t *bytes, size_t size, int64_t closed,
		   struct error *error);

/* The open pane for a time. If there are too many already it is another one, which the caller must make up for. */
struct pane *panes_at(struct panes *panes, int64_t time, struct error *error);
/* Moves the lightest groups of an open pane to `other`, until at most so many are left. */
bool panes_thin(struct panes *panes, struct pane *pane, size_t most, struct error *error);
/* How many keys of up to that size can be entered at once: at least one. */
size_t panes_room(const struct panes *panes, const struct pane *pane, size_t key_size);
/* Finds those groups' states in an open pane. They are good until the next call. The keys' hashes are set here. */
bool panes_enter(struct panes *panes, struct pane *pane, struct hash_table_key *keys, size_t count, int64_t **states,
		 struct error *error);

static inline bool panes_holds(const struct panes *panes, const struct pane *pane, int64_t time)
{
	return !panes->window.pane || (uint64_t)time - (uint64_t)pane->start < (uint64_t)panes->window.pane;
}

/* The start of the earliest open pane, or INT64_MAX. */
int64_t panes_first_open(const struct panes *panes);
/* That of the latest, or INT64_MIN. */
int64_t panes_last_open(const struct panes *panes);
/* Makes the window the one that ends here, closing and retiring panes. Ends must not go back. */
bool panes_slide(struct panes *panes, int64_t end, struct error *error);
/* Lets go of what the window after this one will not hold. */
bool panes_retire(struct panes *panes, int64_t next_end, struct error *error);

/* The window's groups, or NULL if it has no pane. */
const struct hash_table *panes_groups(const struct panes *panes);

static inline bool panes_do_slide(const struct panes *panes)
{
	return panes->window.range > panes->window.pane;
}

/* The state of one of them, good until the next call. Its weight is 0 if the group has left. In a window that slides it
 * is the merge of the two in the entry. */
const int64_t *panes_state(const struct panes *panes, const struct entry *group);
