/* What the files of an executor share. executor.c opens and runs it, executor_input.c gives it rows, executor_time.c
 * takes it through time, executor_memory.c keeps it within its limit, and executor_state.c saves it. */
#pragma once

#include "cql/exec/executor.h"
#include "cql/exec/sink/alert.h"
#include "cql/exec/sink/throttle.h"
#include "cql/exec/time/long_gap.h"

struct executor {
	struct compiler setup;
	struct arena arena;
	const struct plan *plan;
	struct executor_options options;
	struct scheduler scheduler;
	struct throttle throttle;
	struct alert_sink alert_sink;
	struct long_gap gap;
	size_t batch_memory;
	struct interrupter *interrupter;

	struct op **scan_ops; /* for each scan */
	struct unpack *unpacks;
	struct row_batch slice;               /* of an input's rows */
	int64_t *slice_weights, *slice_times; /* for where the input's own do not serve */
	struct vector unread;                 /* all NULL */
	bool row_by_row; /* an answer after so many rows must find both sides of a self-join at that row */
	struct shared_queue *shared_queues;

	/* The input in hand. */
	const struct partials *partials;
	const struct row_batch *rows;
	const struct row_batch *passing; /* the part of it that the operators have now; or NULL */
	size_t source, next;
	int64_t position, passing_position; /* of the first of `rows`, and of `passing`; or 0 */
	struct arena texts;                 /* made while it is unpacked */
	int64_t unlisted;                   /* packets that were lost, and not yet reported */

	bool answered;         /* the end of FROM ... TO has come */
	int64_t last;          /* of the input, while it finishes */
	int64_t giving_way_to; /* or 0 */
	size_t grace;          /* the work that it may then do before its state is dropped */
	size_t restored_strings;
};

static inline struct executor *executor_of(struct scheduler *scheduler)
{
	return CONTAINER_OF(scheduler, struct executor, scheduler);
}

/* A time of the clock, as the operators have it. */
static inline int64_t executor_own_time(const struct executor *executor, int64_t time)
{
	return time + executor->scheduler.lead;
}

/* Starts a task, and runs it to its end unless the executor is resumable. */
bool executor_begin(struct executor *executor, scheduler_task *task, struct error *error);
/* The task that advances to `scheduler->until`. */
bool executor_advance_task(struct scheduler *scheduler);
void executor_start_input(struct executor *executor);
/* The position of a batch's first row, if the batch is a part of the input in hand that no operator has filtered or
 * held back; else 0. */
int64_t executor_position_of(const struct executor *executor, const struct row_batch *rows);

/* Between two steps: if memory is short, starts a step that frees some. Returns whether it did. */
bool executor_relieve(struct executor *executor);
/* Ends the operators' work, drops their state and marks the time. False with the error set if that cannot help. */
bool executor_start_afresh(struct executor *executor);
