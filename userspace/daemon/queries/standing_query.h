/* One query in the daemon: its share of each switch, its answers and who hears of them, and its state in the store. */
#pragma once

#include "userspace/control/server.h"
#include "userspace/daemon/alerts/alert_health.h"
#include "userspace/daemon/tables/table_versions.h"
#include "userspace/engine/event_file.h"
#include "userspace/engine/kernel_source.h"
#include "userspace/store/write/commit_batch.h"

enum standing_state {
	STANDING_STARTING, /* it begins at the next flip */
	STANDING_RUNNING,
	STANDING_FAILED,
};

/* One alert's use of the event file, since the last commit. */
struct file_share {
	size_t size;
	bool stopped; /* some of its events did not fit, so no later ones may pass them */
};

/* What all queries are given. */
struct standing_context {
	struct monitor *monitor;
	struct batch *batch; /* being gathered */
	struct budget answers;
	struct iface_names *ifaces;
	struct table_versions table_versions;
	int64_t shed_above;
	int64_t last_event; /* of any alert */

	int64_t started;            /* when this daemon did */
	int64_t reviewed;           /* when it last looked for blind alerts, on the boot clock; or 0 */
	int64_t monitor_alert;      /* the id of MONITOR_ALERT's definition; 0 until its first event */
	struct firing blind_alerts; /* its firing list */
	struct budget own_events;   /* for events that no query has made; it has no limit, as a batch has one */
	struct event_file event_file;
	struct file_share monitor_share;
	bool lacks_event_file; /* and has said so */
};

struct listener {
	struct client *client;
	bool once; /* it waits for one answer */
	struct listener *next;
};

struct standing {
	struct sink sink;
	struct checkpoint checkpoint;
	struct notices notices;
	struct standing_context *context;

	struct stored_query stored; /* an id of 0 is a one-off query, which is never stored */
	char name[QUERY_NAME_LIMIT + 1];
	struct plan *plan;
	size_t input_count; /* of its plan, even if that does not run */
	char *uncompiled;   /* its text, if the plan only stands in for one that could not be made */
	bool unstored;      /* then: it has never run, and the store does not know it */
	enum standing_state state;
	bool leaving;        /* it ends with the next half to be merged. Set only between switches. */
	bool wants_to_leave; /* then */
	uint64_t ended;      /* that half's stamp, once it has */
	bool previews;       /* its client redraws provisional answers */
	bool revived;        /* it takes over from a run that failed, and lacks what that one had counted */
	bool working;        /* its share of this switch is not done */
	int64_t previewed;
	uint64_t logged_topic; /* a hash of the last notice that went to the log, up to its first number */
	int64_t logged_at;
	struct error failure;

	bool is_alert; /* a registered one, even if it does not compile */
	struct firing firing;
	struct alert_health alert_health;
	struct troubles saved_troubles;
	struct file_share share;
	bool events_lost;          /* and MONITOR_ALERT has yet to say so */
	enum blind_cause reported; /* what MONITOR_ALERT is firing for it with */

	uint64_t checkpoint_version; /* of its stored state; 0 until that has a PIECE_VERSION */
	uint64_t seal;               /* seeds the hashes of its stored state */
	size_t reserve;              /* memory that is its own; it borrows any more */
	struct budget budget;
	struct executor *executor;
	struct kernel_source kernel_source;
	struct recorder recorder;
	struct block *latest;
	bool latest_stored, latest_kept; /* as an answer; with its state */
	struct listener *listeners;
	struct standing *next;
};

/* Compiles it; a view or stream is a query too, with no executor. `stored` is copied; its id and table groups may be
 * set later. NULL on error. */
struct standing *standing_new(struct standing_context *context, const struct stored_query *stored, const char *catalog,
			      struct plan_hints *hints, struct error *error);
/* For a registered query that cannot be compiled now. It has failed with `why`, unless it is a view, which stays
 * defined. NULL on error. */
struct standing *standing_new_uncompiled(struct standing_context *context, const struct stored_query *stored,
					 const struct error *why, struct error *error);
/* Gives such a view the plan of `compiled`, which it frees. */
void standing_mend(struct standing *view, struct standing *compiled);
/* Tells its listeners that it has ended, with `why` if that is not NULL. */
void standing_free(struct standing *query, const struct error *why);

/* Gives it its tables and an empty upper half, once its table groups are set. */
bool standing_open(struct standing *query, struct error *error);
/* Then, if it is new: lets it take in its tables' rows, within the grant. */
bool standing_read_tables(struct standing *query, struct grant grant, struct error *error);
/* Or else, for each string that the store has of it, but those of its firing list. */
bool standing_restore(struct standing *query, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
/* It has given its last answer: frees its state, and tells its listeners. */
void standing_end(struct standing *query);
/* It has failed for good: frees its state, and tells everybody. */
void standing_fail(struct standing *query, const struct error *error);

static inline size_t standing_bytes(const struct standing *query)
{
	return query->executor ? executor_bytes(query->executor) : 0;
}

/* Whether an answer is never far off. `show` waits for such a query's; any other's latest outlasts a restart. */
static inline bool standing_answers_soon(const struct standing *query)
{
	const struct plan *plan = query->plan;

	return plan->heading.windowed && plan->slide && plan->slide <= 2 * SECOND && !plan->every_rows &&
	       !plan->every_time;
}

/* The memory that it takes of the common pool now. */
size_t standing_memory(const struct standing *query);

/* After monitor_wait. */
void standing_begin_switch(struct standing *query);
/* Does a bounded slice of its share, within the grant. When that was the last, `working` is false. */
void standing_work(struct standing *query, struct grant grant);
/* Gives it a row of one of its plan's inputs. */
void standing_feed(struct standing *query, size_t input, int64_t now, const struct value *row);
/* Whether it names that definition, or one that does. */
bool standing_uses(const struct standing *query, const char *name);
/* Adds the state that has changed to the batch. With `last`, a total's latest answer is stored too. */
bool standing_save(struct standing *query, bool last, struct error *error);

/* Puts a block of an alert's events into the batch, and with it the alert's firing list as they leave it. */
bool standing_store_events(struct standing_context *context, int64_t alert, const struct heading *heading,
			   struct firing *firing, uint64_t sequence, struct block *events, struct error *error);
/* Whether a text defines an alert, or was meant to. */
bool standing_text_is_alert(const char *text);
/* After the last query has been freed. */
void standing_context_close(struct standing_context *context);

/* False without memory. */
bool standing_listen(struct standing *query, struct client *client, bool once);
/* Whether the client was listening. */
bool standing_forget(struct standing *query, const struct client *client);
