#include "cql/exec/time/long_gap.h"

#include "cql/exec/time/clock_step.h"

enum { SAMPLED_TICKS = 16 }; /* they show how far one tick gets */

static bool remembers_all(const struct machine *machine)
{
	bool remembers = machine->plan->heading.events;

	for_each_op(machine, op)
		remembers |= (op->node->kept && !op->node->fixed) || op->node->kind == NODE_ROWS;
	return remembers;
}

static bool leave_out(struct long_gap *gap, struct machine *machine)
{
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];
	int64_t resume = gap->end - gap->reach;

	if (!stream_flush(machine_root(machine)))
		return false;
	notices_say(machine->notices,
		    "no row lies between %s and %s, and the empty windows there are too many; they were left out. "
		    "Write FILL to count them all",
		    time_text(machine->now, from), time_text(gap->end, to));
	machine->inexact = true;
	gap->changed_answers |= remembers_all(machine);
	gap->sink = machine->sink;
	gap->muted = (struct sink){ .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	machine->sink = &gap->muted;
	machine->clock = machine->now = resume - resume % machine->circuit->grain;
	return true;
}

bool long_gap_pass(struct long_gap *gap, struct machine *machine, int64_t end)
{
	if (!machine->circuit->bounds_gaps || gap->sink)
		return true;
	if (end != gap->end) {
		gap->end = end;
		gap->reach = gap->reach ? gap->reach : leap_reach(machine);
		gap->idle_from = machine->now + gap->reach;
		gap->ticks = 0;
	}
	if (machine->now < gap->idle_from || ++gap->ticks != SAMPLED_TICKS)
		return true;

	int64_t stride = (machine->now - gap->idle_from) / (SAMPLED_TICKS - 1);

	return (end - gap->reach - machine->now) / LONG_GAP_TICKS <= stride || leave_out(gap, machine);
}

bool long_gap_reach(struct long_gap *gap, struct machine *machine, int64_t time)
{
	if (!gap->sink || time < gap->end)
		return true;

	bool flushed = stream_flush(machine_root(machine));

	machine->sink = gap->sink;
	gap->sink = NULL;
	return flushed;
}
