/* Runs one of top's queries as a session on a thread of its own, so that the screen never waits for it. */
#pragma once

#include <pthread.h>

#include "userspace/session/session.h"
#include "userspace/top/model.h"

/* Zeroed, it runs no query. It must not move while it does. */
struct top_thread {
	struct session *session; /* or NULL, and then the rest means nothing */
	pthread_t thread;
	int receiver, sender; /* the ends of a socket pair that carries struct top_event */

	/* The thread's. */
	struct session_client client;
	struct notices notices;
	struct sink sink;
	size_t column_count;
};

/* Stops the query that it ran before. The query gets its share of the source's memory. */
bool top_thread_start(struct top_thread *thread, const struct session_options *source, const char *query,
		      struct error *error);
/* Returns once nothing of it is attached any more. */
void top_thread_stop(struct top_thread *thread);
/* Readable when there is an event; -1 if no query runs. */
int top_thread_descriptor(const struct top_thread *thread);
/* False if there is none now. After TOP_FAILED the query is stopped. */
bool top_thread_receive(struct top_thread *thread, struct top_event *event);
