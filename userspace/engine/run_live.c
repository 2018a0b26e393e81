/* Runs a query on live interfaces: switches the tables as windows end, and answers them. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/engine/kernel_source.h"
#include "userspace/engine/watched_ifaces.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/host_check.h"

#define ROW_DELAY (50 * MILLISECOND) /* the longest that a plain row waits in the ring, or a stream's in its pipe */

struct live {
	struct run *run;
	const struct plan *plan;
	struct plan *bare_plan;
	struct shares shares;
	struct budget budget;
	struct watches *watches;
	struct gatekeeper keeper;
	unsigned gates; /* that hooks use, or have used */
	struct monitor *monitor;
	struct wish wishes[SCAN_LIMIT];
	struct pipeline *pipeline;
	struct tap tap;
	int64_t deadline, previewed; /* on the boot clock */
	bool urged;                  /* the next switch is wanted as soon as may be */
	bool abandoned;              /* nobody reads the output */
};

static bool arrange(struct live *live, struct error *error)
{
	return monitor_arrange(live->monitor, live->wishes, live->plan->scan_count, live->gates, error);
}

static bool open_gates(struct gatekeeper *keeper, unsigned gates, struct error *error)
{
	struct live *live = CONTAINER_OF(keeper, struct live, keeper);

	live->gates |= gates;
	return live->monitor->open_gates == live->gates || arrange(live, error);
}

