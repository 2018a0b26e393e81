#include "cql/exec/executor.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/executor_tables.h"
#include "cql/types/byte_size.h"

/* A live query's batches are small, as a daemon has many queries. */
enum { LIVE_BATCH_MEMORY = 192 << 10, FILE_BATCH_MEMORY = 1 << 20, FEWEST_BATCH_ROWS = 8, LEAST_STATE = 256 << 10 };
enum { ROWS_BETWEEN_STOPS = 1 << 16, GRACE_ROWS = 1 << 20 };

/* About what one row takes in all the batches of a plan, with their expressions' results. */
static size_t batch_row_size(const struct plan *plan)
{
	size_t size = 0;

	for (size_t i = 0; i < plan->circuit->node_count; i++)
		for (size_t column = 0; column <= plan->circuit->nodes[i]->row.count; column++)
			size += vector_row_size(column ? plan->circuit->nodes[i]->row.items[column - 1]->type
						       : TYPE_INT);
	return size;
}

static size_t batch_capacity(const struct plan *plan, size_t limit)
{
	size_t memory = plan->options.live ? LIVE_BATCH_MEMORY : MIN(limit / 16, (size_t)FILE_BATCH_MEMORY);

	return MAX(MIN(memory / MAX(batch_row_size(plan), 1), (size_t)BATCH_ROWS), (size_t)FEWEST_BATCH_ROWS);
}

/* A window of time also needs a little for each of its panes. */
size_t executor_least_memory(const struct plan *plan)
{
	enum { PANE_COST = 512 };
	size_t least = batch_capacity(plan, 0) * batch_row_size(plan) + LEAST_STATE;

	for (size_t i = 0; i < plan->circuit->node_count; i++) {
		const struct node *node = plan->circuit->nodes[i];

		if (node->kind == NODE_WINDOW || node->kind == NODE_SLIDING_AGGREGATE)
			least += (size_t)(node->window.range / node->window.pane) * (PANE_COST + 32 * node->row.count);
	}
	return least;
}

static void set_up(struct compiler *compiler)
{
	struct executor *executor = CONTAINER_OF(compiler, struct executor, setup);
	const struct executor_options *options = &executor->options;
	const struct plan *plan = executor->plan;
	struct scheduler *scheduler = &executor->scheduler;
	char size[SIZE_TEXT_SIZE];

	*scheduler = (struct scheduler){ .plan = plan,
					 .capacity = batch_capacity(plan, options->budget->limit),
					 .budget = options->budget,
					 .seed = options->seed,
					 .rng.state = options->rng,
					 .notices = options->notices,
					 .key_listener = options->key_listener,
					 .sink = plan->every_rows || plan->every_time ? &executor->throttle.sink
										      : options->sink };
	if (plan->options.live && options->budget->limit < executor_least_memory(plan)) {
		error_set(compiler->error, ERROR_USAGE,
			  "this query's windows need a --max-memory of about %s; or use a longer SLIDE",
			  size_format(2 * executor_least_memory(plan), size));
		compiler_abandon(compiler);
	}
	if (!budget_take(options->budget, scheduler->capacity * batch_row_size(plan), compiler->error))
		compiler_abandon(compiler);
	executor->batch_memory = scheduler->capacity * batch_row_size(plan);
	scheduler_start(scheduler, &executor->arena);
	executor_start_input(executor);
	if (!plan->heading.events)
		return;
	executor->alert_sink = (struct alert_sink){ .plan = plan,
						    .next = options->sink,
						    .notices = options->notices,
						    .last_id = options->last_event,
						    .coverage = scheduler->coverages,
						    .lead = &scheduler->lead };
	alert_sink_start(&executor->alert_sink, &executor->arena, options->budget, options->seed);
	scheduler->sink = &executor->alert_sink.sink;
}

struct executor *executor_open(const struct plan *plan, const struct executor_options *options, struct error *error)
{
	struct executor *executor = calloc(1, sizeof *executor);

	if (!executor) {
		error_no_memory(error);
		return NULL;
	}
	executor->setup = (struct compiler){ .arena = &executor->arena, .error = error };
	executor->plan = plan;
	executor->options = *options;
	throttle_start(&executor->throttle, plan, options->sink, options->budget);
	if (compiler_run(&executor->setup, set_up))
		return executor;
	executor_close(executor);
	return NULL;
}

