#include "cql/exec/operators/source.h"

#include <sys/param.h>

#include "cql/exec/memory/evict.h"

struct source_state {
	struct op op;
	struct row_batch slice; /* of the batch in hand */
	uint16_t *present;      /* the places of its rows that need not wait */
	size_t released;        /* if it releases row by row: the offset of the next in its first pane */
};

static void describe(const struct node *node, const struct describer *to)
{
	if (node->kind == NODE_SCAN)
		to->text(to, "pass %zu", node->source + 1);
	else
		to->text(to, "read %s", to->plan->inputs[node->source].schema->name);
}

/* Of partial aggregates, or NULL. Any other rows must keep their order. */
static const struct pass *merged_pass(const struct op *op)
{
	return op->node->kind == NODE_SCAN && op->node->window.pane ? &op->scheduler->circuit->passes[op->node->source]
								    : NULL;
}

static void start(struct op *op, struct arena *arena)
{
	struct source_state *self = OP_OWNER(struct source_state, op);

	op->panes.model.table.listed = !merged_pass(op);
	op->panes.model.lasting = true;
	self->slice = row_batch_new(arena, op->node->row.count, 0);
	if (op->scheduler->circuit->timed && !op->node->constant)
		self->present = arena_new(arena, uint16_t, op->scheduler->capacity);
	if (self->present || op->node->constant)
		op_make_output(op, arena);
}

static bool hold(struct op *op, const struct row_batch *rows, size_t first, size_t count, int64_t start)
{
	struct source_state *self = OP_OWNER(struct source_state, op);
	struct zset *waiting = pane_enter(&op->panes, start, op_error(op));

	row_batch_slice(&self->slice, rows, first, count);
	return waiting && op_add_rows(op, waiting, &self->slice);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct source_state *self = OP_OWNER(struct source_state, op);
	struct scheduler *scheduler = op->scheduler;
	int64_t time_step = scheduler->circuit->time_step, from = scheduler->coverages->from;
	size_t present = 0;

	(void)side;
	scheduler->unanswered |= !circuit_counts_node(scheduler->circuit, op->node);
	if (!self->present || op->parent->type->takes_times)
		return op_send(op, rows, NULL);
	if (scheduler->now == SCHEDULER_UNBEGUN && rows->times[0] <= scheduler->until && scheduler->until)
		scheduler->clock = scheduler->now =
			from - from % time_step; /* a long pane starts before its first row */

	int64_t next = scheduler->now == SCHEDULER_UNBEGUN ? INT64_MIN : scheduler->now + time_step;

	if (rows->times[0] < next && !memcmp(rows->times, rows->times + 1, (rows->count - 1) * sizeof *rows->times))
		return op_send(op, rows, NULL);
	for (size_t row = 0, end; row < rows->count; row = end) {
		int64_t time = rows->times[row];

		end = row + 1;
		if (time < next) {
			self->present[present++] = (uint16_t)row;
			continue;
		}
		time -= time % time_step;
		while (end < rows->count && (uint64_t)rows->times[end] - (uint64_t)time < (uint64_t)time_step)
			end++;
		if (!hold(op, rows, row, end - row, time))
			return false;
	}
	if (present == rows->count)
		return op_send(op, rows, NULL);
	row_batch_gather(&op->out, rows, self->present, present);
	return op_send(op, &op->out, NULL);
}

static int64_t first_waiting(const struct op *op)
{
	return !op->node->input_count && pane_count(&op->panes) ? pane_at(&op->panes, 0)->start : INT64_MAX;
}

int64_t sources_first_waiting(const struct scheduler *scheduler)
{
	int64_t first = INT64_MAX;

	for_each_op(scheduler, op)
		first = MIN(first, first_waiting(op));
	return first;
}

static bool is_due(const struct op *op)
{
	return first_waiting(op) <= op->scheduler->now;
}

static bool drop_released(struct op *op);

static bool release(struct op *op)
{
	return !is_due(op) || op_send_zset(op, &pane_at(&op->panes, 0)->rows, 1, 0, drop_released);
}

