/* Gives an executor the rows of its scans and inputs, a batch at a time, and what is known of their quality. */
#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/unit_weights.h"

enum { LOG_COLUMNS = 2 }; /* a change log's rows start with their time and their sign */

void executor_start_input(struct executor *executor)
{
	const struct plan *plan = executor->plan;
	struct scheduler *scheduler = &executor->scheduler;
	struct arena *arena = &executor->arena;
	size_t width = 0;
	bool shares = false;

	executor->scan_ops = arena_new(arena, struct op *, plan->circuit->pass_count);
	executor->unpacks = arena_new(arena, struct unpack, plan->scan_count);
	for_each_op(scheduler, op) {
		if (op->node->kind == NODE_SCAN)
			executor->scan_ops[op->node->source] = op;
		if (op->node->kind == NODE_INPUT) {
			width = MAX(width, op->node->row.count);
			shares |= plan->inputs[op->node->source].uses > 1;
		}
	}
	for (size_t i = 0; i < plan->scan_count; i++) {
		unpack_start(&executor->unpacks[i], arena, &plan->scans[i], executor->options.ifaces,
			     scheduler->capacity);
		executor_sample_error(executor, i, -SAMPLE_ERROR_EVER, SAMPLE_ERROR_EVER,
				      (struct sample_error){ .count = plan->scans[i].pass.sample.one_in });
	}
	executor->row_by_row = plan->circuit->counter && shares;
	if (!plan->input_count)
		return;
	executor->slice = row_batch_new(arena, width, scheduler->capacity);
	executor->slice_weights = executor->slice.weights;
	executor->slice_times = arena_new(arena, int64_t, scheduler->capacity);
	executor->unread = vector_new(arena, TYPE_NULL, scheduler->capacity);
	vector_fill(&executor->unread, &(struct value){ 0 }, scheduler->capacity);
}

void executor_set_start(struct executor *executor, int64_t from)
{
	struct scheduler *scheduler = &executor->scheduler;

	for (size_t i = 0; i < scheduler->coverage_count; i++)
		scheduler->coverages[i].from = from;
	if (scheduler->live && scheduler->circuit->timed)
		scheduler->clock = scheduler->now = from - from % scheduler->circuit->time_step;
}

void executor_set_end(struct executor *executor, int64_t to)
{
	for (size_t i = 0; i < executor->scheduler.coverage_count; i++)
		executor->scheduler.coverages[i].to = MAX(executor_own_time(executor, to), executor->scheduler.reached);
}

/* Time that comes twice was watched the first time, and its window, which has rows, must still be answered. */
void executor_gap(struct executor *executor, struct gap gap)
{
	struct scheduler *scheduler = &executor->scheduler;

	gap.from = executor_own_time(executor, gap.from);
	gap.to = executor_own_time(executor, gap.to);
	if (gap.unwatched && gap.from < scheduler->reached) {
		gap.from = scheduler->reached;
		if (gap.to <= gap.from)
			return;
	}
	for (size_t i = 0; i <= scheduler->circuit->pass_count; i++) {
		coverage_add(&scheduler->coverages[i], gap);
		if (executor->plan->reads_history && !executor->plan->slide) /* only what they add up to matters */
			coverage_forget(&scheduler->coverages[i], INT64_MAX);
	}
}

void executor_sample_error(struct executor *executor, size_t scan, int64_t from, int64_t to,
			   struct sample_error sample_error)
{
	if (sample_error.count > 1)
		sample_errors_add(&op_coverage(executor->scan_ops[scan])->sample_errors,
				  executor_own_time(executor, from), executor_own_time(executor, to), sample_error);
}

/* A window of which nothing was drawn is still answered. */
static void note_sample(struct executor *executor, size_t scan, const struct partials *partials)
{
	struct scheduler *scheduler = &executor->scheduler;
	struct sample_errors *errors = &op_coverage(executor->scan_ops[scan])->sample_errors;
	int64_t pane = executor->plan->scans[scan].pane;

	scheduler->inexact = true;
	for (size_t row = 0; row < partials->count; row++) {
		int64_t start = executor_own_time(executor, partials->times[row]);

		sample_errors_add(errors, pane ? start : -SAMPLE_ERROR_EVER, pane ? start + pane : SAMPLE_ERROR_EVER,
				  unpack_sample_error(&executor->unpacks[scan], partials, row));
		if (pane && start <= scheduler->until)
			scheduler->owed = schedule_next(&circuit_root(scheduler->circuit)->schedule, start);
	}
}

