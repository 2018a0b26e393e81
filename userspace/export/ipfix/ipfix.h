/* The IPFIX exporter: a flow query's answers go through the cache to a session. */
#pragma once

#include "userspace/export/ipfix/ipfix_cache.h"
#include "userspace/export/ipfix/ipfix_progress.h"
#include "userspace/export/ipfix/ipfix_rows.h"
#include "userspace/export/ipfix/ipfix_session.h"
#include "userspace/export/position_file.h"
#include "userspace/kernel/clock.h"
#include "userspace/session/session.h"

/* The caller sets `limits` and the first three of `session`, and zeroes the rest. */
struct ipfix {
	struct sink sink;
	struct session_client client; /* of the query, when captures are exported */
	struct ipfix_receiver receiver;
	struct ipfix_limits limits;
	struct ipfix_session session;
	struct ipfix_cache *cache;
	struct ipfix_rows rows;
	struct tick tick;

	int64_t reached; /* every window up to here has gone into the cache */
	int64_t since;   /* the windows from here on rebuild the cache, unless it is empty */
	int64_t sent;    /* what left the cache up to here was sent by an earlier session */
	bool muted;

	struct ipfix_count made;    /* the records after `sent` so far */
	struct ipfix_count skipped; /* the first of those, if an earlier session has sent them too */
	bool diverged;              /* the last error was that it had sent others */

	int64_t next_doubt; /* the earliest window whose quality is worth another notice */
	bool told_span;
	uint64_t packets, octets;
};

/* With a new cache, to take the windows after `from`. */
bool ipfix_start(struct ipfix *ipfix, int64_t from, int64_t sent, struct error *error);
/* There are no more windows up to `now`. */
bool ipfix_advance(struct ipfix *ipfix, int64_t now, struct error *error);
/* Sends a row of a window that ends before `reached`, and so is too late for the cache, as a record of its own. */
bool ipfix_send_late(struct ipfix *ipfix, const struct tick *tick, const struct value *values, struct grade grade,
		     struct error *error);
/* Sends all that the cache holds. */
bool ipfix_drain(struct ipfix *ipfix, struct error *error);
void ipfix_free(struct ipfix *ipfix);

/* The client to open a query's session with, to export captures. `progress` may be NULL. */
struct session_client *ipfix_client(struct ipfix *ipfix, struct progress *progress);
/* Runs that session, which has been prepared. A collector that fails ends it. */
bool ipfix_export_files(struct ipfix *ipfix, struct session *query, struct error *error);
/* Follows the stored answers of `name` until the ending, and outlasts the collector and the daemon. The position's
 * `time` is `sent`, and its `id` is `since`, both within the definition that was made at `origin`; `seen` is where the
 * export began; `told` is the last batch of which every window up to `time` has been taken. ERROR_INCOMPLETE if the
 * collector is failing at the ending. */
bool ipfix_follow(struct ipfix *ipfix, const char *state_dir, const char *name, struct position *position,
		  struct error *error);