void executor_close(struct executor *executor)
{
	if (!executor)
		return;
	for (struct shared_queue *queue = executor->shared_queues; queue; queue = queue->next)
		shared_queue_free(queue);
	scheduler_free(&executor->scheduler);
	throttle_free(&executor->throttle);
	alert_sink_free(&executor->alert_sink);
	budget_return(executor->options.budget, executor->batch_memory);
	arena_free(&executor->texts);
	arena_free(&executor->arena);
	free(executor);
}

bool executor_is_busy(const struct executor *executor)
{
	const struct budget *budget = executor->options.budget;

	return scheduler_is_busy(&executor->scheduler) || executor->giving_way_to ||
	       (executor->scheduler.live && budget->used > budget->limit);
}

void executor_heed(struct executor *executor, struct interrupter *interrupter)
{
	executor->interrupter = interrupter;
}

void executor_give_way(struct executor *executor, int64_t until)
{
	struct scheduler *scheduler = &executor->scheduler;
	int64_t from = scheduler->circuit->timed ? scheduler->now - scheduler->lead : 0;

	executor_gap(executor, (struct gap){ .from = MIN(from, until - 1), .to = until, .quality = QUALITY_PARTIAL });
	scheduler->lost_rows += scheduler->circuit->lists_packets;
	executor->partials = NULL;
	executor->rows = NULL;
	executor->giving_way_to = until;
	executor->grace = GRACE_ROWS;
}

/* Makes one step of progress, which may be to free memory. */
static bool step(struct executor *executor)
{
	struct scheduler *scheduler = &executor->scheduler;
	struct budget *budget = scheduler->budget;

	if (!scheduler->printing && executor_relieve(executor))
		return true;
	if (scheduler_is_busy(scheduler)) {
		budget->refused = false;
		if (scheduler_step(scheduler))
			return true;
		return scheduler->live && budget->refused && !scheduler->evaluation.failed && !scheduler->printing &&
		       executor_start_afresh(executor);
	}
	budget->overdraft = 0;
	if (!executor->giving_way_to) /* it is over its limit, and no operator can free more */
		return executor_start_afresh(executor) && budget_take(budget, 0, scheduler->evaluation.error);
	scheduler->until = MAX(scheduler->until, executor_own_time(executor, executor->giving_way_to));
	executor->giving_way_to = 0;
	return scheduler_add_task(scheduler, executor_advance_task);
}

bool executor_resume(struct executor *executor, size_t rows, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;

	scheduler->evaluation.error = error;
	for (scheduler->work = 0; executor_is_busy(executor) && scheduler->work < rows;)
		if (!step(executor))
			return false;
	if (!executor->grace || executor_is_at_tables(scheduler))
		return true;
	if (!executor_is_busy(executor)) {
		executor->grace = 0;
	} else if (scheduler->work < executor->grace || scheduler->printing) {
		executor->grace -= MIN(scheduler->work, executor->grace - 1);
	} else {
		executor->grace = GRACE_ROWS;
		return executor_start_afresh(executor);
	}
	return true;
}

bool executor_begin(struct executor *executor, scheduler_task *task, struct error *error)
{
	assert(!scheduler_is_busy(&executor->scheduler));
	scheduler_add_task(&executor->scheduler, task);
	while (!executor->options.resumable && executor_is_busy(executor)) {
		if (executor->interrupter && executor->interrupter->is_due(executor->interrupter, executor))
			return error_set(error, ERROR_INCOMPLETE, "stopped before the answer was complete");
		if (!executor_resume(executor, ROWS_BETWEEN_STOPS, error))
			return false;
	}
	return true;
}

bool executor_is_done(const struct executor *executor)
{
	return executor->scheduler.done;
}

bool executor_was_inexact(const struct executor *executor)
{
	return executor->scheduler.inexact;
}

uint64_t executor_bad_rows(const struct executor *executor)
{
	return executor->scheduler.bad_rows;
}

bool executor_left_out_gap(const struct executor *executor)
{
	return executor->gap.changed_answers;
}
