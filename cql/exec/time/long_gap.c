#include "cql/exec/time/long_gap.h"

#include "cql/exec/operators/stream.h"
#include "cql/exec/time/clock_step.h"

enum { SAMPLED_TICKS = 16 }; /* they show how far one tick gets */

static bool remembers_all(const struct scheduler *scheduler)
{
	bool remembers = scheduler->plan->heading.events;

	for_each_op(scheduler, op)
		remembers |= (op->node->cumulative && !op->node->constant) || op->node->kind == NODE_ROWS;
	return remembers;
}

static bool leave_out(struct long_gap *gap, struct scheduler *scheduler)
{
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];
	int64_t resume = gap->end - gap->reach;

	if (!root_flush(scheduler_root(scheduler)))
		return false;
	notices_say(scheduler->notices,
		    "no row lies between %s and %s, and the empty windows there are too many; they were left out. "
		    "Write FILL to count them all",
		    time_text(scheduler->now, from), time_text(gap->end, to));
	scheduler->inexact = true;
	gap->changed_answers |= remembers_all(scheduler);
	gap->sink = scheduler->sink;
	gap->muted = (struct sink){ .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	scheduler->sink = &gap->muted;
	scheduler->clock = scheduler->now = resume - resume % scheduler->circuit->time_step;
	return true;
}

bool long_gap_pass(struct long_gap *gap, struct scheduler *scheduler, int64_t end)
{
	if (!scheduler->circuit->bounds_gaps || gap->sink)
		return true;
	if (end != gap->end) {
		gap->end = end;
		gap->reach = gap->reach ? gap->reach : clock_step_reach(scheduler);
		gap->idle_from = scheduler->now + gap->reach;
		gap->ticks = 0;
	}
	if (scheduler->now < gap->idle_from || ++gap->ticks != SAMPLED_TICKS)
		return true;

	int64_t stride = (scheduler->now - gap->idle_from) / (SAMPLED_TICKS - 1);

	return (end - gap->reach - scheduler->now) / LONG_GAP_TICKS <= stride || leave_out(gap, scheduler);
}

bool long_gap_reach(struct long_gap *gap, struct scheduler *scheduler, int64_t time)
{
	if (!gap->sink || time < gap->end)
		return true;

	bool flushed = root_flush(scheduler_root(scheduler));

	scheduler->sink = gap->sink;
	gap->sink = NULL;
	return flushed;
}
