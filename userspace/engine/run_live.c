/* Runs a query on live interfaces: switches the tables as windows end, and answers them. */
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/engine/kernel_source.h"
#include "userspace/engine/stop_watch.h"
#include "userspace/engine/watched_ifaces.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/host_check.h"

#define ROW_DELAY (50 * MILLISECOND) /* the longest that a plain row waits in the ring, or a stream's in its pipe */

struct live {
	struct run *run;
	const struct plan *plan;
	struct plan *no_pushdown_plan;
	struct shares shares;
	struct budget budget;
	struct watched_ifaces *ifaces;
	struct prog_array_owner prog_array_owner;
	unsigned prog_arrays; /* a bit for each that a hook uses, or has used */
	struct monitor *monitor;
	struct scan_request scan_requests[SCAN_LIMIT];
	struct executor *executor;
	struct kernel_source kernel_source;
	struct stop_watch stop_watch;
	int64_t previewed; /* on the boot clock */
	bool switch_early; /* the next switch should come as soon as is allowed */
};

static bool reconfigure(struct live *live, struct error *error)
{
	return monitor_reconfigure(live->monitor, live->scan_requests, live->plan->scan_count, live->prog_arrays,
				   error);
}

static bool open_prog_arrays(struct prog_array_owner *prog_array_owner, unsigned prog_arrays, struct error *error)
{
	struct live *live = CONTAINER_OF(prog_array_owner, struct live, prog_array_owner);

	live->prog_arrays |= prog_arrays;
	return live->monitor->open_prog_arrays == live->prog_arrays || reconfigure(live, error);
}

static bool load_plan(struct live *live, const struct plan *plan, struct error *error)
{
	live->plan = plan;
	for (size_t i = 0; i < plan->scan_count; i++)
		live->scan_requests[i] =
			(struct scan_request){ .table_group = (uint32_t)i,
					       .scan_spec = &plan->scans[i].scan_spec,
					       .pane_length = plan->scans[i].pane,
					       .room = sizing_first_room(live->shares, plan->scan_count) };
	return reconfigure(live, error);
}

/* If the verifier refuses the program, the query is planned again with less of it in the kernel. */
static bool load(struct live *live, struct error *error)
{
	const struct plan *plan = live->run->plan;
	struct plan_options options = plan->options;
	struct error refusal;

	live->monitor = monitor_open(live->shares, NULL, 0, 1, error);
	if (!live->monitor)
		return false;
	live->monitor->kernel_structs = watched_ifaces_kernel_structs(live->ifaces);
	live->prog_arrays = watched_ifaces_prog_arrays(live->ifaces);
	live->prog_array_owner.private_prog_arrays = live->monitor->prog_arrays;
	if (load_plan(live, plan, error))
		return true;
	if (!live->monitor->program_refused)
		return false;
	refusal = *error;
	options.no_pushdown = true;
	options.catalog = live->run->definitions;
	live->no_pushdown_plan = plan_compile(plan->text, plan->length, options, error);
	for (size_t i = 0; live->no_pushdown_plan && i < plan->input_count; i++)
		if (plan_needs_table(plan, i))
			plan_attach_table(live->no_pushdown_plan, i, live->run->row_sources[i].prefix_table);
	if (!live->no_pushdown_plan || !load_plan(live, live->no_pushdown_plan, error))
		return false;
	notices_say(live->run->notices, "the kernel only groups, and userspace does the rest, because %s",
		    refusal.message);
	return true;
}

static bool open_executor(struct live *live, struct error *error)
{
	struct executor_options options = { .budget = &live->budget,
					    .seed = 0,
					    .sink = live->run->output,
					    .ifaces = watched_ifaces_names(live->ifaces),
					    .notices = live->run->notices };
	uint32_t table_groups[SCAN_LIMIT];

	options.seed = random_u64();
	options.rng = random_u64();
	live->executor = executor_open(live->plan, &options, error);
	if (live->executor)
		executor_heed(live->executor, &live->stop_watch.interrupter);
	for (size_t i = 0; i < live->plan->scan_count; i++)
		table_groups[i] = live->scan_requests[i].table_group;
	kernel_source_set_up(&live->kernel_source, live->plan, live->executor, table_groups);
	return live->executor;
}

/* One batch of an input, whose rows are given the present time. Sets `busy` if there were any. */
static bool feed(struct live *live, size_t input, bool *busy, struct error *error)
{
	struct row_source *row_source = &live->run->row_sources[input];
	int64_t now = clock_boot() + monitor_epoch(live->monitor), times[BATCH_ROWS];
	const struct row_batch *rows;
	enum rows_status status = rows_read_batch(row_source->rows, &rows, error);

	row_source->ended = status != ROWS_MORE;
	if (!rows)
		return status != ROWS_FAILED;

	struct row_batch arrived = *rows;

	assert(rows->count <= BATCH_ROWS);
	for (size_t row = 0; row < rows->count; row++)
		times[row] = now;
	arrived.times = times;
	*busy = true;
	return executor_push(live->executor, input, &arrived, error);
}

/* Sets `busy` if more rows may be waiting. */
static bool feed_streams(struct live *live, bool *busy, struct error *error)
{
	*busy = false;
	for (size_t i = 0; i < live->plan->input_count; i++)
		if (!live->run->row_sources[i].ended && !feed(live, i, busy, error))
			return false;
	return true;
}

/* Hooks are attached one at a time, so what was counted until the last was attached is discarded. */
static bool start(struct live *live, struct error *error)
{
	monitor_flip(live->monitor, monitor_epoch(live->monitor));
	kernel_source_start(&live->kernel_source, live->monitor);
	watched_ifaces_announce(live->ifaces);
	if (!monitor_wait(live->monitor, error))
		return false;
	monitor_clear(live->monitor);
	return true;
}

