#include "cql/exec/accuracy/quality.h"

#include <math.h>
#include <sys/param.h>

#include "cql/plan/resolve/synopsis.h"
#include "cql/types/time_parse.h"

static struct verdict ask_coverage(const struct machine *machine, const struct coverage *coverage, int64_t from,
				   int64_t to)
{
	struct verdict verdict = { 0 };

	if (from == INT64_MIN)
		verdict = coverage_until(coverage, to);
	else if (from < to)
		verdict = coverage_of_window(coverage, from, to);
	verdict.quality = machine->live || machine->plan->recalls || verdict.quality == QUALITY_PARTIAL
				  ? verdict.quality
				  : QUALITY_EXACT;
	return verdict;
}

/* What a node makes of the doubt in its rows. A sample of a sample has the variances of both. */
static struct verdict add_own_doubt(const struct machine *machine, const struct node *node, struct verdict verdict,
				    int64_t from, int64_t to)
{
	struct doubt *doubt = &verdict.doubt;

	if (node->kind == NODE_SAMPLE ||
	    (node->kind == NODE_SYNOPSIS && (node->synopsis->base.kind == SOURCE_BODY || node->synopsis->base.stored) &&
	     !sample_is_asked(&node->synopsis->base.sample)))
		verdict.quality = doubt_exists(*doubt) ? QUALITY_PARTIAL : verdict.quality;
	if (node->kind == NODE_SYNOPSIS && node->synopsis->weight)
		*doubt = (struct doubt){ .count = !doubt->count || doubt->sum ? doubt->sum : INFINITY,
					 .stored = doubt->stored };
	if (node->kind == NODE_SAMPLE || node->kind == NODE_SPREAD) {
		struct doubt own = doubts_of(&machine_coverage(machine, node)->doubts, from, to);

		*doubt = (struct doubt){ doubt->count + own.count, .slack = own.slack, .stored = doubt->stored };
		if (doubt->count)
			doubt->sum =
				doubt->count *
				op_largest(machine->ops[(node->kind == NODE_SPREAD && !node->weight ? node->inputs[0]
												    : node)
								->place]);
	}
	if (node->kind == NODE_JOIN || node->kind == NODE_PROBE) {
		double fanout = (double)MAX(machine->ops[node->place]->marks[MARK_FANOUT], 1);

		*doubt = (struct doubt){ doubt->count * fanout, doubt->sum * fanout, doubt->slack * fanout,
					 doubt->stored };
	}
	if (node->kind == NODE_GROUP && machine->ops[node->place]->marks[MARK_EVICTED])
		verdict.quality = QUALITY_PARTIAL;
	if (node->kind == NODE_GROUP && doubt->count)
		doubt->sum = MAX(doubt->sum, doubt->count * op_largest(machine->ops[node->place]));
	return verdict;
}

/* For a stream, of its rows from `from` to before `to`; for an answer, of what it was at the ticks after `from` and up
 * to `to`. INT64_MIN is the beginning. */
static struct verdict ask(const struct machine *machine, const struct node *node, int64_t from, int64_t to)
{
	int64_t grain = machine->circuit->grain, pane = node->window.pane;
	struct verdict worst = { 0 };

	if (node->kept)
		from = INT64_MIN;
	if (node->fixed)
		return worst;
	if (node->kind == NODE_INPUT)
		return ask_coverage(machine, &machine->coverage, from, to);
	if (pane && (node->kind == NODE_LEAF || node->kind == NODE_SPREAD)) {
		from -= from == INT64_MIN ? 0 : from % pane;
		to -= to % pane;
	}
	if (node->kind == NODE_LEAF)
		return ask_coverage(machine, machine_coverage(machine, node), from, to);
	if (node->kind == NODE_ROWS)
		from = from == INT64_MIN || !machine->live ? INT64_MIN
							   : MIN(from, rows_oldest(machine->ops[node->place]));
	if (node->kind == NODE_WINDOW)
		to = cadence_last(&node->cadence, to);
	if (node->kind == NODE_WINDOW && from != INT64_MIN)
		from = cadence_last(&node->cadence, from + grain) - node->window.range;
	if (node->kind == NODE_STREAM && node->mode != STREAM_MODE_PASS && from != INT64_MIN) {
		int64_t first = cadence_next(&node->cadence, from);

		if (first > to && node->place + 1 < machine->circuit->node_count)
			return worst;
		first = MIN(first, to);
		/* What was gained or lost rests on the tick before too, unless nothing is ever lost. */
		if (node->mode < STREAM_MODE_WHOLE && !node->inputs[0]->grows)
			first = cadence_last(&node->cadence, first - 1);
		from = first - grain;
	}
	for (size_t i = 0; i < node->input_count; i++) {
		struct verdict verdict = ask(machine, node->inputs[i], from, to);

		worst.quality = MAX(worst.quality, verdict.quality);
		worst.doubt = doubt_either(worst.doubt, verdict.doubt);
	}
	return add_own_doubt(machine, node, worst, from, to);
}

enum quality quality_flaws(const struct machine *machine, const struct node *node)
{
	return ask(machine, node, machine->now - machine->circuit->grain, machine->now).quality;
}

struct verdict quality_at(const struct machine *machine, int64_t end)
{
	const struct circuit *circuit = machine->circuit;
	const struct node *root = circuit->nodes[circuit->node_count - 1];

	if (!machine->plan->heading.graded)
		return (struct verdict){ 0 };

	struct verdict verdict = circuit->timed && machine->now != MACHINE_UNBEGUN
					 ? ask(machine, root, end - circuit->grain, end)
					 : ask(machine, root, INT64_MIN, DOUBT_EVER);

	verdict.whole =
		verdict.quality < QUALITY_PARTIAL && isfinite(verdict.doubt.count) && isfinite(verdict.doubt.sum);
	if (doubt_exists(verdict.doubt))
		verdict.quality = verdict.whole && !circuit->basis.partial ? QUALITY_ESTIMATED : QUALITY_PARTIAL;
	return verdict;
}

/* Windows within windows add up. A ROWS window reaches back to its oldest row, or for ever, which needs no flaws. */
static int64_t reach_of(const struct machine *machine, const struct node *node)
{
	int64_t reach = 0,
		oldest = node->kind == NODE_ROWS && machine->live ? rows_oldest(machine->ops[node->place]) : INT64_MIN;

	for (size_t i = 0; i < node->input_count; i++) {
		int64_t below = reach_of(machine, node->inputs[i]);

		reach = MAX(reach, below);
	}
	reach += node->window.range + 2 * node->window.slide + (oldest == INT64_MIN ? 0 : machine->now - oldest);
	return MIN(reach, machine->now);
}

void quality_forget_flaws(struct machine *machine)
{
	const struct circuit *circuit = machine->circuit;
	int64_t before = machine->now - reach_of(machine, circuit->nodes[circuit->node_count - 1]) - 2 * SECOND;

	if (circuit->traits.since)
		return; /* its rates are over all the time since */
	coverage_forget(&machine->coverage, before);
	for (size_t i = 0; i < machine->coverage_count; i++)
		coverage_forget(&machine->leaf_coverages[i], before);
}
