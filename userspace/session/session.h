/* The library's entry point: one query, from its text to its answers, over files, live interfaces or the daemon.
 *
 * A session has no global state, prints nothing and handles no signals, so a process may hold several. One thread uses
 * a session at a time, except for session_stop and session_cancel. Each session does one of session_run,
 * session_describe, session_register, session_request and session_replay, once. */
#pragma once

#include "cql/plan/plan.h"
#include "userspace/control/protocol.h"
#include "userspace/kernel/attach/attach_options.h"
#include "userspace/session/client.h"
#include "userspace/session/named_files.h"
#include "userspace/store/read/history.h"

/* Where the packets come from, and the run's limits. With no captures and no interfaces, a query that needs packets
 * runs in the daemon, which has its own hooks and limits. */
struct run_options {
	const char *const *files; /* captures; "-" is stdin */
	size_t file_count;
	const char *const *ifaces;
	size_t iface_count;
	struct attach_options attach;
	size_t max_memory;
	size_t threads;     /* that may read files and stored answers: from 1 to THREAD_LIMIT */
	int64_t duration;   /* ns, or 0 for no limit */
	int64_t lateness;   /* how long to wait for late rows from a pipe, in ns */
	int64_t shed_above; /* as in struct plan_options */
	uint64_t seed;      /* for samples from files */
};

/* All that these point at must outlive the session, except the text, which is copied. */
struct session_options {
	const char *text; /* the query, or NULL if there is none */
	size_t length;
	struct run_options run;

	/* Where the query's names are looked up. */
	const struct named_path *named_paths;
	size_t named_path_count;
	const char *state_dir, *runtime_dir; /* the daemon's */
	bool local_only;                     /* session_describe does not ask the daemon for definitions */
};

enum session_place {
	SESSION_FILES, /* captures, files of rows, or stored answers */
	SESSION_LIVE,  /* interfaces that the session attaches to itself */
	SESSION_DAEMON,
};

struct session;

/* Reads nothing yet. The client must outlive the session. */
struct session *session_open(const struct session_options *options, struct session_client *client, struct error *error);
/* Takes NULL too. Close the client's sink first if it keeps the heading. */
void session_close(struct session *session);

/* The steps of session_run, for a client that has something to do between them. Each does those before it. */

/* Decides where the query runs, for which it may have to look its names up. */
bool session_locate(struct session *session, enum session_place *place, struct error *error);
/* Compiles the query. This may wait for the first rows of a pipe, which no stop interrupts. */
bool session_prepare(struct session *session, struct error *error);
/* Once it is prepared, for a client that `needs_plan`; NULL for a query that runs in the daemon. */
const struct plan *session_plan(const struct session *session);
/* Sends the answers to the client, until the input or the duration ends or the session is stopped. */
bool session_run(struct session *session, struct error *error);

/* Compiles the query without running it, with the daemon's names if it needs them. Free the plan before the session. */
struct plan *session_describe(struct session *session, struct error *error);
/* Registers the query with the daemon. The name is "" for a CREATE statement, which has its own. */
bool session_register(struct session *session, const char *name, struct error *error);
/* Sends the daemon a request that has no query, and its reply to the client. REQUEST_TAIL ends as session_run does. */
bool session_request(struct session *session, const struct request *request, struct error *error);
/* Sends the client a registered query's stored answers. */
bool session_replay(struct session *session, const char *name, const struct history_range *range, struct error *error);

/* Both may be called at any time until session_close, from any thread or a signal handler, and return at once. */

/* Ends the run as its duration would: what is pending is still answered. */
void session_stop(struct session *session);
/* Ends it as soon as possible, and drops what is pending. The hooks are detached, or the daemon's connection closed,
 * by the time that the call under way returns. Being cancelled is no error. */
void session_cancel(struct session *session);

const struct session_outcome *session_outcome(const struct session *session);
/* The text that an error's place refers to. It differs from the one given if local times were written out for the
 * daemon. */
const char *session_text(const struct session *session, size_t *length);
