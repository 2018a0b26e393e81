/* An alert's firing list: the `firing` events of the groups that have not resolved. It is saved with the alert's state,
 * so it does not expire with the history, and it can be read without the alert's plan. */
#pragma once

#include "cql/exec/sink/result_block.h"
#include "cql/exec/state/checkpoint.h"

/* The daemon's own alert, whose groups are the alerts that are blind. This column of its events names one. */
#define MONITOR_ALERT "monitor"
enum { MONITOR_BLIND_ALERT = EVENT_COLUMNS };

/* It is kept as a base and the events since, so that a few events need not rewrite a long list. Zeroed, it is empty and
 * not known. */
struct firing {
	struct buffer base, changes; /* as a block's bytes */
	uint64_t count;
	uint64_t base_sum; /* ties the saved changes to their base */
	size_t rewritten;  /* bytes of changes that have been saved, over and over, since the base was made */
	bool base_saved;
	bool known; /* false if it was not restored, and has had no event since */
};

bool event_says_firing(const struct value *event);
/* These append to a tuple: one of an event's values; and those that tell its group from the alert's others. */
bool event_put_value(struct buffer *tuple, const struct value *value, struct budget *budget, struct error *error);
bool event_put_group(struct buffer *key, const struct heading *heading, const struct value *event,
		     struct budget *budget, struct error *error);

/* Brings it up to date with a block of the alert's events, which may be empty. */
bool firing_apply(struct firing *firing, const struct heading *heading, const uint8_t *events, size_t size,
		  struct error *error);
/* Sends its events as rows, with no tick around them. */
bool firing_play(const struct firing *firing, const struct heading *heading, struct sink *sink, struct error *error);

/* Replaces PIECE_FIRING_CHANGES, and PIECE_FIRING unless `base_saved`, and marks the checkpoint with its version. The
 * checkpoint must add no checksums of its own. */
bool firing_save(struct firing *firing, struct checkpoint *checkpoint, struct error *error);
/* From the string of each of those pieces, in their order. If one is damaged or missing, the list is left empty and not
 * known. Fails only without memory. */
bool firing_restore(struct firing *firing, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
/* Leaves it zeroed. */
void firing_free(struct firing *firing);
