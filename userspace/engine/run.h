/* One run of a one-off query, over capture files or live. */
#pragma once

#include <signal.h>

#include "cql/exec/sink/sink.h"
#include "cql/plan/plan.h"
#include "userspace/engine/row_source.h"
#include "userspace/kernel/attach/attach_options.h"
#include "userspace/kernel/clock.h"

struct run_check {
	bool (*passes)(struct run_check *check, struct error *error); /* false ends the run */
};

struct run {
	const struct plan *plan;
	const char *definitions; /* the `catalog` that the plan was compiled with, or NULL */
	struct sink *output;
	bool (*flush)(struct sink *output, struct error *error); /* before each wait for input; or NULL */
	struct notices *notices;
	bool previews; /* the output redraws provisional answers */
	size_t max_memory;
	int64_t duration; /* ns, or 0 */

	/* NULL, or made before the run reads anything but regular files of rows, after which it could not be repeated.
	 * It may replace `output`. */
	struct run_check *before_reading_once;

	/* Another thread or a signal handler may set these at any time. */
	const volatile sig_atomic_t *stop;   /* read no more, and answer what is pending */
	const volatile sig_atomic_t *cancel; /* set before `stop`, if what is pending is not wanted either */
	int stop_descriptor;                 /* readable once `stop` is set */

	struct row_source *row_sources; /* one for each of the plan's inputs */

	const char *const *files;
	size_t file_count;
	struct capture **opened; /* by file, those that were opened to learn their time; or NULL */
	int64_t lateness;
	size_t threads;            /* from 1 to THREAD_LIMIT: how many may read and parse files and history */
	uint64_t seed;             /* for samples */
	struct progress *progress; /* or NULL */

	const char *const *ifaces;
	size_t iface_count;
	struct attach_options attach;

	/* What came of it. */
	bool answered;   /* even if it then failed, as on a damaged file */
	bool inexact;    /* some answer was estimated or partial */
	bool incomplete; /* some rows came too late to be counted, or were malformed */
};

/* On the boot clock. A duration of 0 never ends. */
static inline int64_t deadline_after(int64_t duration)
{
	int64_t now = clock_boot();

	return duration && duration < INT64_MAX - now ? now + duration : INT64_MAX;
}

/* When the run ends if it starts now. */
static inline int64_t run_deadline(const struct run *run)
{
	return deadline_after(run->duration);
}

static inline bool run_is_stopped(const struct run *run)
{
	return __atomic_load_n(run->stop, __ATOMIC_SEQ_CST);
}

static inline bool run_is_cancelled(const struct run *run)
{
	return __atomic_load_n(run->cancel, __ATOMIC_SEQ_CST);
}

static inline bool run_flush(const struct run *run, struct error *error)
{
	return !run->flush || run->flush(run->output, error);
}

/* A step of run_files and run_live: loads the plan's tables, and takes their memory from `max_memory`. It fails
 * at a stop, or at `deadline` on the boot clock. */
bool run_load_tables(struct run *run, int64_t deadline, struct error *error);
bool run_files(struct run *run, struct error *error);
bool run_live(struct run *run, struct error *error);

/* Before run_files: adds the time of each frame. Of a capture that can be read only once it adds the first frame's, and
 * leaves it open for the run. Damage is left for the run to report. */
bool run_add_capture_times(struct run *run, struct time_range *times, struct error *error);
/* Those that it left open, if the run has not taken them. */
void run_close_captures(struct run *run);
