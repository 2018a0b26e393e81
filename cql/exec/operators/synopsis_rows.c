/* Turns the entries of a synopsis back into the weighted rows that they stand for, so that any query can read them. */
#include <math.h>

#include "cql/exec/scheduler.h"
#include "cql/exec/synopses/synopsis_type.h"
#include "cql/plan/resolve/synopsis.h"

struct synopsis_rows {
	struct op op;
	const struct row_batch *rows; /* in hand */
	size_t next;
	struct value *entry; /* that row */
	int64_t step;        /* of a wavelet's entry, that is next */
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "%s", node->synopsis->listed ? "list its entries" : "take its entries for rows");
}

static void start(struct op *op, struct arena *arena)
{
	OP_OWNER(struct synopsis_rows, op)->entry = arena_new(arena, struct value, op->node->inputs[0]->row.count);
	op_make_output(op, arena);
}

/* A counting sample misses a value's first rows, and more than `rate` times ln(1/δ) of them only with odds δ. */
static struct sample_error sample_error_of(const struct op *op, int64_t told)
{
	const struct synopsis *synopsis = op->node->synopsis;

	if (!synopsis_samples(synopsis))
		return (struct sample_error){ .slack = (double)told };
	if (told > 1 && synopsis->kind == SYNOPSIS_COUNTING && synopsis->pinned)
		return (struct sample_error){ .slack = (double)told * op->scheduler->plan->log_two_over_delta };
	return (struct sample_error){ .count = told > 1 ? (double)told : 0 };
}

/* A stored entry's error also covers any shedding beneath the synopsis. Returns the sample error that gives that error.
 */
static struct sample_error recalled_sample_error(const struct op *op, const struct value *own,
						 const struct value *error)
{
	const struct synopsis *synopsis = op->node->synopsis;
	double log_two_over_delta = op->scheduler->plan->log_two_over_delta, told = (double)own[ENTRY_SLACK].integer,
	       count = (double)own[ENTRY_COUNT].integer;
	double slack = !synopsis_samples(synopsis)                       ? 2 * told
		       : synopsis->kind == SYNOPSIS_COUNTING && told > 1 ? told * log_two_over_delta
									 : 0;
	double margin = error->real * count - slack, root = (sqrt(count + 4 * fmax(margin, 0)) - sqrt(count)) / 2;
	struct sample_error sample_error = sample_error_of(op, own[ENTRY_SLACK].integer);

	if (margin > 1e-6 * count)
		sample_error.count = root * root / (2 * log_two_over_delta) +
				     (synopsis->kind == SYNOPSIS_CONCISE ? 0 : sample_error.count);
	return sample_error;
}

static void begin_entry(struct synopsis_rows *self)
{
	struct op *op = &self->op;
	const struct value *own = self->entry + op->node->synopsis->keys.count;

	row_batch_get(self->rows, self->next, self->entry);
	memcpy(op->row, self->entry, op->node->row.count * sizeof *op->row);
	if (self->rows->weights[self->next] > 0)
		op_note_sample_error(op, op->node->window.pane,
				     op->node->stored_error
					     ? recalled_sample_error(op, own, &self->entry[op->node->stored_error - 1])
					     : sample_error_of(op, own[ENTRY_SLACK].integer));
	for (size_t i = 0; i < op->node->exprs.count; i++)
		op_gauge_expr(op, op->node->exprs.items[i]);
}

static bool send_more(struct op *op)
{
	struct synopsis_rows *self = OP_OWNER(struct synopsis_rows, op);
	const struct synopsis *synopsis = op->node->synopsis;
	const struct value *own = self->entry + synopsis->keys.count;

	for (op->out.count = 0; self->next < self->rows->count && op->out.count < op->scheduler->capacity;) {
		if (!self->step)
			begin_entry(self);
		else
			op->row->integer = wavelet_value(wavelet_step(op->row->integer) + 1);

		int64_t count = own[ENTRY_COUNT].integer;
		int64_t span = synopsis->kind == SYNOPSIS_WAVELET && !synopsis->listed ? own[ENTRY_SPAN].integer : 1;
		int64_t share = synopsis->listed || span < 1 ? count && span > 0
							     : sketch_share(count, self->step + 1, span) -
								       sketch_share(count, self->step, span);

		if (share)
			row_batch_add(&op->out, op->row, share * self->rows->weights[self->next]);
		if (++self->step >= span) {
			self->step = 0;
			self->next++;
		}
	}
	return op_send(op, &op->out, self->next < self->rows->count ? send_more : NULL);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct synopsis_rows *self = OP_OWNER(struct synopsis_rows, op);

	(void)side;
	self->rows = rows;
	self->next = 0;
	self->step = 0;
	return send_more(op);
}

static bool depends_on(const struct op *op, struct period *period)
{
	int64_t pane = op->node->window.pane;

	period->from -= pane && period->from != INT64_MIN ? period->from % pane : 0;
	period->to -= pane ? period->to % pane : 0;
	return true;
}

static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	struct sample_error own = sample_errors_of(&op_coverage(op)->sample_errors, period.from, period.to),
			    *error = &verdict->sample_error;

	*error =
		(struct sample_error){ .count = error->count + own.count, .slack = own.slack, .stored = error->stored };
	if (error->count)
		error->sum = error->count * op_input(op, 0)->largest;
}

const struct op_type synopsis_rows_op = { .size = sizeof(struct synopsis_rows),
					  .describe = describe,
					  .start = start,
					  .push = push,
					  .depends_on = depends_on,
					  .judge = judge };
