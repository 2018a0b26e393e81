/* Hands alerts' events to one destination, in order and at least once.
 *
 * An event that keeps failing may be one that the destination refuses, or the destination may be down or misconfigured.
 * No status tells which for sure, so later events are offered too. While those fail as well, nothing is given up. If
 * one is taken and the first still fails, that is set aside in a file beside the position. */
#pragma once

#include "cql/exec/state/hash_table.h"
#include "userspace/engine/alert_events.h"
#include "userspace/export/backoff.h"
#include "userspace/export/http.h"
#include "userspace/export/position_file.h"

/* Set those up to the position, and leave the rest zero. Zeroed, it can be closed. */
struct delivery {
	const char *command; /* or else the URL */
	int64_t timeout;     /* of the command */
	struct http *http;
	const char *state_dir;
	const struct event_choice *choice;
	const struct cancel *cancel;
	struct notices *notices;
	struct position position;

	struct budget budget;     /* has no limit */
	struct hash_table early;  /* the id and the ts of the events that were taken before their turn */
	struct hash_table groups; /* of those, each with the id of the event of it that was taken last */
	int64_t last_early;       /* the highest of those ids, until its turn has come; or 0 */
	int64_t taken_past; /* the highest offered id that was taken, while that shows the destination to be up; or 0 */
	struct error refusal;    /* if it has a kind, how the last refused event failed */
	uint64_t refused_alert;  /* a hash of that event's alert */
	int64_t surveyed;        /* the last id that a survey has looked at */
	int64_t surveyed_at;     /* on the boot clock */
	int64_t refused;         /* how many have been set aside */
	struct error save_error; /* if it has a kind, the position file is behind */
};

/* Tries until the destination takes it or it is set aside, then saves `mark`, the one before it, moved past it. If the
 * ending comes first it fails with ERROR_NONE. A try that is under way is always finished. */
bool delivery_send(struct delivery *delivery, const struct event *event, struct event_mark mark, struct error *error);
/* Likewise for an event whose turn has not come. It is not sent again then, unless an earlier one of its group is. */
bool delivery_send_ahead(struct delivery *delivery, const struct event *event, struct error *error);
/* Saves the mark, unless it is the saved one. A full disk must stop no delivery, so a failure is only told, and kept.
 */
void delivery_reach(struct delivery *delivery, struct event_mark mark);
void delivery_close(struct delivery *delivery);
