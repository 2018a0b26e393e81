/* Runs a query on live interfaces: switches the tables as windows end, and answers them. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/moment.h"
#include "userspace/engine/watch.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/host.h"
#include "userspace/output/output.h"

/* A switch waits for running programs, which takes about 15 ms before Linux 6.19. */
#define SWITCH_SOONEST (100 * MILLISECOND)
#define SWITCH_LATEST SECOND
#define ROW_DELAY (50 * MILLISECOND) /* the longest that a plain row waits in the ring */
#define CLOCK_TOLERANCE MILLISECOND

struct live {
	struct receiver receiver;
	struct run *run;
	const struct plan *plan;
	struct plan *bare_plan;
	struct shares shares;
	struct budget budget;
	struct watches *watches;
	struct monitor *monitor;
	struct upper *upper;
	int64_t deadline, switched, previewed; /* on the boot clock */
	bool abandoned;                        /* nobody reads the output */
};

static bool take_partials(struct receiver *receiver, uint32_t counter, const struct partials *partials,
			  struct error *error)
{
	return upper_take(((struct live *)receiver)->upper, counter, partials, error);
}

static bool take_loss(struct receiver *receiver, uint32_t counter, const struct loss *loss, struct error *error)
{
	return upper_lose(((struct live *)receiver)->upper, counter, loss, error);
}

static bool load_plan(struct live *live, const struct plan *plan, struct error *error)
{
	monitor_close(live->monitor);
	live->plan = plan;
	live->monitor = monitor_open(live->shares, error);
	for (size_t i = 0; live->monitor && i < plan->scan_count; i++)
		if (!monitor_add(live->monitor, &plan->scans[i].lower, &plan->layouts[i], plan->logical->window.pane,
				 sizing_first_room(live->shares, plan->scan_count), error))
			return false;
	return live->monitor && watches_load(live->watches, live->monitor, error);
}

/* What the verifier will not take is left to userspace. */
static bool load(struct live *live, struct error *error)
{
	const struct plan *plan = live->run->plan;
	struct plan_options options = plan->options;
	struct error refusal;

	if (load_plan(live, plan, error))
		return true;
	if (error->kind != ERROR_RUNTIME)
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
	struct upper_options options = { &live->budget, 0, live->run->output, watches_names(live->watches),
					 live->run->notices };

	arc4random_buf(&options.seed, sizeof options.seed);
	upper_close(live->upper);
	live->upper = upper_open(live->plan, &options, error);
	return live->upper;
}

static bool start(struct live *live, struct error *error)
{
	int64_t before = clock_boot();

	if (!monitor_start(live->monitor, error))
		return false;

	int64_t epoch = monitor_epoch(live->monitor);

	live->switched = clock_boot();
	upper_coverage(live->upper)->from = before + epoch;
	if (live->plan->logical->window.range) /* hooks start one by one */
		coverage_add(upper_coverage(live->upper),
			     (struct flaw){ before + epoch, live->switched + epoch, .quality = QUALITY_SHORT });
	return true;
}

static bool stop(struct live *live, struct error *error)
{
	struct coverage *coverage = upper_coverage(live->upper);

	watches_check(live->watches, live->monitor, coverage);
	coverage->to = monitor_now(live->monitor);
	monitor_stop(live->monitor);

	int64_t last = monitor_now(live->monitor);
	bool good =
		monitor_drain_stopped(live->monitor, &live->receiver, error) && upper_finish(live->upper, last, error);

	live->run->inexact |= upper_was_inexact(live->upper);
	return good;
}

/* Windows cannot go on across a step of the clock: those under way end short, and new ones start in the new time. */
static bool restart(struct live *live, int64_t step, struct error *error)
{
	notices_say(live->run->notices, "the clock was stepped by %+.3f s; the windows around that are short",
		    (double)step / SECOND);
	return stop(live, error) && open_upper(live, error) && start(live, error);
}

static bool switch_tables(struct live *live, struct error *error)
{
	struct coverage *coverage = upper_coverage(live->upper);
	int64_t epoch = monitor_epoch(live->monitor), step = clock_epoch() - epoch;
	bool stepped = llabs(step) > CLOCK_TOLERANCE;

	if (stepped && live->plan->logical->window.range)
		return restart(live, step, error);
	live->switched = clock_boot();
	watches_check(live->watches, live->monitor, coverage);
	if (!monitor_switch(live->monitor, stepped ? epoch + step : epoch, &live->receiver, error) ||
	    !upper_advance(live->upper, live->switched + epoch, error))
		return false;
	if (stepped)
		coverage_shift(coverage, step);
	if (!live->run->previews || live->plan->logical->window.range || live->switched - live->previewed < SECOND)
		return true;
	live->previewed = live->switched;
	coverage->to = live->switched + monitor_epoch(live->monitor);
	return upper_preview(live->upper, error);
}

/* On the boot clock. */
static int64_t next_switch(const struct live *live)
{
	int64_t slide = live->plan->logical->window.slide;
	int64_t wait = slide ? slide - (live->switched + monitor_epoch(live->monitor)) % slide : SWITCH_LATEST;

	if (monitor_is_spilling(live->monitor))
		wait = 0;
	return live->switched + MIN(MAX(wait, SWITCH_SOONEST), SWITCH_LATEST);
}

/* Signals are held from the test of `stop` until the wait begins, so that none is missed. */
static bool wait_until(struct live *live, int64_t time, struct error *error)
{
	struct pollfd waits[] = { { .fd = STDOUT_FILENO },
				  { .fd = watches_descriptor(live->watches), .events = POLLIN },
				  { .fd = monitor_descriptor(live->monitor), .events = POLLIN } };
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
		watches_check(live->watches, live->monitor, upper_coverage(live->upper));
	return true;
}

static bool watch(struct live *live, struct error *error)
{
	struct run *run = live->run;
	bool streams = live->plan->logical->shape == SHAPE_ROWS;

	while (!*run->stop && !upper_is_done(live->upper) && clock_boot() < live->deadline) {
		int64_t due = MIN(next_switch(live), live->deadline);

		if (!output_flush(run->output, error) ||
		    !wait_until(live, streams ? MIN(due, clock_boot() + ROW_DELAY) : due, error))
			return false;
		if (live->abandoned)
			return true;
		if (!monitor_read_ring(live->monitor, &live->receiver, error) ||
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
	struct live live = { { take_partials, take_loss }, run, .shares = sizing_shares(run->max_memory) };

	live.budget.limit = live.shares.userspace;
	live.watches = watches_open(run, error);

	bool good = live.watches && host_check(error) && load(&live, error) && open_upper(&live, error) &&
		    watches_attach(live.watches, live.monitor, error) && start(&live, error);

	if (good) {
		watches_announce(live.watches);
		live.previewed = live.switched;
		live.deadline = run_deadline(run);
		good = watch(&live, error);
	}
	watches_close(live.watches);
	upper_close(live.upper);
	monitor_close(live.monitor);
	plan_free(live.bare_plan);
	return good;
}
