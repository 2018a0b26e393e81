/* Delivers alert events to one destination, in order and at least once.
 *
 * When an event keeps failing, either the destination refuses that event, or it is down or misconfigured. No status
 * code says which for certain, so later events are offered too. While those also fail, nothing is dropped. If one is
 * accepted and the first still fails, the first is set aside in a file beside the position file. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "userspace/engine/alert_events.h"
#include "userspace/export/backoff.h"
#include "userspace/export/http.h"
#include "userspace/export/position_file.h"

/* The caller sets the members up to `position`, and zeroes the rest. A zeroed one can be closed. */
struct delivery {
	const char *command; /* NULL if `http` is used */
	int64_t timeout;     /* of the command */
	struct http *http;
	const char *state_dir;
	const struct event_choice *choice;
	const struct cancel *cancel;
	struct notices *notices;
	struct position position;

	struct budget budget;     /* has no limit */
	struct hash_table early;  /* the id and ts of each event that was accepted ahead of its turn */
	struct hash_table groups; /* the groups of those events, each with the id of its last accepted event */
	int64_t last_early;       /* the highest id in `early`, until its turn has come; or 0 */
	/* The highest id accepted ahead of its turn, while that still proves the destination to be up; or 0. */
	int64_t accepted_past;
	struct error refusal;    /* how the last refused event failed, if its `kind` is set */
	uint64_t refused_alert;  /* a hash of that event's alert name */
	int64_t probed;          /* the last id that a probe has looked at */
	int64_t probed_at;       /* on the boot clock */
	int64_t refused;         /* the number of events set aside */
	struct error save_error; /* why the position could not be saved, if its `kind` is set */
};

/* Retries until the event is accepted or set aside, and then saves the position after it. `mark` is the position before
 * it. If cancelled, it finishes the current try and fails with ERROR_NONE. */
bool delivery_send(struct delivery *delivery, const struct event *event, struct event_mark mark, struct error *error);
/* The same for an event whose turn has not come. It is not sent again in its turn, unless an earlier event of its group
 * is sent in between. */
bool delivery_send_ahead(struct delivery *delivery, const struct event *event, struct error *error);
/* Saves `mark` as the position, if it has changed. A full disk must not stop delivery, so a failure only gives a notice
 * and sets `save_error`. */
void delivery_save_position(struct delivery *delivery, struct event_mark mark);
void delivery_close(struct delivery *delivery);
