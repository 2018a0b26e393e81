/* One query in the daemon: its plan and executor, its state of life, and the clients that listen to it. Beside this,
 * query_work.h runs it, query_answers.h takes its answers, and saved_state.h saves and restores it. */
#pragma once

#include "userspace/control/server.h"
#include "userspace/daemon/alerts/alert_health.h"
#include "userspace/daemon/input/half_reader.h"
#include "userspace/daemon/input/input_log.h"
#include "userspace/daemon/tables/table_versions.h"
#include "userspace/engine/event_file.h"
#include "userspace/engine/kernel_source.h"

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

/* What all queries share. */
struct standing_context {
	struct monitor *monitor;
	struct batch *batch; /* being gathered */
	uint64_t sequence;   /* the first half that has not been sealed into a batch; answers are stored under it */
	struct budget answers;
	struct budget input;      /* the queues and their chunks; time_slices.c keeps it within bounds */
	struct buffer spare_rows; /* the memory of the last fed rows, for the next; it is freed at each switch */
	struct half_reader reader;
	struct input_log log;
	struct shared_rows shared_rows;
	size_t saved_rows_size;  /* of their strings in the store */
	int64_t unused_position; /* no stream has been given this one, or any above */
	struct error
		fatal; /* if it has a kind: input or answers were lost for lack of memory, so nothing may be sealed */
	int64_t work_clock; /* the CPU time, in ns, that the daemon has spent in time slices */
	struct iface_history *ifaces;
	struct iface_history *logged_ifaces; /* the names that the last daemon's log means, until that is replayed */
	uint64_t ifaces_hash;                /* of the names that the store has */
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

/* How far a query has got with its input. Calls are named by their numbers in its queue. */
struct query_progress {
	uint64_t made;     /* the last call that the executor has completed */
	uint64_t answered; /* the last whose answers have gone into a batch. It is ahead of `made` during a replay. */
	int64_t half_began, half_ended; /* of the last CALL_HALF that was made */
	int64_t reached,
		sealed;       /* the time that its answers go up to, or 0; and that, when the last batch was sealed */
	int64_t backlog_work; /* the CPU time that it has had since it last had no work */
	int64_t resumes_at;   /* while it gives way: the time from which it carries on; else 0 */
	uint64_t dropped_to;  /* and the last call that it has dropped */
	int64_t gave_way;     /* when it last did, in ns since the epoch; or 0 */
	/* Calls are paced from a feed's rows until the ticks that work on them: see query_work.h. */
	int64_t paced_until; /* on the boot clock: those that are queued before this are */
	uint64_t last_paced; /* the last that was queued so */
	uint64_t last_fed;   /* the last that has fed rows */
	int64_t newest_part; /* when the newest part that it has been fed came, on the boot clock */
	int64_t paced_ended; /* when it last completed one, on the work clock */
	int64_t step_work;   /* the CPU time that it has had since it took its last call, or batch of a call's rows */
	bool started;        /* the executor has been told its start */
	bool answer_open;    /* it gives plain rows, and has taken input whose rows wait for its next CALL_ADVANCE */
	bool lagging;        /* it still had work when the last batch was sealed */
	bool reads_half;     /* the half that is being read is for it too */
	bool skips_half;     /* but it has given way over that half */
	bool input_ended;    /* its queue gets no more */
	bool swaps_tables;   /* it takes the current versions of its tables once it has made the call `swap_after` */
	uint64_t swap_after;
	bool adopts_firing; /* an alert: before its next new call, its groups must follow its firing list */
};

struct pinned_blocks {
	struct shared_block **items;
	size_t count;
};

/* What the store has of a registered query's state. */
struct query_saved {
	bool valid;            /* with the log, it gives the present state */
	bool wanted;           /* it must be saved as soon as it can be */
	uint64_t version;      /* of the executor's strings */
	bool versioned;        /* it has a PIECE_VERSION of CHECKPOINT_VERSION */
	bool has_latest;       /* it has a PIECE_OWNERS */
	uint64_t seal;         /* seeds the checksums */
	uint64_t position;     /* the last call that it includes */
	uint64_t first_string; /* of the log, that has a later one */
	size_t size;           /* of its strings */
	struct log_size log;   /* as that was at the save */
	int64_t time, work;    /* when that was, on the boot clock; and the query's CPU time since */
	struct troubles troubles;
	struct pinned_blocks pinned; /* the shared rows that it needs: see saved_rows.h */
};

struct standing {
	struct sink sink;
	struct call_target queue_target;
	struct iface_names ifaces;
	struct notices notices;
	struct standing_context *context;

	struct stored_query stored; /* an id of 0 is a one-off query, which is never stored */
	char name[QUERY_NAME_LIMIT + 1];
	struct plan *plan;   /* NULL if it does not compile */
	char *own_text;      /* then its text */
	bool unstored;       /* then: it has never run, and the store does not know it */
	const char *defines; /* the name of the view, stream, synopsis or alert that it is; or NULL */
	bool is_view;        /* or a stream: it has no answers, and no executor */
	bool reads_iface;
	size_t scan_count;                   /* that the kernel counts for it */
	int64_t next_position, end_position; /* a stream: the range that is left for its fed rows */

