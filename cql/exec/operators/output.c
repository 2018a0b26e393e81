/* The root: gives each answer to the sink, with its quality, each row's error bound, and any `other` row. */
#include <sys/param.h>

#include "cql/exec/accuracy/error_bound.h"
#include "cql/exec/accuracy/quality.h"
#include "cql/exec/operators/stream.h"

struct printer {
	struct op op;
	struct value *printed; /* row_number, and then the row */
	bool open;             /* an answer has begun */
	bool muted;            /* it is not printed */
	struct tick tick;
	struct verdict verdict;
	size_t row_count;
	const struct row_batch *rows; /* in hand */
	size_t next;
	int64_t copies; /* of that row, that have been printed */
};

static void start(struct op *op, struct arena *arena)
{
	OP_OWNER(struct printer, op)->printed = arena_new(arena, struct value, 1 + op->node->inputs[0]->row.count);
}

static bool print(struct printer *self, struct grade grade)
{
	struct scheduler *scheduler = self->op.scheduler;

	self->row_count++;
	self->printed[0] = value_integer(TYPE_INT, scheduler->row_number);
	return scheduler->sink->row(scheduler->sink, self->printed + (self->op.node->mode != STREAM_MODE_COUNTED),
				    grade, op_error(&self->op));
}

static bool begin(struct printer *self)
{
	struct scheduler *scheduler = self->op.scheduler;
	struct tick tick = self->tick;

	self->open = true;
	self->row_count = 0;
	tick.start -= tick.start && tick.start != TICK_NO_START ? scheduler->lead : 0;
	tick.end -= tick.end ? scheduler->lead : 0;
	scheduler->inexact |= tick.quality >= QUALITY_ESTIMATED && !tick.provisional;
	return scheduler->sink->begin(scheduler->sink, &tick, op_error(&self->op));
}

/* The window that ends now. False if it is not printed: time that was not watched has no zeros, nor that before SINCE.
 */
static bool find_window(const struct op *op, struct tick *tick)
{
	const struct scheduler *scheduler = op->scheduler;
	const struct traits *traits = &scheduler->circuit->traits;
	int64_t end = scheduler->now, start = traits->range ? end - traits->range : INT64_MAX;

	if (traits->since)
		start = MIN(start, traits->since);
	if (traits->unbounded || traits->has_rows_window || start == INT64_MAX)
		start = TICK_NO_START;
	*tick = (struct tick){ .start = start, .end = end };
	if (end > op->last_tick || end < circuit_first_answer(scheduler->circuit))
		return false;
	return op->node->mode != STREAM_MODE_WHOLE || start == TICK_NO_START ||
	       !(scheduler->live || scheduler->plan->reads_history) || !traits->range ||
	       coverage_of_window(scheduler->coverages, start, end).watched;
}

static bool begin_answer(struct printer *self)
{
	struct scheduler *scheduler = self->op.scheduler;
	const struct traits *traits = &scheduler->circuit->traits;
	enum stream_mode mode = self->op.node->mode;

	if (mode == STREAM_MODE_LAST)
		self->tick = (struct tick){ .start = traits->since,
					    .end = traits->until,
					    .provisional = scheduler->provisional };
	else if (mode == STREAM_MODE_COUNTED)
		self->tick = (struct tick){ .start = scheduler->clock, .end = scheduler->clock };
	else if ((self->muted = !find_window(&self->op, &self->tick)))
		return self->open = true;
	self->verdict =
		quality_of_answer(scheduler, mode == STREAM_MODE_COUNTED ? scheduler->clock + 1 : scheduler->now);
	if (scheduler->plan->total && scheduler->now > scheduler->coverages->to)
		self->verdict.quality = MAX(self->verdict.quality, QUALITY_SHORT);
	self->tick.quality = self->verdict.quality;
	scheduler->printing = true;
	return begin(self);
}

/* A row that a tick made is as good as that tick. One that is a packet is exact, whatever others were lost. */
static bool begin_plain_rows(struct printer *self)
{
	const struct scheduler *scheduler = self->op.scheduler;

	self->verdict = quality_of_answer(scheduler, MAX(scheduler->now, scheduler->clock + 1));
	if (scheduler->clock >= scheduler->now)
		self->verdict.quality = self->verdict.sample_error.count ? QUALITY_ESTIMATED : QUALITY_EXACT;
	self->tick =
		(struct tick){ .start = scheduler->clock, .end = scheduler->clock, .quality = self->verdict.quality };
	return begin(self);
}

/* Packets that were lost from a list show as one row of NULLs. */
static bool print_lost(struct printer *self)
{
	memset(self->printed + 1, 0, self->op.node->width * sizeof *self->printed);
	self->op.scheduler->inexact = true;
	return print(self, GRADE(QUALITY_OTHER));
}