static bool drop_released(struct op *op)
{
	pane_drop_first(&op->panes);
	return release(op);
}

/* An answer after so many rows must find all the sources that read one input at the same row. */
static bool releases_row_by_row(const struct op *op)
{
	return op->scheduler->circuit->counter && op->node->kind == NODE_INPUT &&
	       op->scheduler->plan->inputs[op->node->source].uses > 1;
}

static bool release_if_due(struct op *op)
{
	return !is_due(op) || releases_row_by_row(op) || scheduler_call(op, release);
}

static bool drop_if_released(struct op *op)
{
	struct source_state *self = OP_OWNER(struct source_state, op);

	if (self->released == pane_at(&op->panes, 0)->rows.table.entries.size) {
		pane_drop_first(&op->panes);
		self->released = 0;
	}
	return true;
}

static bool release_row(struct op *op)
{
	return op_send_batch(op, &pane_at(&op->panes, 0)->rows, &OP_OWNER(struct source_state, op)->released, 1,
			     drop_if_released);
}

static bool release_row_unless_counted(struct op *op)
{
	return !is_due(op) || circuit_counts_node(op->scheduler->circuit, op->node) || scheduler_call(op, release_row);
}

static bool release_row_if_counted(struct op *op)
{
	return !is_due(op) || !circuit_counts_node(op->scheduler->circuit, op->node) || scheduler_call(op, release_row);
}

/* Last, as a counted row may be answered at once. */
static bool release_counted_row(struct scheduler *scheduler)
{
	return scheduler_visit(scheduler, release_row_if_counted);
}

/* The sources that are still due are those that release row by row. */
static bool release_next_row(struct scheduler *scheduler)
{
	return sources_first_waiting(scheduler) > scheduler->now ||
	       (scheduler_add_task(scheduler, release_next_row) && scheduler_add_task(scheduler, release_counted_row) &&
		scheduler_visit(scheduler, release_row_unless_counted));
}

bool sources_release(struct scheduler *scheduler)
{
	return scheduler_add_task(scheduler, release_next_row) && scheduler_visit(scheduler, release_if_due);
}

/* Rows that wait are still good. Some of those that were being let in have been lost with the rest. */
static bool reset(struct op *op)
{
	while (first_waiting(op) <= op->scheduler->clock)
		pane_drop_first(&op->panes);
	OP_OWNER(struct source_state, op)->released = 0;
	return true;
}

static bool evict(struct op *op)
{
	const struct pass *pass = merged_pass(op);
	struct pane *pane = evict_fullest_pane(op);

	coverage_add(op_coverage(op), (struct gap){ .from = pane->start,
						    .to = pane->start + op->scheduler->circuit->time_step,
						    .quality = QUALITY_PARTIAL });
	return evict_rows(op, &pane->rows, pass ? (ptrdiff_t)pass->values.count : -1, &(struct exprs){ 0 }, NULL);
}

/* Eviction would move the rows of a pane that is partly released. */
static op_step *relief(const struct op *op, bool lossy)
{
	return lossy && !OP_OWNER(const struct source_state, op)->released && evict_fullest_pane(op) ? evict : NULL;
}

static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	const struct scheduler *scheduler = op->scheduler;
	int64_t pane = MAX(op->node->window.pane, 1), to = period.to - period.to % pane;

	if (period.from == INT64_MIN)
		*verdict = coverage_until(op_coverage(op), to);
	else if (period.from - period.from % pane < to)
		*verdict = coverage_of_window(op_coverage(op), period.from - period.from % pane, to);
	if (!scheduler->live && !scheduler->plan->reads_history && verdict->quality != QUALITY_PARTIAL)
		verdict->quality = QUALITY_EXACT; /* a file does not say when it began and ended */
}

const struct op_type source_op = { .size = sizeof(struct source_state),
				   .describe = describe,
				   .start = start,
				   .push = push,
				   .relief = relief,
				   .reset = reset,
				   .judge = judge,
				   .takes_keyless = true };
