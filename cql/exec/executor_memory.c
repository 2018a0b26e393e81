/* Keeps an executor within its memory. Operators are asked to free some, first in ways that change no answer. */
#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/executor_tables.h"
#include "cql/types/byte_size.h"

/* Whether the visit under way, such as a tick, has been to it. */
static bool has_had_turn(const struct op *op)
{
	return op->scheduler->visit && op->node->place < op->scheduler->visited;
}

/* A step that frees memory may send rows, so neither the operator nor any above it may be at work. Nor may `other`
 * change once the rest of its answer has been sent. */
static op_step *relief_of(const struct op *op, bool lossy)
{
	if (op->node == op->scheduler->circuit->other_from && has_had_turn(op))
		return NULL;
	for (const struct op *above = op; above; above = above->parent)
		if (above->running)
			return NULL;
	return op->type->relief && !op->node->constant ? op->type->relief(op, lossy) : NULL;
}

/* Rows are best dropped where they enter, as that frees what they hold further up too. So it takes the first operator
 * that holds a good part of the memory, or else the one that holds most. */
static bool start_relief(struct scheduler *scheduler, bool lossy)
{
	size_t used = scheduler->budget->used, most = used / 32;
	struct op *chosen = NULL;

	for_each_op(scheduler, op) {
		size_t memory = most < used / 8 && relief_of(op, lossy) ? op_memory(op) : 0;

		if (memory > most) {
			chosen = op;
			most = memory;
		}
	}
	return chosen && scheduler_call(chosen, relief_of(chosen, lossy));
}

/* What only waits to be used again. */
static void free_spare_memory(struct scheduler *scheduler)
{
	for_each_op(scheduler, op) {
		size_t entries = 0;

		zset_free(&op->panes.spare);
		if (op->running)
			continue;
		for (size_t i = 0; i < op->zset_count; i++) {
			entries += op->zsets[i].table.count;
			if (!op->zsets[i].table.count)
				zset_free(&op->zsets[i]);
		}
		if (!entries)
			hash_table_free(&op->derived);
	}
}

static bool is_short(const struct scheduler *scheduler)
{
	const struct budget *budget = scheduler->budget;
	size_t due = 0;

	if (scheduler->live && budget->used > budget->limit / 16)
		for_each_op(scheduler, op)
			due += op->type->tick_memory && !op->running && !has_had_turn(op) ? op->type->tick_memory(op)
											  : 0;
	return budget->wanted || budget_is_tight(budget, due);
}

bool executor_relieve(struct executor *executor)
{
	struct scheduler *scheduler = &executor->scheduler;
	struct budget *budget = scheduler->budget;
	size_t used = budget->used;
	bool at_work = scheduler->active || scheduler->visit;

	if (!is_short(scheduler)) {
		budget->overdraft = at_work ? budget->overdraft : 0;
		return false;
	}
	free_spare_memory(scheduler);
	budget->wanted &= budget->used == used;

	/* After the limit is lowered, the batch or answer in hand is completed if it can be: the operators that are at
	 * work on it evict best. */
	bool waits =
		at_work && budget->overdraft && budget->used + budget->used / 8 < budget->limit + budget->overdraft;
	bool started = is_short(scheduler) &&
		       (start_relief(scheduler, false) || (scheduler->live && !waits && start_relief(scheduler, true)));

	budget->wanted &= !started;
	return started;
}

static bool starts_afresh(const struct op *op)
{
	return !op->node->constant || executor_table_is_resent(op);
}

static bool clear_operator(struct op *op)
{
	if (op->node->constant) /* it will be given all its rows again */
		memset(op->marks, 0, sizeof op->marks);
	else if (op->type->reset && !op->type->reset(op))
		return false;
	for (size_t i = 0; i < op->zset_count; i++)
		if (!op->zsets[i].lasting || op->node->constant)
			zset_free(&op->zsets[i]);
	if (!op->panes.model.lasting)
		pane_list_free(&op->panes);
	hash_table_free(&op->derived);
	return true;
}

/* Just after the latest row that starting afresh loses. Rows can come before their time. */
static int64_t end_of_loss(const struct executor *executor)
{
	const struct scheduler *scheduler = &executor->scheduler;
	int64_t latest = scheduler->clock;

	if (!scheduler->circuit->timed)
		return INT64_MAX;
	for (size_t row = 0; executor->passing && row < executor->passing->count; row++)
		latest = MAX(latest, executor->passing->times[row]);
	for_each_op(scheduler, op)
		if (!op->panes.model.lasting && pane_count(&op->panes))
			latest = MAX(latest, pane_at(&op->panes, pane_count(&op->panes) - 1)->start);
	return MAX(scheduler->now, latest + 1);
}

bool executor_start_afresh(struct executor *executor)
{
	struct scheduler *scheduler = &executor->scheduler;
	int64_t until = end_of_loss(executor);

	if (executor_is_at_tables(scheduler))
		return budget_take(scheduler->budget, SIZE_MAX, scheduler->evaluation.error);
	for (struct op *op = scheduler->active; op; op = op->caller) {
		op->running = false;
		op->sending = NULL;
	}
	scheduler->active = NULL;
	for_each_op(scheduler, op)
		if (starts_afresh(op) && !clear_operator(op))
			return false;
	for_each_op(scheduler, op)
		if (starts_afresh(op) && op->type->rebuild && !op->type->rebuild(op))
			return false;
	executor_resend_tables(scheduler);
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		coverage_add(&scheduler->coverages[i],
			     (struct gap){ .from = 0, .to = until, .quality = QUALITY_PARTIAL });
	scheduler->inexact = true;
	notices_say(scheduler->notices,
		    "the query needed more %s than it could have, and has started afresh; answers that lack its "
		    "earlier rows are partial",
		    executor->grace ? "time" : "memory");
	return true;
}

size_t executor_memory(const struct executor *executor)
{
	return executor->options.budget->used + executor->alert_sink.own_budget.used;
}

/* An alert's groups come out of the limit, but never leave less than half of it for the query that resolves them. */
void executor_set_memory(struct executor *executor, size_t limit)
{
	struct budget *budget = executor->options.budget;

	for (struct shared_queue *queue = executor->shared_queues; queue; queue = queue->next)
		shared_queue_recharge(queue);

	size_t allowed = MIN(budget->limit + budget->overdraft, 2 * budget->used);

	budget->limit = limit - MIN(executor->alert_sink.own_budget.used, limit / 2);
	budget->overdraft = executor->scheduler.live ? size_less(allowed, budget->limit) : 0;
}
