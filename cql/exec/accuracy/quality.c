#include "cql/exec/accuracy/quality.h"

#include <math.h>
#include <sys/param.h>

#include "cql/exec/memory/evict.h"

/* Whether rows are missing that the query did not ask to leave out. */
static bool lacks_rows(const struct scheduler *scheduler, struct verdict verdict)
{
	return scheduler->live &&
	       (verdict.quality == QUALITY_PARTIAL || (verdict.sample_error.count && !scheduler->asks_sample));
}

static struct verdict ask(const struct op *op, struct period period)
{
	struct verdict worst = { 0 };

	if (op->node->cumulative)
		period.from = INT64_MIN;

	bool lossy = op->lossy_until && op->lossy_until > period.from;

	if (op->node->constant || (op->type->depends_on && !op->type->depends_on(op, &period)))
		return worst;
	for (size_t i = 0; i < op->node->input_count; i++) {
		const struct node *input = op->node->inputs[i];
		struct verdict verdict = ask(op_input(op, i), period);
		bool withheld = input->kind == NODE_STREAM && input->mode != STREAM_MODE_PASS;

		worst.may_invent |= (verdict.may_invent && !withheld) ||
				    (i && op->node->subtracts && lacks_rows(op->scheduler, verdict));
		worst.quality = MAX(worst.quality, verdict.quality);
		worst.sample_error = sample_error_either(worst.sample_error, verdict.sample_error);
	}
	if (op->type->judge)
		op->type->judge(op, period, &worst);
	if (worst.sample_error.count)
		worst.sample_error.sum = MAX(worst.sample_error.sum, worst.sample_error.count * op->largest);
	worst.quality = lossy ? QUALITY_PARTIAL : worst.quality;
	return worst;
}

struct verdict quality_of(const struct op *op, int64_t tick)
{
	const struct scheduler *scheduler = op->scheduler;

	if (!scheduler->circuit->timed || scheduler->now == SCHEDULER_UNBEGUN)
		return ask(op, (struct period){ .from = INT64_MIN, .to = SAMPLE_ERROR_EVER });
	return ask(op, (struct period){ .from = tick - scheduler->circuit->time_step, .to = tick });
}

/* A group that a partial answer lacks has not gone, and is not new when it is back. */
static bool changes_may_be_false(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;
	bool inserts = op->node->mode == STREAM_MODE_INSERTS;

	if (op->lossy_until >= scheduler->now && op->lossy_until)
		return true;
	if (!scheduler->plan->heading.graded || !op->node->of_groups || (inserts && !evict_rows_expire(op->node)))
		return false;

	struct verdict verdict = quality_of(
		op_input(op, 0), inserts ? schedule_last(&op->node->schedule, scheduler->now - 1) : scheduler->now);

	return verdict.quality == QUALITY_PARTIAL ||
	       (verdict.sample_error.count && scheduler->circuit->error_basis.partial);
}

bool quality_may_invent(const struct op *op)
{
	if (op->node->kind == NODE_MATERIALIZE)
		return changes_may_be_false(op);
	return op->scheduler->live && quality_of(op, op->scheduler->now).may_invent;
}

struct verdict quality_of_answer(const struct scheduler *scheduler, int64_t end)
{
	if (!scheduler->plan->heading.graded)
		return (struct verdict){ 0 };

	struct verdict verdict = quality_of(scheduler_root(scheduler), end);

	verdict.whole = verdict.quality < QUALITY_PARTIAL && isfinite(verdict.sample_error.count) &&
			isfinite(verdict.sample_error.sum);
	if (sample_error_exists(verdict.sample_error))
		verdict.quality =
			verdict.whole && !scheduler->circuit->error_basis.partial ? QUALITY_ESTIMATED : QUALITY_PARTIAL;
	return verdict;
}

/* The earliest time that a period of the operator rests on. What rests on all of the past needs only the sum of its
 * gaps. */
static int64_t earliest_behind(const struct op *op, struct period period)
{
	struct period behind = period;

	if (op->type->depends_on && op->type->depends_on(op, &behind) && behind.from != INT64_MIN)
		period.from = MIN(period.from, behind.from);
	else if (op->node->kind == NODE_ROWS && !op->node->exprs.count && op->scheduler->live)
		period.from = 0; /* once it is full, it will ask about the time since its oldest row */
	period.from = MAX(period.from - 2 * op->node->window.slide, 0);

	int64_t earliest = period.from;

	for (size_t i = 0; i < op->node->input_count; i++) {
		int64_t below = earliest_behind(op_input(op, i), period);

		earliest = MIN(earliest, below);
	}
	return earliest;
}

void quality_forget_gaps(struct scheduler *scheduler)
{
	struct period next = { .from = scheduler->now - scheduler->circuit->time_step, .to = scheduler->now };
	int64_t before = earliest_behind(scheduler_root(scheduler), next) - 2 * SECOND;

	if (scheduler->circuit->traits.since)
		return; /* its rates are over all the time since */
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		coverage_forget(&scheduler->coverages[i], before);
}
