/* SAMPLE, for a stream whose source does not draw by itself. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/accuracy/sample_rate.h"
#include "cql/exec/scheduler.h"

/* After a restart WITHIN starts again from every row, which is safe. */
struct sampler {
	struct op op;
	struct sample_rate sample_rate;
	int64_t pane, rows;
	uint32_t rate;
};

static void start(struct op *op, struct arena *arena)
{
	op_make_output(op, arena);
	(OP_OWNER(struct sampler, op))->rate = MAX(op->node->sample.one_in, 1);
	if (op->node->sample.one_in > 1)
		op_note_sample_error(op, 0, (struct sample_error){ .count = op->node->sample.one_in });
}

/* The rate rises with what the pane has had so far, so the bound is met however few rows follow. */
static void steer(struct sampler *self)
{
	enum { EVERY = 64 };
	const struct node *node = self->op.node;
	const struct scheduler *scheduler = self->op.scheduler;
	int64_t pane = node->window.pane ? scheduler->clock / node->window.pane : 0;

	if (pane != self->pane)
		*self = (struct sampler){ .op = self->op, .pane = pane, .rate = 1 };
	if (++self->rows % EVERY == 0)
		self->rate = sample_rate_choose(&self->sample_rate, 1, node->sample.within,
						scheduler->plan->log_two_over_delta);
	sample_rate_note(&self->sample_rate, 0, 1, 1);
}

static void describe(const struct node *node, const struct describer *to)
{
	if (node->sample.within)
		to->text(to, "sample as few as keep the error within %g%%", 100 * node->sample.within);
	else
		to->text(to, "sample 1 in %" PRIu32, node->sample.one_in);
}

/* Returns what the row in `op->row` weighs in the sample. */
static int64_t draw(struct sampler *self, int64_t weight)
{
	struct op *op = &self->op;
	struct scheduler *scheduler = op->scheduler;

	if (op->node->sample.within)
		steer(self);
	for (size_t i = 0; i < op->node->exprs.count; i++) {
		double size = op_gauge_expr(op, op->node->exprs.items[i]);

		sample_rate_note(&self->sample_rate, 1 + (unsigned)i % (CELL_LIMIT - 1), size, op->largest);
	}
	if (op->node->sample.within && self->rate > 1)
		op_note_sample_error(op, op->node->window.pane, (struct sample_error){ .count = self->rate });
	scheduler->inexact |= self->rate > 1;
	weight = weight == 1 ? rng_one_in(&op->rng, self->rate) : rng_successes(&op->rng, weight, 1.0 / self->rate);
	return op->node->sample.listed ? weight : weight * self->rate;
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	(void)side;
	op->out.count = 0;
	for (size_t row = 0; row < rows->count; row++) {
		row_batch_get(rows, row, op->row);

		int64_t weight = draw(OP_OWNER(struct sampler, op), rows->weights[row]);

		if (weight)
			row_batch_add(&op->out, op->row, weight);
	}
	return op_send(op, &op->out, NULL);
}

/* A sample of a sample has no bound. */
static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	struct sample_error own = sample_errors_of(&op_coverage(op)->sample_errors, period.from, period.to),
			    *error = &verdict->sample_error;

	verdict->quality = sample_error_exists(*error) ? QUALITY_PARTIAL : verdict->quality;
	*error = (struct sample_error){ .count = error->count + own.count, .stored = error->stored };
}

const struct op_type sample_op = {
	.size = sizeof(struct sampler), .describe = describe, .start = start, .push = push, .judge = judge
};
