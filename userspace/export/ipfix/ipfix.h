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
	int64_t since;   /* replaying the windows from here on would rebuild the cache */
	int64_t sent;    /* records that left the cache up to here were sent by an earlier session */
	bool muted;

	struct ipfix_count made;    /* the records after `sent` so far */
	struct ipfix_count skipped; /* the first of those records, which an earlier session has already sent */
	bool diverged;              /* the replay gave other records than the earlier session sent */

	int64_t next_doubt; /* the earliest window whose quality is worth another notice */
	bool told_span;
	uint64_t packets, octets;
};

/* Starts with an empty cache, which will take the windows after `from`. */
bool ipfix_start(struct ipfix *ipfix, int64_t from, int64_t sent, struct error *error);
/* Expires flows, given that every window up to `now` has been added. */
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
/* Exports the stored answers of `name` until it is cancelled, surviving restarts of the collector and the daemon.
 * Returns ERROR_INCOMPLETE if the collector is failing when it is cancelled. In the position:
 * - `origin` is when the current definition was made;
 * - `time` and `id` hold `sent` and `since`, within that definition;
 * - `seen` is the time at which the export began;
 * - `told` is the last batch whose windows up to `time` have all been read. */
bool ipfix_follow(struct ipfix *ipfix, const char *state_dir, const char *name, struct position *position,
		  struct error *error);