static bool take_more_partials(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);
	const struct partials *partials = executor->partials;

	executor->passing = NULL;
	if (!partials || executor->next == partials->count || scheduler->done)
		return true;

	struct unpack *unpack = &executor->unpacks[executor->source];
	struct op *op = executor->scan_ops[executor->source];
	size_t count = MIN(partials->count - executor->next, budget_batch_rows(scheduler->budget, scheduler->capacity));

	arena_free(&executor->texts);
	scheduler->evaluation.texts = &executor->texts;
	scheduler->passing = GRADE(partials->estimated ? QUALITY_ESTIMATED : QUALITY_EXACT);
	while (!unpack_rows(unpack, partials, executor->next, count, &scheduler->evaluation)) {
		if (count == 1)
			return false;
		count /= 2; /* the rows before one that fails still go on */
		scheduler->evaluation.failed = false;
		scheduler->evaluation.error->kind = ERROR_NONE;
	}
	executor->next += count;
	for (size_t row = 0; scheduler->lead && row < unpack->rows.count; row++)
		unpack->rows.times[row] += scheduler->lead;
	scheduler->work += count;
	executor->passing = &unpack->rows;
	return scheduler_add_task(scheduler, take_more_partials) && scheduler_push(op, 0, &unpack->rows);
}

bool executor_take(struct executor *executor, size_t scan, const struct partials *partials, struct error *error)
{
	if (partials->rate > 1)
		note_sample(executor, scan, partials);
	executor->partials = partials;
	executor->source = scan;
	executor->next = 0;
	return executor_begin(executor, take_more_partials, error);
}

static bool take_keyless_row(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);

	return scheduler_push(executor->scan_ops[executor->source], 0, &executor->unpacks[executor->source].rows);
}

/* Every window that could hold any of those packets, or that is given them, is partial. */
bool executor_lose(struct executor *executor, size_t scan, const struct loss *loss, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;
	const struct pass *pass = &executor->plan->scans[scan].pass;
	struct unpack *unpack = &executor->unpacks[scan];
	int64_t last = MAX(executor_own_time(executor, loss->last), scheduler->now);
	struct gap gap = { .from = 0, .to = INT64_MAX, .quality = QUALITY_PARTIAL };

	if (loss->wrapped)
		return error_set(error, ERROR_RUNTIME,
				 "overflow: a sum in the 'other' row does not fit an INT's 64 bits");
	if (pass->pane) {
		gap.from = MAX(executor_own_time(executor, loss->first), scheduler->now - scheduler->now % pass->pane);
		gap.to = last - last % pass->pane + pass->pane;
	}
	coverage_add(op_coverage(executor->scan_ops[scan]), gap);
	scheduler->inexact = true;
	if (pass->each_packet)
		executor->unlisted += loss->totals[0];
	scheduler->lost_rows += scheduler->circuit->lists_packets ? loss->totals[0] : 0;
	if (pass->each_packet || pass->fixed_size)
		return true;
	unpack_loss(unpack, loss);
	unpack->rows.times[0] = last;
	executor->source = scan;
	return executor_begin(executor, take_keyless_row, error);
}

static struct grade stored_grade(const struct schema *schema, const struct row_batch *rows, size_t row)
{
	const struct vector *extras = rows->columns + schema->count - STORED_EXTRAS;
	struct value name = vector_get(&extras[STORED_QUALITY], row);
	struct grade grade = { .bounded = extras[STORED_ERROR].reals[row] > 0,
			       .error = extras[STORED_ERROR].reals[row] };

	while (name.type && grade.quality < QUALITY_OTHER &&
	       strncmp(quality_name(grade.quality), name.text.bytes, 2) != 0)
		grade.quality++;
	return grade;
}

