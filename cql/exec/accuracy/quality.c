#include "cql/exec/accuracy/quality.h"

#include <math.h>
#include <sys/param.h>

#include "cql/plan/resolve/synopsis.h"
#include "cql/types/time_parse.h"

static struct verdict ask_coverage(const struct scheduler *scheduler, const struct coverage *coverage, int64_t from,
				   int64_t to)
{
	struct verdict verdict = { 0 };

	if (from == INT64_MIN)
		verdict = coverage_until(coverage, to);
	else if (from < to)
		verdict = coverage_of_window(coverage, from, to);
	verdict.quality = scheduler->live || scheduler->plan->reads_history || verdict.quality == QUALITY_PARTIAL
				  ? verdict.quality
				  : QUALITY_EXACT;
	return verdict;
}

/* What a node makes of the sample error in its rows. A sample of a sample has the variances of both. */
static struct verdict add_own_sample_error(const struct scheduler *scheduler, const struct node *node,
					   struct verdict verdict, int64_t from, int64_t to)
{
	struct sample_error *sample_error = &verdict.sample_error;

	if (node->kind == NODE_SAMPLE ||
	    (node->kind == NODE_SYNOPSIS && (node->synopsis->base.kind == SOURCE_BODY || node->synopsis->base.stored) &&
	     !sample_is_asked(&node->synopsis->base.sample)))
		verdict.quality = sample_error_exists(*sample_error) ? QUALITY_PARTIAL : verdict.quality;
	if (node->kind == NODE_SYNOPSIS && node->synopsis->weight)
		*sample_error =
			(struct sample_error){ .count = !sample_error->count || sample_error->sum ? sample_error->sum
												  : INFINITY,
					       .stored = sample_error->stored };
	if (node->kind == NODE_SAMPLE || node->kind == NODE_SPREAD) {
		struct sample_error own =
			sample_errors_of(&scheduler_coverage(scheduler, node)->sample_errors, from, to);

		*sample_error = (struct sample_error){ sample_error->count + own.count, .slack = own.slack,
						       .stored = sample_error->stored };
		if (sample_error->count)
			sample_error->sum =
				sample_error->count *
				op_largest(scheduler->ops[(node->kind == NODE_SPREAD && !node->weight ? node->inputs[0]
												      : node)
								  ->place]);
	}
	if (node->kind == NODE_JOIN || node->kind == NODE_PROBE) {
		double fanout = (double)MAX(scheduler->ops[node->place]->marks[MARK_FANOUT], 1);

		*sample_error = (struct sample_error){ sample_error->count * fanout, sample_error->sum * fanout,
						       sample_error->slack * fanout, sample_error->stored };
	}
	if (node->kind == NODE_GROUP && scheduler->ops[node->place]->marks[MARK_EVICTED])
		verdict.quality = QUALITY_PARTIAL;
	if (node->kind == NODE_GROUP && sample_error->count)
		sample_error->sum =
			MAX(sample_error->sum, sample_error->count * op_largest(scheduler->ops[node->place]));
	return verdict;
}

/* For a stream, of its rows from `from` to before `to`; for an answer, of what it was at the ticks after `from` and up
 * to `to`. INT64_MIN is the beginning. */
static struct verdict ask(const struct scheduler *scheduler, const struct node *node, int64_t from, int64_t to)
{
	int64_t grain = scheduler->circuit->grain, pane = node->window.pane;
	struct verdict worst = { 0 };

	if (node->kept)
		from = INT64_MIN;
	if (node->fixed)
		return worst;
	if (node->kind == NODE_INPUT)
		return ask_coverage(scheduler, &scheduler->coverage, from, to);
	if (pane && (node->kind == NODE_LEAF || node->kind == NODE_SPREAD)) {
		from -= from == INT64_MIN ? 0 : from % pane;
		to -= to % pane;
	}
	if (node->kind == NODE_LEAF)
		return ask_coverage(scheduler, scheduler_coverage(scheduler, node), from, to);
	if (node->kind == NODE_ROWS)
		from = from == INT64_MIN || !scheduler->live ? INT64_MIN
							     : MIN(from, rows_oldest(scheduler->ops[node->place]));
	if (node->kind == NODE_WINDOW)
		to = cadence_last(&node->cadence, to);
	if (node->kind == NODE_WINDOW && from != INT64_MIN)
		from = cadence_last(&node->cadence, from + grain) - node->window.range;
	if (node->kind == NODE_STREAM && node->mode != STREAM_MODE_PASS && from != INT64_MIN) {
		int64_t first = cadence_next(&node->cadence, from);

		if (first > to && node->place + 1 < scheduler->circuit->node_count)
			return worst;
		first = MIN(first, to);
		/* What was gained or lost rests on the tick before too, unless nothing is ever lost. */
		if (node->mode < STREAM_MODE_WHOLE && !node->inputs[0]->grows)
			first = cadence_last(&node->cadence, first - 1);
		from = first - grain;
	}
	for (size_t i = 0; i < node->input_count; i++) {
		struct verdict verdict = ask(scheduler, node->inputs[i], from, to);

		worst.quality = MAX(worst.quality, verdict.quality);
		worst.sample_error = sample_error_either(worst.sample_error, verdict.sample_error);
	}
	return add_own_sample_error(scheduler, node, worst, from, to);
}

enum quality quality_gaps(const struct scheduler *scheduler, const struct node *node)
{
	return ask(scheduler, node, scheduler->now - scheduler->circuit->grain, scheduler->now).quality;
}

struct verdict quality_at(const struct scheduler *scheduler, int64_t end)
{
	const struct circuit *circuit = scheduler->circuit;
	const struct node *root = circuit->nodes[circuit->node_count - 1];

	if (!scheduler->plan->heading.graded)
		return (struct verdict){ 0 };

	struct verdict verdict = circuit->timed && scheduler->now != SCHEDULER_UNBEGUN
					 ? ask(scheduler, root, end - circuit->grain, end)
					 : ask(scheduler, root, INT64_MIN, SAMPLE_ERROR_EVER);

	verdict.whole = verdict.quality < QUALITY_PARTIAL && isfinite(verdict.sample_error.count) &&
			isfinite(verdict.sample_error.sum);
	if (sample_error_exists(verdict.sample_error))
		verdict.quality = verdict.whole && !circuit->basis.partial ? QUALITY_ESTIMATED : QUALITY_PARTIAL;
	return verdict;
}

/* Windows within windows add up. A ROWS window reaches back to its oldest row, or for ever, which needs no gaps. */
static int64_t reach_of(const struct scheduler *scheduler, const struct node *node)
{
	int64_t reach = 0, oldest = node->kind == NODE_ROWS && scheduler->live
					    ? rows_oldest(scheduler->ops[node->place])
					    : INT64_MIN;

	for (size_t i = 0; i < node->input_count; i++) {
		int64_t below = reach_of(scheduler, node->inputs[i]);

		reach = MAX(reach, below);
	}
	reach += node->window.range + 2 * node->window.slide + (oldest == INT64_MIN ? 0 : scheduler->now - oldest);
	return MIN(reach, scheduler->now);
}

void quality_forget_gaps(struct scheduler *scheduler)
{
	const struct circuit *circuit = scheduler->circuit;
	int64_t before = scheduler->now - reach_of(scheduler, circuit->nodes[circuit->node_count - 1]) - 2 * SECOND;

	if (circuit->traits.since)
		return; /* its rates are over all the time since */
	coverage_forget(&scheduler->coverage, before);
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		coverage_forget(&scheduler->leaf_coverages[i], before);
}
