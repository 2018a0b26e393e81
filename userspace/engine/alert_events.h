/* Reads the stored events of all alerts as one list, in the order of their ids, a bounded page at a time. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* It lasts only for the call that it is given to. */
struct event {
	int64_t definition; /* an alert that is defined again has a new one */
	bool registered;    /* that definition is still registered */
	const struct heading *heading;
	const struct value *values;
	struct grade grade;
};

/* A reader's position: it has had the events up to `id`, of which none has a ts after `time`. Zeroed, it is the start.
 */
struct event_mark {
	int64_t id, time;
};

/* To end a reading early it returns false, and sets the error's kind to ERROR_NONE. */
struct event_visitor {
	bool (*visit)(struct event_visitor *visitor, const struct event *event, struct error *error);
};

/* Which events are wanted. */
struct event_choice {
	const char *const *names; /* with none, every alert's */
	size_t name_count;
	int64_t from, to;
};

/* Choosing an alert also chooses the monitor's events which say that it cannot see its input. */
bool event_is_chosen(const struct event_choice *choice, const struct event *event);
/* Whether some events of that alert may be wanted. */
bool event_choice_covers(const struct event_choice *choice, const char *alert);

struct event_reader {
	const char *state_dir;
	const struct event_choice *choice; /* or NULL; lost events that are known to be outside it do not count */
	struct notices *notices;           /* told of events that are gone; or NULL */
	struct event_mark mark;            /* moves past each event that the visitor has accepted */
	int64_t lost;                      /* how many were gone */
};

/* Visits the events after the mark, up to `last`, which events_last gave. If the store has been replaced or has
 * lost commits, so that ids before the mark now stand for other events, the mark first goes back to them. */
bool events_read(struct event_reader *reader, int64_t last, struct event_visitor *visitor, struct error *error);

/* The mark of a reader that has accepted this event. */
struct event_mark event_mark_after(struct event_mark mark, const struct event *event);
/* As one line of JSON, for free(); NULL on error. */
char *event_json(const struct event *event, size_t *size, struct error *error);
