#include "cql/exec/scheduler.h"

#include <assert.h>
#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"
#include "cql/exec/operators/spill.h"

enum { STEP_WORK = 16 }; /* a step costs about as much as so many rows */

void scheduler_start(struct scheduler *scheduler, struct arena *arena)
{
	const struct circuit *circuit = scheduler->circuit = scheduler->plan->circuit;
	struct hash_table table = { .word_count = 1, .seed = scheduler->seed, .budget = scheduler->budget };
	struct op **ops = arena_new(arena, struct op *, circuit->node_count);

	scheduler->live = scheduler->plan->options.live;
	scheduler->asks_sample = circuit->estimator_count;
	for (size_t i = 0; i < circuit->pass_count; i++)
		scheduler->asks_sample |= sample_is_asked(&circuit->passes[i].sample);
	scheduler->now = SCHEDULER_UNBEGUN;
	scheduler->keys.budget = scheduler->more_keys.budget = scheduler->budget;
	scheduler->coverage_count = 1 + circuit->pass_count + circuit->estimator_count;
	scheduler->coverages = arena_new(arena, struct coverage, scheduler->coverage_count);
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		scheduler->coverages[i].to = INT64_MAX;
	for (size_t i = 0; i < circuit->node_count; i++) {
		const struct node *node = circuit->nodes[i];

		ops[i] = arena_allocate(arena, op_type_of(node)->size);
		*ops[i] = (struct op){ .type = op_type_of(node),
				       .node = node,
				       .scheduler = scheduler,
				       .panes.model.table = table,
				       .derived = table,
				       .last_tick = INT64_MAX,
				       .row = arena_new(arena, struct value, node->row.count) };
		if (node->kind == NODE_SAMPLE || node->kind == NODE_SYNOPSIS) {
			ops[i]->rng = scheduler->rng;
			scheduler->rng.state = rng_next(&scheduler->rng);
		}
		for (size_t side = 0; side < node->input_count; side++) {
			ops[node->inputs[side]->place]->parent = ops[i];
			ops[node->inputs[side]->place]->side = side;
		}
	}
	scheduler->ops = ops;
	for_each_op(scheduler, op)
		if (op->type->start)
			op->type->start(op, arena);
}

void scheduler_free(struct scheduler *scheduler)
{
	if (!scheduler->ops)
		return;
	for_each_op(scheduler, op) {
		for (size_t i = 0; i < op->zset_count; i++)
			zset_free(&op->zsets[i]);
		spill_forget(op);
		hash_table_free(&op->derived);
		pane_list_free(&op->panes);
		arena_free(&op->texts);
	}
	buffer_free(&scheduler->keys.bytes, scheduler->budget);
	buffer_free(&scheduler->more_keys.bytes, scheduler->budget);
}

struct coverage *op_coverage(const struct op *op)
{
	const struct node *node = op->node;

	if (node->kind == NODE_INPUT)
		return op->scheduler->coverages;
	return &op->scheduler->coverages[1 + node->source +
					 (node->kind == NODE_SCAN ? 0 : op->scheduler->circuit->pass_count)];
}

bool scheduler_add_task(struct scheduler *scheduler, scheduler_task *task)
{
	assert(scheduler->task_count < LENGTH(scheduler->tasks));
	scheduler->tasks[scheduler->task_count++] = task;
	return true;
}

bool scheduler_visit(struct scheduler *scheduler, op_step *visit)
{
	assert(!scheduler->visit);
	scheduler->visit = visit;
	scheduler->visited = 0;
	return true;
}

bool scheduler_visit_again(struct op *op)
{
	assert(op->scheduler->visit && op->scheduler->visited == op->node->place + 1);
	op->scheduler->visited--;
	return true;
}

bool scheduler_call(struct op *op, op_step *step)
{
	assert(!op->running);
	op->running = true;
	op->caller = op->scheduler->active;
	op->scheduler->active = op;
	return op_then(op, step);
}

bool scheduler_push(struct op *op, size_t side, const struct row_batch *rows)
{
	assert(rows->count <= op->scheduler->capacity);
	if (!rows->count || (rows->keyless && !op->type->takes_keyless))
		return true;
	op->scheduler->work += rows->count;
	if (op->texts.blocks)
		arena_free(&op->texts);
	return scheduler_call(op, NULL) && op->type->push(op, side, rows);
}

