#include "cql/exec/time/clock_step.h"

#include <sys/param.h>

#include "cql/types/time_parse.h"

#define LONGEST_PERIOD (SECOND * 86400 * 3660)

struct rhythm {
	int64_t longest; /* of the slides */
	int64_t period;  /* after which all ticks and panes come round together; 0 if that takes too long */
	int64_t reach;   /* no tick depends on rows that came longer ago */
};

static void add_beat(struct rhythm *rhythm, int64_t beat)
{
	if (!beat)
		return;

	int64_t factor = beat / common_divisor(rhythm->period, beat);

	rhythm->longest = MAX(rhythm->longest, beat);
	rhythm->period = rhythm->period > LONGEST_PERIOD / factor ? 0 : rhythm->period * factor;
}

static struct rhythm rhythm_of(const struct scheduler *scheduler)
{
	struct rhythm rhythm = { .period = scheduler->circuit->time_step };

	for_each_op(scheduler, op) {
		const struct node *node = op->node;

		add_beat(&rhythm, node->window.pane);
		add_beat(&rhythm, node->window.slide);
		add_beat(&rhythm, node->schedule.count || !(op->type->tick || node->kind == NODE_STREAM) ||
						  (node->kind == NODE_JOIN)
					  ? 0
					  : SECOND);
		for (size_t i = 0; i < node->schedule.count; i++)
			add_beat(&rhythm, node->schedule.slides[i]);
		rhythm.reach = MIN(rhythm.reach + node->window.range + rhythm.longest, INT64_MAX / 2);
	}
	return rhythm;
}

/* A wait of less than a slide only makes one tick late. SINCE and FROM ... TO name times of the clock's own. */
int64_t clock_step_lead(const struct scheduler *scheduler, int64_t step)
{
	const struct traits *traits = &scheduler->circuit->traits;
	struct rhythm rhythm = rhythm_of(scheduler);

	if (-step <= rhythm.longest || !rhythm.period || traits->since || traits->until)
		return 0;
	return roundup(-step, rhythm.period);
}

int64_t clock_step_unwatched(const struct scheduler *scheduler)
{
	int64_t now = scheduler->now, until = scheduler->circuit->traits.until;

	if (!scheduler->live || coverage_next_watched(scheduler->coverages, now) == now)
		return now;

	int64_t watched = coverage_next_watched(scheduler->coverages, now - rhythm_of(scheduler).reach);

	return MAX(now, until > now ? MIN(watched, until) : watched);
}

int64_t clock_step_reach(const struct scheduler *scheduler)
{
	return rhythm_of(scheduler).reach;
}
