/* Ends an executor's long work once its run has been stopped, by a signal or by its duration.
 *
 * A stop asks for the answer to what has been read. Only a join can need time out of all proportion to that, so a query
 * with one gets a limited time for it, and any other as much as it needs. */
#pragma once

#include "cql/exec/executor.h"
#include "userspace/engine/run.h"

struct stop_watch {
	struct interrupter interrupter;
	const struct run *run;
	int64_t deadline;    /* on the boot clock */
	bool at_once;        /* a stop leaves no time, as the input had ended before it */
	bool stopped;        /* the work has met the stop */
	int64_t stopped_at;  /* then, on this thread's CPU clock */
	size_t fixed_memory; /* what the executor's budget holds that is not its state */
};

struct stop_watch stop_watch_new(const struct run *run, int64_t deadline, size_t fixed_memory);
/* Whether a signal has come, or the deadline has passed. */
bool stop_watch_is_stopped(const struct stop_watch *watch);