static bool step_operator(struct op *op)
{
	const struct row_batch *rows = op->sending;
	op_step *step = op->next_step;

	op->sending = NULL;
	if (rows)
		return scheduler_push(op->parent, op->side, rows);
	op->next_step = NULL;
	if (step)
		return step(op);
	op->running = false;
	op->scheduler->active = op->caller;
	return true;
}

/* Most operators have nothing to do at a visit. */
static bool visit_operators(struct scheduler *scheduler, op_step **visit, size_t *visited)
{
	op_step *step = *visit;

	while (!scheduler->active && *visited < scheduler->circuit->node_count)
		if (!step(scheduler->ops[(*visited)++]))
			return false;
	*visit = scheduler->active ? step : NULL;
	return true;
}

bool scheduler_step(struct scheduler *scheduler)
{
	bool good;

	scheduler->work += STEP_WORK;
	if (scheduler->active)
		good = step_operator(scheduler->active);
	else if (scheduler->urgent_visit)
		good = visit_operators(scheduler, &scheduler->urgent_visit, &scheduler->urgently_visited);
	else if (scheduler->visit)
		good = visit_operators(scheduler, &scheduler->visit, &scheduler->visited);
	else
		good = scheduler->tasks[--scheduler->task_count](scheduler);
	return good && !scheduler->evaluation.failed;
}

bool op_ticks_now(const struct op *op)
{
	int64_t now = op->scheduler->now;

	return !op->node->on_demand && schedule_next(&op->node->schedule, now - 1) == now;
}

/* A running total that is catching up is answered only where it is stored, and at its latest tick. An answer ends with
 * its last tick, but a window slides on, for whatever it is joined to. */
int64_t op_next_tick(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;
	int64_t next = op->type->next_tick && !op->node->on_demand ? op->type->next_tick(op) : INT64_MAX;

	if (next == INT64_MAX || !(op->node->snapshot || !op->parent))
		return next;
	if (scheduler->plan->total && !scheduler->circuit->needs_time)
		next = MAX(next, MIN(roundup(next, TOTAL_STORED_EVERY),
				     schedule_last(&op->node->schedule, scheduler->until)));
	return next <= op->last_tick ? next : INT64_MAX;
}

static bool expire(struct op *op)
{
	return !op->type->expire || !op_ticks_now(op) || scheduler_call(op, op->type->expire);
}

static bool tick(struct op *op)
{
	op->scheduler->unanswered |= op->node->kind == NODE_WINDOW && op_ticks_now(op) &&
				     !circuit_counts_node(op->scheduler->circuit, op->node);
	return !op->type->tick || !op_ticks_now(op) || scheduler_call(op, op->type->tick);
}

static bool end_tick(struct scheduler *scheduler)
{
	if (scheduler->plan->heading.graded)
		quality_forget_gaps(scheduler);
	return true;
}

static bool tick_operators(struct scheduler *scheduler)
{
	return scheduler_add_task(scheduler, end_tick) && scheduler_visit(scheduler, tick);
}

bool scheduler_tick(struct scheduler *scheduler, int64_t end)
{
	scheduler->now = end;
	scheduler->clock = end - 1;
	return scheduler_add_task(scheduler, tick_operators) && scheduler_visit(scheduler, expire);
}

void circuit_find_ticks(const struct circuit *circuit, int64_t time, int64_t ticks[MOST_NODES])
{
	for (size_t i = 0; i < circuit->node_count; i++) {
		const struct node *node = circuit->nodes[i];
		bool answers = node->kind == NODE_STREAM || node->kind == NODE_OUTPUT;

		ticks[i] = time + 1;
		for (size_t side = 0; side < node->input_count; side++)
			ticks[i] = MAX(ticks[i], ticks[node->inputs[side]->place]);
		if (answers ? node->mode != STREAM_MODE_PASS
			    : op_type_of(node)->tick && (node->kind != NODE_JOIN || node->snapshot))
			ticks[i] = schedule_next(&node->schedule, ticks[i] - 1);
	}
}