static bool load_plan(struct live *live, const struct plan *plan, struct error *error)
{
	live->plan = plan;
	for (size_t i = 0; i < plan->scan_count; i++)
		live->wishes[i] = (struct wish){ (uint32_t)i, &plan->scans[i].lower, plan->scans[i].pane,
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
	live->gates = watches_gates(live->watches);
	live->keeper.private_gates = live->monitor->gates;
	if (load_plan(live, plan, error))
		return true;
	if (!live->monitor->program_refused)
		return false;
	refusal = *error;
	options.bare = true;
	live->bare_plan = plan_compile(plan->text, plan->length, options, error);
	for (size_t i = 0; live->bare_plan && i < plan->input_count; i++)
		if (plan_needs_table(plan, i))
			plan_attach_table(live->bare_plan, i, live->run->inlets[i].directory);
	if (!live->bare_plan || !load_plan(live, live->bare_plan, error))
		return false;
	notices_say(live->run->notices, "the kernel only groups, and userspace does the rest, because %s",
		    refusal.message);
	return true;
}

static bool open_pipeline(struct live *live, struct error *error)
{
	struct upper_options options = { &live->budget, 0, live->run->output, watches_names(live->watches),
					 .notices = live->run->notices };
	uint32_t lineages[SCAN_LIMIT];

	options.seed = random_u64();
	options.chance = random_u64();
	live->pipeline = pipeline_open(live->plan, &options, error);
	for (size_t i = 0; i < live->plan->scan_count; i++)
		lineages[i] = live->wishes[i].lineage;
	tap_set_up(&live->tap, live->plan, live->pipeline, lineages);
	return live->pipeline;
}

/* One batch of an input, whose rows belong to this moment. */
static bool feed(struct live *live, size_t input, struct error *error)
{
	struct inlet *inlet = &live->run->inlets[input];
	int64_t now = clock_boot() + monitor_epoch(live->monitor);
	size_t width = rows_schema(inlet->rows)->count;

	if (!inlet_read(inlet, error))
		return false;
	for (size_t row = 0; row < inlet->count; row++)
		if (!pipeline_feed(live->pipeline, input, now, inlet->values + row * width, error))
			return false;
	return true;
}

/* `busy` is set if there may be more at once. */
static bool feed_streams(struct live *live, bool *busy, struct error *error)
{
	*busy = false;
	for (size_t i = 0; i < live->plan->input_count; i++) {
		if (!live->run->inlets[i].ended && !feed(live, i, error))
			return false;
		*busy |= live->run->inlets[i].count != 0;
	}
	return true;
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
	return last_switch(live) + (live->urged ? SWITCH_SOONEST : tap_switch_delay(live->monitor, live->plan->slide));
}

/* Interfaces are checked after the flip, so that none can have gone unnoticed before it. */
static bool drain(struct live *live, int64_t epoch, struct error *error)
{
	live->urged = tap_steer(&live->tap, live->monitor);
	monitor_flip(live->monitor, epoch);
	watches_check(live->watches, &live->tap, monitor_half(live->monitor, !monitor_live_half(live->monitor)).epoch);
	if (!monitor_wait(live->monitor, error))
		return false;
	tap_begin(&live->tap, live->monitor);

	const char *news = tap_shedding_news(&live->tap, live->monitor);

	if (news)
		notices_say(live->run->notices, "%s", news);
	while (!tap_is_merged(&live->tap))
		if (!tap_merge(&live->tap, live->monitor, SIZE_MAX, error))
			return false;
	return true;
}

static bool stop(struct live *live, struct error *error)
{
	bool good = drain(live, monitor_epoch(live->monitor), error);

	watches_detach(live->watches); /* printing may take long */
	good = good && tap_finish(&live->tap, live->monitor, error);
	live->run->inexact = pipeline_was_inexact(live->pipeline);
	live->run->incomplete = pipeline_bad_rows(live->pipeline);
	return good;
}

static bool switch_tables(struct live *live, struct error *error)
{
	struct monitor *monitor = live->monitor;
	uint64_t spilled = 0, overflowed = 0;

	if (!drain(live, tap_next_epoch(monitor, live->run->notices), error))
		return false;
	monitor_note_loads(monitor, &spilled, &overflowed);
	monitor_clear(monitor);
	if (!arrange(live, error) ||
	    !pipeline_advance(live->pipeline, monitor_half(monitor, !monitor_live_half(monitor)).ended, error) ||
	    !tap_follow_clock(&live->tap, monitor, error))
		return false;
	if (!live->run->previews || last_switch(live) - live->previewed < SECOND)
		return true;
	live->previewed = last_switch(live);
	return pipeline_preview(live->pipeline, last_switch(live) + monitor_epoch(monitor), error);
}

/* Signals are held from the test of `stop` until the wait begins, so that none is missed. */
static bool wait_until(struct live *live, int64_t time, struct error *error)
{
	struct pollfd waits[] = { { .fd = STDOUT_FILENO },
				  { .fd = watches_descriptor(live->watches, &time), .events = POLLIN },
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
		watches_check(live->watches, &live->tap, monitor_epoch(live->monitor));
	return true;
}

static bool watch(struct live *live, struct error *error)
{
	struct run *run = live->run;
	bool streams = live->plan->heading.streamed, busy = false;

	for (size_t i = 0; i < live->plan->input_count; i++)
		busy |= !run->inlets[i].ended;

	bool polls = streams || busy;

	while (!*run->stop && !pipeline_is_done(live->pipeline) && clock_boot() < live->deadline) {
		int64_t due = MIN(MIN(next_switch(live), live->deadline), busy    ? 0
									  : polls ? clock_boot() + ROW_DELAY
										  : INT64_MAX);

		if (!run_flush(run, error) || !wait_until(live, due, error))
			return false;
		if (live->abandoned)
			return true;
		if (!tap_skim(&live->tap, live->monitor, &live->urged, error) || !feed_streams(live, &busy, error) ||
		    (streams && !pipeline_advance(live->pipeline, 0, error)))
			return false;
		if (clock_boot() >= next_switch(live) && !switch_tables(live, error))
			return false;
	}
	run->answered = stop(live, error);
	return run->answered;
}

bool run_live(struct run *run, struct error *error)
{
	if (!run_load_tables(run, error))
		return false;

	struct live live = { .run = run, .shares = sizing_shares(run->max_memory), .keeper.open = open_gates };

	live.budget.limit = live.shares.userspace;
	live.watches = watches_open(run, &live.keeper, error);

	bool good = live.watches && host_check(error) && load(&live, error) && open_pipeline(&live, error) &&
		    pipeline_tables_read(live.pipeline, error) && watches_attach(live.watches, error) &&
		    start(&live, error);

	if (good) {
		live.previewed = last_switch(&live);
		live.deadline = run_deadline(run);
		good = watch(&live, error);
	}
	watches_close(live.watches);
	pipeline_close(live.pipeline);
	monitor_close(live.monitor);
	plan_free(live.bare_plan);
	return good;
}