/* Stored rows that are listed keep their grades, so a batch of them has only one. */
static size_t take_same_grade(struct executor *executor, const struct schema *schema, size_t most)
{
	struct grade *passing = &executor->scheduler.passing;
	size_t count = 1;

	*passing = stored_grade(schema, executor->rows, executor->next);
	for (; count < most; count++) {
		struct grade grade = stored_grade(schema, executor->rows, executor->next + count);

		if (grade.quality != passing->quality || grade.error != passing->error)
			break;
	}
	return count;
}

/* Makes the slice show the next rows, as the operators have them. */
static void cut_slice(struct executor *executor)
{
	struct scheduler *scheduler = &executor->scheduler;
	const struct input *input = &executor->plan->inputs[executor->source];
	const struct row_batch *rows = executor->rows;
	struct row_batch *slice = &executor->slice;
	size_t first = executor->next, skipped = input->schema->change_log ? LOG_COLUMNS : 0;

	slice->count = executor->row_by_row
			       ? 1
			       : MIN(rows->count - first, budget_batch_rows(scheduler->budget, scheduler->capacity));
	scheduler->passing = GRADE(QUALITY_EXACT);
	if (input->schema->stored && circuit_root(scheduler->circuit)->mode == STREAM_MODE_PASS)
		slice->count = take_same_grade(executor, input->schema, slice->count);
	slice->width = rows->width - skipped;
	for (size_t i = 0; i < slice->width; i++)
		slice->columns[i] =
			input->wanted[skipped + i] ? vector_from(rows->columns[skipped + i], first) : executor->unread;

	bool plain = !skipped && !scheduler->lead &&
		     !memcmp(rows->weights + first, unit_weights(1), slice->count * sizeof *rows->weights);

	slice->weights = plain ? unit_weights(1) : executor->slice_weights;
	slice->times = plain ? rows->times + first : executor->slice_times;
	for (size_t row = 0; !plain && row < slice->count; row++) {
		slice->times[row] = executor_own_time(executor, rows->times[first + row]);
		slice->weights[row] = skipped && *rows->columns[1].values[first + row].text.bytes == '-'
					      ? -1
					      : rows->weights[first + row];
	}
	executor->passing_position = executor->position ? executor->position + (int64_t)first : 0;
	executor->next += slice->count;
}

/* Such a batch still has the slice's own weights. */
int64_t executor_position_of(const struct executor *executor, const struct row_batch *rows)
{
	size_t row = ((uintptr_t)rows->weights - (uintptr_t)executor->slice.weights) / sizeof *rows->weights;

	return executor->passing == &executor->slice && executor->passing_position && row < executor->slice.count
		       ? executor->passing_position + (int64_t)row
		       : 0;
}

static bool give_slice(struct op *op)
{
	struct executor *executor = executor_of(op->scheduler);

	return op->node->kind != NODE_INPUT || op->node->source != executor->source || !executor->rows ||
	       scheduler_push(op, 0, &executor->slice);
}

static bool give_slice_unless_counted(struct op *op)
{
	return circuit_counts_node(op->scheduler->circuit, op->node) || give_slice(op);
}

static bool give_slice_if_counted(struct op *op)
{
	return !circuit_counts_node(op->scheduler->circuit, op->node) || give_slice(op);
}

/* Last, as a counted row may be answered at once. */
static bool count_slice(struct scheduler *scheduler)
{
	return scheduler_visit(scheduler, give_slice_if_counted);
}

static bool take_more_rows(struct scheduler *scheduler)
{
	struct executor *executor = executor_of(scheduler);

	executor->passing = NULL;
	if (!executor->rows || executor->next == executor->rows->count || scheduler->done)
		return true;
	cut_slice(executor);
	executor->passing = &executor->slice;
	scheduler_add_task(scheduler, take_more_rows);
	if (scheduler->circuit->counter)
		scheduler_add_task(scheduler, count_slice);
	return scheduler_visit(scheduler, give_slice_unless_counted);
}

bool executor_push(struct executor *executor, size_t input, const struct row_batch *rows, struct error *error)
{
	return executor_push_at(executor, input, rows, 0, error);
}

bool executor_push_at(struct executor *executor, size_t input, const struct row_batch *rows, int64_t position,
		      struct error *error)
{
	executor->rows = rows;
	executor->position = position;
	executor->source = input;
	executor->next = 0;
	return executor_begin(executor, take_more_rows, error);
}
