/* Cancels a session when nobody reads its output any more, as in `pktql ... | head`. */
#pragma once

#include <pthread.h>

#include "userspace/control/stop_flag.h"
#include "userspace/session/session.h"

/* A write to a closed pipe raises SIGPIPE, but a quiet query may not write for hours. So a thread waits for the pipe to
 * close. A process that may not start threads does without, and ends at its next write. */
struct closed_pipe_watch {
	struct session *session;
	struct stop_flag ended;
	pthread_t thread;
	bool has_thread;
};

bool closed_pipe_watch_start(struct closed_pipe_watch *watch, struct session *session, struct error *error);
void closed_pipe_watch_end(struct closed_pipe_watch *watch);
