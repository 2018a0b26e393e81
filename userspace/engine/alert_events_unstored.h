/* The events that the history may lack: those of the alerts' firing lists, which outlast it, and those of the event
 * file, which have yet to reach it. Read these before the history, so that a commit in between hides none. */
#pragma once

#include "cql/exec/sink/firing_list.h"
#include "userspace/engine/alert_events.h"

/* Of one definition. They last only for the call. */
struct extra_events {
	int64_t definition;
	bool registered;
	const struct heading *heading;
	const struct firing *firing_list; /* no other group of it was firing at the last commit */
	const uint8_t *bytes;             /* or else a block's */
	size_t size;
};

bool extra_events_play(const struct extra_events *events, struct sink *sink, struct error *error);

struct extra_visitor {
	bool (*visit)(struct extra_visitor *visitor, const struct extra_events *events, struct error *error);
};

/* Succeeds with no visit if there is no store. */
bool events_each_extra(const char *state_dir, struct extra_visitor *visitor, struct error *error);
/* The id of the latest event, stored or not; -1 if there is no store. */
bool events_last(const char *state_dir, int64_t *id, struct error *error);

/* How far the chosen events can be read. */
struct event_extent {
	int64_t last;  /* as events_last gives it */
	bool delayed;  /* some wait in the daemon's memory */
	int64_t whole; /* if so: all up to this id can be read */
};

bool events_extent(const char *state_dir, const struct event_choice *choice, struct event_extent *extent,
		   struct error *error);
/* Visits the events of the event file in the order of their ids, and does not open the store. */
bool events_each_filed(const char *state_dir, struct event_visitor *visitor, struct error *error);
/* Whether, since that time, alerts outside the choice have lost events and those within it have not. False if that
 * cannot be told. */
bool events_lost_only_others(const char *state_dir, const struct event_choice *choice, int64_t since);