bool root_flush(struct op *root)
{
	struct printer *self = CONTAINER_OF(root, struct printer, op);
	struct scheduler *scheduler = root->scheduler;

	if (root->node->mode != STREAM_MODE_PASS)
		return true;
	if (scheduler->lost_rows && !scheduler->done) {
		self->tick =
			(struct tick){ .start = scheduler->clock, .end = scheduler->clock, .quality = QUALITY_PARTIAL };
		if ((!self->open && !begin(self)) || !print_lost(self))
			return false;
	}

	bool open = self->open;

	scheduler->lost_rows = 0;
	self->open = false;
	return !open || scheduler->sink->end(scheduler->sink, op_error(root));
}

static struct grade grade_of_row(struct printer *self)
{
	struct scheduler *scheduler = self->op.scheduler;

	if (self->op.node->mode == STREAM_MODE_PASS && scheduler->clock >= scheduler->now &&
	    scheduler->passing.quality > self->verdict.quality) {
		scheduler->inexact |= scheduler->passing.quality >= QUALITY_ESTIMATED;
		return scheduler->passing;
	}
	if (self->verdict.quality == QUALITY_EXACT)
		return GRADE(QUALITY_EXACT);
	return error_bound_grade(scheduler->plan, self->verdict, self->printed + 1);
}

static bool print_more(struct op *op)
{
	struct printer *self = OP_OWNER(struct printer, op);
	const struct row_batch *rows = self->rows;

	for (size_t printed = 0; self->next < rows->count; self->next++, self->copies = 0) {
		row_batch_get(rows, self->next, self->printed + 1);
		for (struct grade grade = grade_of_row(self); self->copies < rows->weights[self->next];
		     self->copies++) {
			if (printed++ == BATCH_ROWS)
				return op_then(op, print_more);
			op->scheduler->work++;
			if (!print(self, grade))
				return false;
		}
	}
	return true;
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct printer *self = OP_OWNER(struct printer, op);
	bool plain = op->node->mode == STREAM_MODE_PASS;

	(void)side;
	if (plain && self->open && self->tick.end != op->scheduler->clock && !root_flush(op))
		return false;
	if (!self->open && !(plain ? begin_plain_rows(self) : begin_answer(self)))
		return false;
	self->rows = rows;
	self->next = 0;
	self->copies = 0;
	return self->muted || (!plain && self->verdict.may_invent) || print_more(op);
}

static bool print_other(struct printer *self)
{
	const struct scheduler *scheduler = self->op.scheduler;
	const struct circuit *circuit = scheduler->circuit;
	struct op *groups = circuit->other_from ? scheduler->ops[circuit->other_from->place] : NULL;

	if (scheduler->lost_rows)
		return print_lost(self);
	if (!groups || !groups->type->other_row(groups))
		return true;
	for (size_t i = 0; i < self->op.node->width; i++)
		self->printed[1 + i] =
			expr_evaluate(circuit->other_outputs.items[i], op_evaluation(&self->op, groups->row));
	return !scheduler->evaluation.failed && print(self, GRADE(QUALITY_OTHER));
}

static bool tick(struct op *op)
{
	struct printer *self = OP_OWNER(struct printer, op);
	struct scheduler *scheduler = op->scheduler;

	if (op->node->mode == STREAM_MODE_PASS)
		return true;
	if ((!self->open && !begin_answer(self)) || (!self->muted && !print_other(self)))
		return false;
	self->open = scheduler->printing = false;
	scheduler->answered_empty = !self->muted && !self->row_count;
	arena_free(&op->texts);
	if (self->muted)
		return true;
	if (!scheduler->sink->end(scheduler->sink, op_error(op)))
		return false;
	if (!self->row_count && self->tick.quality >= QUALITY_ESTIMATED && !self->tick.provisional &&
	    !scheduler->plan->heading.events)
		sink_report_empty(scheduler->notices, scheduler->circuit->timed ? scheduler->now - scheduler->lead : 0,
				  self->tick.quality);
	return true;
}

/* Live, every tick is answered, so that an answer that has become empty is known to be. */
static int64_t next_tick(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;

	if (op->node->mode == STREAM_MODE_PASS)
		return INT64_MAX;
	return scheduler->owed > scheduler->now && !scheduler->live ? scheduler->owed : op_tick_if(op, scheduler->live);
}

const struct op_type output_op = { .size = sizeof(struct printer),
				   .describe = stream_describe,
				   .start = start,
				   .push = push,
				   .tick = tick,
				   .next_tick = next_tick,
				   .depends_on = stream_depends_on };
