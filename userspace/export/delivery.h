/* Hands alerts' events to one destination, in order and at least once.
 *
 * An event that keeps failing may be one that the destination refuses, or the destination may be down or misconfigured.
 * No status tells which for sure, so later events are offered too. While those fail as well, nothing is given up. If
 * one is taken and the first still fails, that is set aside in a file beside the position. */
#pragma once

#include "cql/exec/budget.h"
#include "userspace/export/backoff.h"
#include "userspace/export/events.h"
#include "userspace/export/http.h"
#include "userspace/export/position.h"

/* Set those up to the position, and leave the rest zero. Zeroed, it can be closed. */
struct delivery {
	const char *command; /* or else the URL */
	int64_t timeout;     /* of the command */
	struct http *http;
	const char *state_dir;
	const struct event_choice *choice;
	const struct ending *ending;
	struct notices *notices;
	struct position position;

	struct buffer early;     /* the events that were taken before their turn */
	int64_t taken_past;      /* the id of the last such, until an event is taken in its turn; or 0 */
	int64_t refused;         /* how many have been set aside */
	struct error save_error; /* if it has a kind, the position file is behind */
};

/* Tries until the destination takes it or it is set aside, then saves `mark`, the one before it, moved past it. If the
 * ending comes first it fails with ERROR_NONE. A try that is under way is always finished. */
bool delivery_send(struct delivery *delivery, const struct event *event, struct event_mark mark, struct error *error);
/* Saves the mark, unless it is the saved one. A full disk must stop no delivery, so a failure is only told, and kept.
 */
void delivery_reach(struct delivery *delivery, struct event_mark mark);
/* The highest id that was taken before its turn, which has yet to come; or 0. */
int64_t delivery_last_early(const struct delivery *delivery);
void delivery_close(struct delivery *delivery);
