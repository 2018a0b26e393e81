/* The events that the history may lack: those of the alerts' firing lists, which outlast it, and those of the event
 * file, which have yet to reach it. Read these before the history, so that a commit in between hides none. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/heading.h"

/* Of one definition. They last only for the call. */
struct extra_events {
	int64_t definition;
	bool registered;
	bool is_firing_list; /* then no other group of it was firing at the last commit */
	const struct heading *heading;
	const uint8_t *bytes; /* a block's */
	size_t size;
};

struct extra_visitor {
	bool (*visit)(struct extra_visitor *visitor, const struct extra_events *events, struct error *error);
};

/* Succeeds with no visit if there is no store. */
bool events_each_extra(const char *state_dir, struct extra_visitor *visitor, struct error *error);
/* The id of the latest event, stored or not; -1 if there is no store. */
bool events_last(const char *state_dir, int64_t *id, struct error *error);
