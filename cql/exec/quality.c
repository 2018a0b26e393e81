/* A result is as good as the worst of what it rests on. That is found by asking each node, from the root down, which
 * stretch of its input's time lies behind a stretch of its own. */
#include <sys/param.h>

#include "cql/exec/op.h"
#include "cql/types/moment.h"

static int64_t last_tick(const struct cadence *cadence, int64_t time)
{
	int64_t last = cadence->count ? 0 : time - time % SECOND;

	for (size_t i = 0; i < cadence->count; i++)
		last = MAX(last, time - time % cadence->slides[i]);
	return last;
}

static enum quality ask_coverage(const struct coverage *coverage, int64_t from, int64_t to)
{
	if (from == INT64_MIN)
		return coverage_until(coverage, to).quality;
	return from < to ? coverage_of_window(coverage, from, to).quality : QUALITY_EXACT;
}

/* For a stream, of its rows from `from` to before `to`; for an answer, of what it was at the ticks after `from` and up
 * to `to`. INT64_MIN is the beginning. */
static enum quality ask(const struct machine *machine, const struct node *node, int64_t from, int64_t to)
{
	int64_t grain = machine->circuit->grain;
	enum quality worst = QUALITY_EXACT;

	if (node->kept)
		from = INT64_MIN;
	if (node->fixed)
		return worst;
	if (node->kind == NODE_INPUT)
		return ask_coverage(&machine->coverage, from, to);
	if (node->kind == NODE_LEAF) {
		int64_t pane = node->window.pane;

		return ask_coverage(&machine->leaf_coverages[node->source],
				    pane && from != INT64_MIN ? from - from % pane : from, pane ? to - to % pane : to);
	}
	if (node->kind == NODE_ROWS)
		from = from == INT64_MIN ? from : MIN(from, rows_oldest(machine->ops[node->place]));
	if (node->kind == NODE_WINDOW)
		to = last_tick(&node->cadence, to);
	if (node->kind == NODE_WINDOW && from != INT64_MIN)
		from = last_tick(&node->cadence, from + grain) - node->window.range;
	if (node->kind == NODE_STREAM && node->mode != STREAM_MODE_PASS && from != INT64_MIN) {
		int64_t first = cadence_next(&node->cadence, from);

		if (first > to && node->place + 1 < machine->circuit->node_count)
			return worst;
		first = MIN(first, to);
		/* What was gained or lost rests on the tick before too, unless nothing is ever lost. */
		if (node->mode < STREAM_MODE_WHOLE && !node->inputs[0]->grows)
			first = last_tick(&node->cadence, first - 1);
		from = first - grain;
	}
	for (size_t i = 0; i < node->input_count; i++) {
		enum quality quality = ask(machine, node->inputs[i], from, to);

		worst = MAX(worst, quality);
	}
	return worst;
}

enum quality machine_quality(const struct machine *machine, int64_t end)
{
	const struct circuit *circuit = machine->circuit;

	return machine->live ? ask(machine, circuit->nodes[circuit->node_count - 1], end - circuit->grain, end)
			     : QUALITY_EXACT;
}

/* Windows within windows add up. A ROWS window reaches back to its oldest row, or for ever, which needs no flaws. */
static int64_t reach_of(const struct machine *machine, const struct node *node)
{
	int64_t reach = 0, oldest = node->kind == NODE_ROWS ? rows_oldest(machine->ops[node->place]) : INT64_MIN;

	for (size_t i = 0; i < node->input_count; i++) {
		int64_t below = reach_of(machine, node->inputs[i]);

		reach = MAX(reach, below);
	}
	reach += node->window.range + 2 * node->window.slide + (oldest == INT64_MIN ? 0 : machine->now - oldest);
	return MIN(reach, machine->now);
}

void machine_forget_flaws(struct machine *machine)
{
	const struct circuit *circuit = machine->circuit;
	int64_t before = machine->now - reach_of(machine, circuit->nodes[circuit->node_count - 1]) - 2 * SECOND;

	if (circuit->traits.since)
		return; /* its rates are over all the time since */
	coverage_forget(&machine->coverage, before);
	for (size_t i = 0; i < machine->plan->leaf_count; i++)
		coverage_forget(&machine->leaf_coverages[i], before);
}
