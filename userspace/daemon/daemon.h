/* The daemon: one event loop, around one cycle of switching, reading and committing. */
#pragma once

#include "userspace/daemon/hooks.h"
#include "userspace/daemon/metrics/http_server.h"
#include "userspace/daemon/queries/registry.h"
#include "userspace/daemon/tables/table_loader.h"
#include "userspace/store/write/writer_thread.h"

struct daemon_options {
	const char *runtime_dir, *state_dir;
	const char *config, *metrics; /* or NULL */
};

/* A request that changes what is counted. It waits for the cycle to be idle, and its answer for the commit. */
struct queued_request {
	enum request_kind kind;
	struct client *client; /* NULL for SIGHUP, or once it has gone */
	const struct request *request;
	bool done;
	struct loading *loading; /* of a reload that waits for its tables */
	int64_t taken;           /* when the rows of a feed's last part were, on the boot clock */
	int64_t came;            /* likewise */
	int64_t told;            /* when it came, or its client was last told that it goes on; likewise */
	int64_t awaits_after; /* a feed's part that has waited for a switch: the time of the one before that; else 0 */
	bool log_emptied;     /* a deletion has had the queries saved, so that the input log holds none of its rows */
	int64_t deleting;     /* since when the writer has this deletion, or its client was last told so; or 0 */
	struct queued_request *next;
};

/* cycle.c describes them. */
enum cycle_phase {
	PHASE_IDLE,
	PHASE_READING,
	PHASE_ANSWERING,
	PHASE_COMMITTING,
};

struct cycle {
	struct prog_array_owner prog_array_owner;
	enum cycle_phase phase;
	sd_event_source *timer, *worker, *ring, *links, *committed;
	int64_t answering_began; /* on the work clock */
	int64_t answers_due;     /* when PHASE_ANSWERING stops waiting, on the boot clock */
	struct batch *in_flight; /* the writer's */
	uint64_t submitted;      /* the last half in it */
	int64_t busy_since;      /* the loader has held its lock; or 0 */
	bool hooks_unread;
	bool started;        /* this daemon has flipped */
	bool urged;          /* the next switch is wanted as soon as may be */
	bool stopping, last; /* the daemon ends after a cycle that begins now; and this is that one */
};

struct slices {
	size_t turn;                 /* the place in the registry of the next query to get one */
	bool out_of_turn;            /* the last one was */
	int64_t copied_at;           /* when copying last had one, on the boot clock */
	bool pausing;                /* copying waits for room in the queues */
	int64_t pause_began, paused; /* on the work clock; and the length of this half's earlier pauses */
};

struct daemon {
	struct server_handler handler;
	struct metrics_source metrics_source;
	struct notices notices, store_notices;
	struct daemon_options options;
	struct config config;
	sd_event *event;
	struct bpffs *bpffs;
	struct store *store;
	struct writer *writer;
	struct monitor *monitor;
	struct server *server;
	struct metrics *metrics;
	struct hooks hooks;
	struct registry registry;
	struct queued_request *request_queue; /* oldest first */
	struct cycle cycle;
	struct slices slices;
	struct marks marks;

	bool ready;
	struct error fatal;         /* ends the daemon */
	struct error store_trouble; /* why nothing is being stored now, if it has a kind */
	struct error kernel_trouble;
	_Atomic bool store_damaged; /* the writer's thread has reported so since the last batch was sealed */
	size_t store_bytes;
	uint64_t failed_commits;

	struct health health;
	struct table_health tables[2 * COUNTER_LIMIT];
	struct query_health queries[QUERY_LIMIT];
};

#define DAEMON_OF(pointer, member) CONTAINER_OF(pointer, struct daemon, member)

/* Runs until SIGTERM or SIGINT. */
bool daemon_run(const struct daemon_options *options, struct error *error);
/* Ends the loop with an error. Nothing more is committed, so a new daemon takes up from the last commit. */
void daemon_abort(struct daemon *daemon, const struct error *error);

/* recovery.c: opens the monitor, and brings back the queries and their state. */
bool recovery_run(struct daemon *daemon, struct error *error);
/* A new, empty batch. */
struct batch *daemon_new_batch(const struct daemon *daemon, struct error *error);

/* cycle.c */
bool cycle_start(struct daemon *daemon, struct error *error);
void cycle_close(struct daemon *daemon);
/* Asks for a switch as soon as may be. */
void cycle_urge(struct daemon *daemon);
/* Has the event loop give out time slices, if any query has work. */
void cycle_wake(struct daemon *daemon);

/* commit_seal.c */
bool commit_seal(struct daemon *daemon, struct error *error);

/* time_slices.c */
bool slices_are_needed(struct daemon *daemon);
/* Gives one to whoever is next. Fails only if the half cannot be copied. */
bool slices_run_next(struct daemon *daemon, struct error *error);

/* request_queue.c */
bool request_queue_add(struct daemon *daemon, enum request_kind kind, struct client *client,
		       const struct request *request);
void request_queue_forget(struct daemon *daemon, const struct client *client);
/* As registry_admit, with the checks of its name and of what the hooks can see. */
struct standing *request_queue_admit(struct daemon *daemon, const char *name, const char *text, bool from_file,
				     struct error *error);
/* Between two switches. */
void request_queue_run(struct daemon *daemon);
/* Answers those that have been run. `why` is NULL, unless the daemon is ending and answers them all with it. */
void request_queue_answer(struct daemon *daemon, const struct error *why);

/* reload.c: makes the registered queries agree with queries.d. At start-up a bad file is skipped. */
void reload_at_start(struct daemon *daemon);
/* Later it fails it all. This reads the config, and begins to read its tables; NULL on error. */
struct loading *reload_begin(struct daemon *daemon, struct error *error);
/* Once that has ended, between two switches. */
bool reload_finish(struct daemon *daemon, struct loading *loading, struct error *error);

/* Between two switches: starts the failed queries again whose delay has passed. */
void reload_retry_failed(struct daemon *daemon);

/* delete_history.c: takes a REQUEST_DELETE a step further, and clears `done` until the writer has ended it. */
bool deletion_run(struct daemon *daemon, struct queued_request *queued_request, struct error *error);

/* feed_rows.c: takes the rows of a REQUEST_FEED if now is the time, and else clears `done`. */
void feeding_before_switch(struct daemon *daemon, struct queued_request *part);
/* Tries the parts that wait, if the cycle allows. */
void feeding_serve(struct daemon *daemon);
/* Now and then, tells the client of a part which query it waits for. */
void feeding_tell_of_wait(const struct daemon *daemon, struct queued_request *part);
/* The declared stream of that name, or NULL. */
struct standing *feeding_find(const struct daemon *daemon, const char *name, struct error *error);

/* dispatch.c */
void requests_start(struct daemon *daemon);
/* Such a request is answered at once, except that it waits in the queue until the daemon is ready. */
bool requests_only_looks(enum request_kind kind);
void requests_look(struct daemon *daemon, struct client *client, const struct request *request);

/* health.c */
const struct health *health_take(struct daemon *daemon);
/* Tells systemd that a cycle has ended, and how things stand. */
void health_notify(struct daemon *daemon);
