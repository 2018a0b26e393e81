/* Makes a stream of a subquery's answers, by adding the time to each row. */
#include "cql/exec/operators/stream.h"

#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"

struct stream {
	struct op op;
	int64_t judged_tick; /* or 0 */
	bool withholds;      /* that tick's answer */
};

void stream_describe(const struct node *node, const struct describer *to)
{
	static const char *const modes[] = { "each row as it comes",        "the rows gained at each tick",
					     "the rows lost at each tick",  "the whole answer at each tick",
					     "the whole answer at the end", "the whole answer every so many rows" };

	to->text(to, "%s %s", node->kind == NODE_OUTPUT ? "print" : "stream", modes[node->mode]);
}

bool stream_depends_on(const struct op *op, struct period *period)
{
	const struct node *node = op->node;

	if (node->mode == STREAM_MODE_PASS || period->from == INT64_MIN)
		return true;

	int64_t first = schedule_next(&node->schedule, period->from);

	if (first > period->to && op->parent)
		return false;
	first = MIN(first, period->to);
	/* What was gained or lost rests on the tick before too, unless nothing is ever lost. */
	if (node->mode < STREAM_MODE_WHOLE && !node->inputs[0]->append_only)
		first = schedule_last(&node->schedule, first - 1);
	period->from = first - op->scheduler->circuit->time_step;
	return true;
}

static void start(struct op *op, struct arena *arena)
{
	op->out = row_batch_new(arena, op->node->width + 1, 0);
	op->out.columns[op->node->width] = vector_new(arena, TYPE_TIME, op->scheduler->capacity);
}

/* Stored answers say nothing of time that was not watched, so a subquery over them has no zeros for it. */
static bool is_gap_in_history(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;

	return scheduler->plan->reads_history && op->node->empty_after && op->node->mode == STREAM_MODE_WHOLE &&
	       !coverage_of_window(scheduler->coverages, scheduler->now - op->node->empty_after, scheduler->now)
			.watched;
}

/* An answer that is made on demand can come more than once between two ticks. */
static bool withholds_answer(struct op *op)
{
	struct stream *self = OP_OWNER(struct stream, op);
	int64_t now = op->scheduler->now;

	if (op->node->on_demand || !now || now != self->judged_tick)
		self->withholds = is_gap_in_history(op) || quality_may_invent(op);
	self->judged_tick = now;
	return self->withholds || now > op->last_tick;
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	const struct scheduler *scheduler = op->scheduler;
	struct value time = value_integer(TYPE_TIME, scheduler->clock - scheduler->lead);

	(void)side;
	if (op->node->mode != STREAM_MODE_PASS && withholds_answer(op))
		return true;
	memcpy(op->out.columns, rows->columns, op->node->width * sizeof *rows->columns);
	vector_fill(&op->out.columns[op->node->width], &time, rows->count);
	op->out.weights = rows->weights;
	op->out.count = rows->count;
	return op_send(op, &op->out, NULL);
}

const struct op_type stream_op = { .size = sizeof(struct stream),
				   .describe = stream_describe,
				   .start = start,
				   .push = push,
				   .depends_on = stream_depends_on };