/* On the boot clock. */
static int64_t last_switch(const struct live *live)
{
	return live->monitor->control->ended[!monitor_live_half(live->monitor)];
}

static int64_t next_switch(const struct live *live)
{
	return last_switch(live) +
	       (live->switch_early ? SWITCH_SOONEST : kernel_source_switch_delay(live->monitor, live->plan->slide));
}

/* Interfaces are checked after the flip, so that any change before it is known when its windows are answered. */
static bool drain(struct live *live, int64_t epoch, struct error *error)
{
	live->switch_early = kernel_source_steer(&live->kernel_source, live->monitor);
	monitor_flip(live->monitor, epoch);
	watched_ifaces_check(live->ifaces, &live->kernel_source,
			     monitor_half(live->monitor, !monitor_live_half(live->monitor)).epoch);
	if (!monitor_wait(live->monitor, error))
		return false;
	kernel_source_begin(&live->kernel_source, live->monitor);

	const char *notice = kernel_source_shedding_news(&live->kernel_source, live->monitor);

	if (notice)
		notices_say(live->run->notices, "%s", notice);
	while (!kernel_source_is_merged(&live->kernel_source))
		if (!kernel_source_merge(&live->kernel_source, live->monitor, SIZE_MAX, error))
			return false;
	return true;
}

static bool stop(struct live *live, struct error *error)
{
	bool good = drain(live, monitor_epoch(live->monitor), error);

	watched_ifaces_detach(live->ifaces); /* printing may take long */
	good = good && kernel_source_finish(&live->kernel_source, live->monitor, error);
	live->run->inexact = executor_was_inexact(live->executor);
	live->run->incomplete = executor_bad_rows(live->executor);
	return good;
}

static bool switch_tables(struct live *live, struct error *error)
{
	struct monitor *monitor = live->monitor;
	uint64_t spilled = 0, overflowed = 0;

	if (!drain(live, kernel_source_next_epoch(monitor, live->run->notices), error))
		return false;
	monitor_note_loads(monitor, &spilled, &overflowed);
	monitor_clear(monitor);
	if (!reconfigure(live, error) ||
	    !executor_advance(live->executor, monitor_half(monitor, !monitor_live_half(monitor)).ended, error) ||
	    !kernel_source_follow_clock(&live->kernel_source, monitor, error))
		return false;
	if (!live->run->previews || last_switch(live) - live->previewed < SECOND)
		return true;
	live->previewed = last_switch(live);
	return executor_preview(live->executor, last_switch(live) + monitor_epoch(monitor), error);
}

static bool wait_until(struct live *live, int64_t time, struct error *error)
{
	struct pollfd waits[] = { { .fd = live->run->stop_descriptor, .events = POLLIN },
				  { .fd = watched_ifaces_descriptor(live->ifaces, &time), .events = POLLIN },
				  { .fd = live->monitor->ring.descriptor, .events = POLLIN } };
	int64_t now = clock_boot(), left = MAX(time - now, 0);
	struct timespec timeout = { .tv_sec = left / SECOND, .tv_nsec = left % SECOND };

	if (ppoll(waits, LENGTH(waits), &timeout, NULL) < 0)
		return errno == EINTR || error_system(error, errno, "cannot wait");
	if (waits[1].revents)
		watched_ifaces_check(live->ifaces, &live->kernel_source, monitor_epoch(live->monitor));
	return true;
}

static bool watch(struct live *live, struct error *error)
{
	struct run *run = live->run;
	bool streams = live->plan->heading.streamed, busy = false;

	for (size_t i = 0; i < live->plan->input_count; i++)
		busy |= !run->row_sources[i].ended;

	bool polls = streams || busy;

	while (!stop_watch_is_stopped(&live->stop_watch) && !executor_is_done(live->executor)) {
		int64_t due = MIN(MIN(next_switch(live), live->stop_watch.deadline), busy    ? 0
										     : polls ? clock_boot() + ROW_DELAY
											     : INT64_MAX);

		if (!run_flush(run, error) || !wait_until(live, due, error))
			return false;
		if (run_is_cancelled(run))
			break;
		if (!kernel_source_skim(&live->kernel_source, live->monitor, &live->switch_early, error) ||
		    !feed_streams(live, &busy, error) || (streams && !executor_advance(live->executor, 0, error)))
			return false;
		if (clock_boot() >= next_switch(live) && !switch_tables(live, error))
			return false;
	}
	if (run_is_cancelled(run))
		return true;
	run->answered = stop(live, error);
	return run->answered;
}

bool run_live(struct run *run, struct error *error)
{
	if (!run_load_tables(run, INT64_MAX, error))
		return false;

	struct live live = { .run = run,
			     .shares = sizing_shares(run->max_memory),
			     .stop_watch = stop_watch_new(run, INT64_MAX, 0),
			     .prog_array_owner.open = open_prog_arrays };

	live.budget.limit = live.shares.userspace;
	live.ifaces = watched_ifaces_open(run, &live.prog_array_owner, error);

	bool good = live.ifaces && host_check(error) && load(&live, error) && open_executor(&live, error) &&
		    executor_tables_read(live.executor, error) && watched_ifaces_attach(live.ifaces, error) &&
		    start(&live, error);

	if (good) {
		live.previewed = last_switch(&live);
		live.stop_watch.deadline = run_deadline(run);
		good = watch(&live, error);
	}
	watched_ifaces_close(live.ifaces);
	executor_close(live.executor);
	monitor_close(live.monitor);
	plan_free(live.no_pushdown_plan);
	return good;
}