	enum standing_state state;
	bool leaving;        /* it ends with the next half that is read */
	bool wants_to_leave; /* `leaving` is set at the next switch */
	bool cut_short;      /* it was leaving, and could not catch up in time */
	bool abandoned;      /* a one-off whose client has gone */
	uint64_t ended;      /* the stamp of its last half, once it has ended */
	bool previews;       /* its client redraws provisional answers */
	bool revived;        /* it takes over from a run that failed, and lacks what that one had counted */
	int64_t previewed;
	uint64_t logged_topic; /* a hash of the last notice that went to the journal, up to its first number */
	int64_t logged_at;
	struct error failure;
	int64_t made_at;     /* on the boot clock, as is the next */
	int64_t retry_at;    /* when it is started again, if it has failed; or 0 for never */
	int64_t retry_delay; /* before this run was started, after a failure; or 0 */

	bool is_alert; /* a registered one, even if it does not compile */
	struct firing firing;
	struct alert_health alert_health;
	struct tick_report ticks; /* since its health was last judged */
	struct file_share share;
	bool events_lost;          /* and MONITOR_ALERT has yet to say so */
	enum blind_cause reported; /* what MONITOR_ALERT is firing for it with */

	struct budget budget;
	struct executor *executor;
	size_t least_memory, memory; /* what the executor needs, and what it held after its last slice */
	struct kernel_source kernel_source;
	struct input_queue queue;
	struct log_section section;
	struct query_progress progress;
	struct query_saved saved;

	struct recorder recorder;
	bool overflowed;                  /* the answer that is being recorded did not fit */
	struct batch *held;               /* the answers of the call under way; or NULL */
	struct block *latest;             /* its last answer */
	struct block *replayed;           /* takes the place of that once the replay ends */
	bool latest_stored, latest_saved; /* as an answer; with its state */
	struct listener *listeners;
	struct standing *next;
};

/* Compiles it; a view or stream is a query too, with no executor. `stored` is copied; its id and table groups may be
 * set later. NULL on error. */
struct standing *standing_new(struct standing_context *context, const struct stored_query *stored, const char *catalog,
			      struct plan_hints *hints, struct error *error);
/* For a registered query that cannot be compiled now. It has no plan, and has failed with `why`, unless it is a view,
 * which stays defined. NULL on error. */
struct standing *standing_new_uncompiled(struct standing_context *context, const struct stored_query *stored,
					 const struct error *why, struct error *error);
/* Gives such a view the plan of `compiled`, which it frees. */
void standing_mend(struct standing *view, struct standing *compiled);
/* Tells its listeners that it has ended, with `why` if that is not NULL. */
void standing_free(struct standing *query, const struct error *why);

/* Gives it its tables and an empty executor, once its table groups are set. */
bool standing_open(struct standing *query, struct error *error);
/* It gives no more answers: frees its state and its queue, and tells its listeners. */
void standing_end(struct standing *query);
/* The same after a failure, which it reports. A registered query that compiles is started again later. */
void standing_fail(struct standing *query, const struct error *error);
/* Sets when it is started again, with a longer delay than the last unless it had run well for long. */
void standing_plan_retry(struct standing *query);

/* The half that is not live. */
static inline struct half standing_old_half(const struct standing_context *context)
{
	return monitor_half(context->monitor, !monitor_live_half(context->monitor));
}

static inline size_t standing_input_count(const struct standing *query)
{
	return query->plan ? query->plan->input_count : 0;
}

/* Whether it is making calls again whose answers the last daemon stored. */
static inline bool standing_replays(const struct standing *query)
{
	return query->progress.made < query->progress.answered;
}

/* Whether an answer is never far off. `show` waits for such a query's, unless it is behind; any other's latest
 * outlasts a restart. */
static inline bool standing_answers_soon(const struct standing *query)
{
	const struct plan *plan = query->plan;

	return plan->heading.windowed && plan->slide && plan->slide <= 2 * SECOND && !plan->every_rows &&
	       !plan->every_time;
}

/* For a message: its name, or that it is a one-off. */
const char *standing_title(const struct standing *query);
/* Whether it names that definition, or one that does. */
bool standing_uses(const struct standing *query, const char *name);
bool standing_reads_tables(const struct standing *query);
/* Whether a text defines an alert, or was meant to. */
bool standing_text_is_alert(const char *text);
/* After the last query has been freed. */
void standing_context_close(struct standing_context *context);

/* Tells its listeners, and the journal if it is registered. */
void standing_report(const struct standing *query, int priority, const char *event, const char *message);
/* False without memory. */
bool standing_listen(struct standing *query, struct client *client, bool once);
/* Whether the client was listening. */
bool standing_forget(struct standing *query, const struct client *client);
