/* SAMPLE, for a stream other than packets, whose lower half draws by itself. */
#include <sys/param.h>

#include "cql/exec/accuracy/sample_rate.h"
#include "cql/exec/operators/operator.h"

/* After a restart WITHIN starts again from every row, which is safe. */
struct sampler {
	struct op op;
	struct sample_rate sample_rate;
	int64_t pane, rows;
	uint32_t rate;
};

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	((struct sampler *)op)->rate = MAX(op->node->sample.one_in, 1);
	if (op->node->sample.one_in > 1)
		op_sample_error(op, 0, (struct sample_error){ .count = op->node->sample.one_in });
}

/* The rate rises with what the pane has had so far, so the bound is met however few rows follow. */
static void steer(struct sampler *self)
{
	enum { EVERY = 64 };
	const struct node *node = self->op.node;
	const struct scheduler *scheduler = self->op.scheduler;
	int64_t pane = node->window.pane ? scheduler->clock / node->window.pane : 0;

	if (pane != self->pane)
		*self = (struct sampler){ self->op, .pane = pane, .rate = 1 };
	if (++self->rows % EVERY == 0)
		self->rate = sample_rate_rate(&self->sample_rate, 1, node->sample.within, scheduler->plan->risk);
	sample_rate_note(&self->sample_rate, 0, 1, 1);
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct sampler *self = (struct sampler *)op;
	struct scheduler *scheduler = op->scheduler;

	(void)side;
	if (op->node->sample.within)
		steer(self);
	for (size_t i = 0; i < op->node->exprs.count; i++) {
		double size = op_gauge(op, op->node->exprs.items[i], row);

		sample_rate_note(&self->sample_rate, 1 + (unsigned)i % (CELL_LIMIT - 1), size, op_largest(op));
	}
	if (op->node->sample.within && self->rate > 1)
		op_sample_error(op, op->node->window.pane, (struct sample_error){ .count = self->rate });
	scheduler->inexact |= self->rate > 1;
	weight = weight == 1 ? rng_one_in(&scheduler->rng, self->rate)
			     : rng_successes(&scheduler->rng, weight, 1.0 / self->rate);
	return !weight || op_emit(op, row, op->node->sample.listed ? weight : weight * self->rate);
}

const struct op_type sample_op = { sizeof(struct sampler), start, .push = push };
