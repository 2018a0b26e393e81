/* The names in the daemon's store that a query turns out to need: stored answers, and the definitions that they rest
 * on.
 */
#pragma once

#include "userspace/engine/history_source.h"

struct stored_name {
	char *name, *text;
	bool registered;
	bool included;                         /* it is a definition, and in the catalog */
	struct history_source *history_source; /* its answers, if they are read */
};

/* Set the first two, and leave the rest zero. */
struct stored {
	const char *state_dir;
	bool live_synopses; /* a synopsis is kept anew from its stream, rather than read from its history */

	bool listed;
	struct error trouble; /* why the store could not be listed */
	struct stored_name *names;
	size_t count, history_source_count;
	char *catalog; /* or NULL */
};

/* Makes a name known, by opening its answers or adding it to the catalog. `found` is false if the store has nothing new
 * of that name. */
bool stored_find(struct stored *stored, const char *name, bool *found, struct error *error);
/* Adds to a message the names that have a history. */
void stored_name_all(struct stored *stored, struct error *error);
void stored_free(struct stored *stored);
