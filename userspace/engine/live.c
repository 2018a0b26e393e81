/* Runs a query on live interfaces: switches the tables as windows end, and answers them. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/moment.h"
#include "userspace/engine/tap.h"
#include "userspace/engine/watch.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/host.h"
#include "userspace/output/output.h"

#define ROW_DELAY (50 * MILLISECOND) /* the longest that a plain row waits in the ring */

struct live {
	struct run *run;
	const struct plan *plan;
	struct plan *bare_plan;
	struct shares shares;
	struct budget budget;
	struct watches *watches;
	struct monitor *monitor;
	struct wish wishes[TAP_SCAN_LIMIT];
	struct upper *upper;
	struct tap tap;
	int64_t deadline, previewed; /* on the boot clock */
	bool spilling;               /* since the last switch */
	bool abandoned;              /* nobody reads the output */
};

static bool arrange(struct live *live, struct error *error)
{
	return monitor_arrange(live->monitor, live->wishes, live->plan->scan_count, watches_gates(live->watches),
			       error);
}

static bool load_plan(struct live *live, const struct plan *plan, struct error *error)
{
	live->plan = plan;
	for (size_t i = 0; i < plan->scan_count; i++)
		live->wishes[i] = (struct wish){ (uint32_t)i, &plan->scans[i].lower, plan->logical->window.pane,
						 sizing_first_room(live->shares, plan->scan_count) };
	return arrange(live, error);
}

/* What the verifier will not take is left to userspace. */
static bool load(struct live *live, struct error *error)
{
	const struct plan *plan = live->run->plan;
	struct plan_options options = plan->options;
	struct error refusal;

	live->monitor = monitor_open(live->shares, NULL, 0, 1, error);
	if (!live->monitor)
		return false;
	if (load_plan(live, plan, error))
		return true;
	if (!live->monitor->program_refused)
		return false;
	refusal = *error;
	options.bare = true;
	live->bare_plan = plan_compile(plan->text, plan->length, options, error);
	if (!live->bare_plan || !load_plan(live, live->bare_plan, error))
		return false;
	notices_say(live->run->notices, "the kernel only groups, and userspace does the rest, because %s",
		    refusal.message);
	return true;
}

static bool open_upper(struct live *live, struct error *error)
{
	struct upper_options options = { &live->budget,      0,   live->run->output, watches_names(live->watches),
					 live->run->notices, NULL };

	arc4random_buf(&options.seed, sizeof options.seed);
	live->upper = upper_open(live->plan, &options, error);
	tap_set_up(&live->tap, live->plan, live->upper, (const uint32_t[]){ 0, 1 });
	return live->upper;
}

/* What was counted while the hooks were going on, one by one, is thrown away. */
static bool start(struct live *live, struct error *error)
{
	monitor_flip(live->monitor, monitor_epoch(live->monitor));
	tap_start(&live->tap, live->monitor);
	watches_announce(live->watches);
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
	       (live->spilling ? SWITCH_SOONEST : tap_switch_delay(live->monitor, live->plan->logical->window.slide));
}

/* Interfaces are checked after the flip, so that none can have gone unnoticed before it. */
static bool drain(struct live *live, int64_t epoch, struct error *error)
{
	monitor_flip(live->monitor, epoch);
	watches_check(live->watches, live->monitor, upper_coverage(live->upper),
		      monitor_half(live->monitor, !monitor_live_half(live->monitor)).epoch);
	if (!monitor_wait(live->monitor, error))
		return false;
	for (tap_begin(&live->tap, live->monitor); !tap_is_merged(&live->tap);)
		if (!tap_merge(&live->tap, live->monitor, SIZE_MAX, error))
			return false;
	return true;
}

static bool stop(struct live *live, struct error *error)
{
	bool good = drain(live, monitor_epoch(live->monitor), error);

	watches_detach(live->watches); /* printing may take long */
	good = good && tap_finish(&live->tap, live->monitor, error);
	live->run->inexact = upper_was_inexact(live->upper);
	return good;
}

static bool switch_tables(struct live *live, struct error *error)
{
	struct monitor *monitor = live->monitor;
	uint64_t spilled = 0, overflowed = 0;

	if (!drain(live, tap_next_epoch(monitor, live->run->notices), error))
		return false;
	live->spilling = false;
	monitor_note_loads(monitor, &spilled, &overflowed);
	monitor_clear(monitor);
	if (!arrange(live, error) ||
	    !upper_advance(live->upper, monitor_half(monitor, !monitor_live_half(monitor)).ended, error) ||
	    !tap_follow_clock(&live->tap, monitor, error))
		return false;
	if (!live->run->previews || last_switch(live) - live->previewed < SECOND)
		return true;
	live->previewed = last_switch(live);
	return upper_preview(live->upper, last_switch(live) + monitor_epoch(monitor), error);
}

/* Signals are held from the test of `stop` until the wait begins, so that none is missed. */
static bool wait_until(struct live *live, int64_t time, struct error *error)
{
	struct pollfd waits[] = { { .fd = STDOUT_FILENO },
				  { .fd = watches_descriptor(live->watches), .events = POLLIN },
				  { .fd = live->monitor->ring.descriptor, .events = POLLIN } };
	int64_t now = clock_boot(), left = MAX(time - now, 0);
	sigset_t all, usual;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);

	int ready = *live->run->stop
			    ? 0
			    : ppoll(waits, LENGTH(waits), &(struct timespec){ left / SECOND, left % SECOND }, &usual);
	int code = errno;

	sigprocmask(SIG_SETMASK, &usual, NULL);
	if (ready < 0)
		return code == EINTR || error_system(error, code, "cannot wait");
	live->abandoned = waits[0].revents;
	if (waits[1].revents)
		watches_check(live->watches, live->monitor, upper_coverage(live->upper), monitor_epoch(live->monitor));
	return true;
}

static bool watch(struct live *live, struct error *error)
{
	struct run *run = live->run;
	struct sweep *sweeps[] = { &live->tap.scans[0].sweep, &live->tap.scans[1].sweep };
	bool streams = live->plan->logical->shape == SHAPE_ROWS;

	while (!*run->stop && !upper_is_done(live->upper) && clock_boot() < live->deadline) {
		int64_t due = MIN(next_switch(live), live->deadline);

		if (!output_flush(run->output, error) ||
		    !wait_until(live, streams ? MIN(due, clock_boot() + ROW_DELAY) : due, error))
			return false;
		if (live->abandoned)
			return true;
		if (!sweep_skim(sweeps, live->plan->scan_count, live->monitor, &live->spilling, error) ||
		    (streams && !upper_advance(live->upper, 0, error)))
			return false;
		if (clock_boot() >= next_switch(live) && !switch_tables(live, error))
			return false;
	}
	run->answered = stop(live, error);
	return run->answered;
}

bool run_live(struct run *run, struct error *error)
{
	struct live live = { run, .shares = sizing_shares(run->max_memory) };

	live.budget.limit = live.shares.userspace;
	live.watches = watches_open(run, error);

	bool good = live.watches && host_check(error) && load(&live, error) && open_upper(&live, error) &&
		    watches_attach(live.watches, live.monitor, error) && start(&live, error);

	if (good) {
		live.previewed = last_switch(&live);
		live.deadline = run_deadline(run);
		good = watch(&live, error);
	}
	watches_close(live.watches);
	upper_close(live.upper);
	monitor_close(live.monitor);
	plan_free(live.bare_plan);
	return good;
}
