/* Runs one of top's queries in a child process, on interfaces or in the daemon, so that the screen never waits for it.
 * The child ends when its parent does, however that happens. */
#pragma once

#include "userspace/engine/run.h"
#include "userspace/top/model.h"

struct top_source {
	const struct run *run; /* its interfaces and limits; with no interface, the daemon is asked */
	const char *runtime_dir;
	int64_t shed_above;
};

struct top_feed {
	pid_t child; /* or 0 */
	int socket;  /* then: readable when there is news */
};

/* Stops the query that it ran before. */
bool top_feed_start(struct top_feed *feed, const struct top_source *source, const char *query, struct error *error);
/* Returns once nothing of it is attached any more. */
void top_feed_stop(struct top_feed *feed);
/* False if there is none now. After TOP_FAILED the feed is stopped. */
bool top_feed_receive(struct top_feed *feed, struct top_news *news);
