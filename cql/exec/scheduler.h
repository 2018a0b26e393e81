/* Runs the operators of a circuit step by step, so that it can stop after any step and carry on later.
 *
 * Work is done in this order: the steps of the active operator and of those above it, then a visit to each operator in
 * turn, then the task on top of a small stack. A task does little itself, and starts work of those kinds. */
#pragma once

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/operators/operator.h"
#include "cql/exec/sink/sink.h"

#define SCHEDULER_UNBEGUN INT64_MIN

typedef bool scheduler_task(struct scheduler *scheduler);

/* Is told the keys of the rows that come to one input of a hash join, which then drops those rows. */
struct key_listener {
	const struct node *join;
	size_t side;
	bool (*take)(struct key_listener *listener, const struct vector *keys, size_t count, struct error *error);
};

struct scheduler {
	const struct plan *plan;
	const struct circuit *circuit;
	struct op **ops; /* by their nodes' places */
	size_t capacity; /* of every batch, in rows */
	struct budget *budget;
	uint64_t seed;
	struct rng rng;
	bool live;
	bool asks_sample; /* the query has a SAMPLE or a synopsis */
	struct sink *sink;
	struct notices *notices;
	struct key_listener *key_listener; /* or NULL */

	/* Scratch, which lasts for one step. */
	struct evaluation evaluation; /* with the error of the call under way */
	struct row_keys keys, more_keys;

	struct op *active; /* or NULL */
	op_step *visit;    /* or NULL */
	size_t visited;
	op_step *urgent_visit; /* comes before the rest of that one; or NULL */
	size_t urgently_visited;
	bool reading_tables; /* for the first time */
	scheduler_task *tasks[8];
	size_t task_count;
	size_t work; /* about how many rows the steps have handled */

	int64_t now;     /* every tick up to this has been; SCHEDULER_UNBEGUN at first */
	int64_t clock;   /* the time of the rows that are passing */
	int64_t until;   /* every row before this has been taken */
	int64_t lead;    /* of those, over a clock that was set back: see clock_step.h */
	int64_t reached; /* just after the latest time from which the clock was set back */
	int64_t owed;    /* a tick that is answered even if no row has come */
	int64_t idle_to; /* where idle time is being skipped to */
	int64_t wanted;  /* the sink can do without answers before this, if they are like the last */
	int64_t skipped_answers, last_skipped; /* how many it has just done without, and when the last was */

	int64_t row_number;   /* for an answer after so many rows */
	bool unanswered;      /* rows that are not counted have come or gone since that answer */
	struct grade passing; /* of the rows that are */
	int64_t lost_rows;    /* of a list of packets, and not yet reported */
	bool provisional;     /* the answer that is asked for is the answer so far */
	bool printing;        /* an answer has begun, and must be completed */
	bool answered_empty;  /* the last answer had no rows */
	bool done, inexact;
	uint64_t bad_rows;
	int64_t unscored; /* groups that had no memory for a forecast */

	/* What was watched. The first is for the whole query, and then each scan has one, with its own losses, and each
	 * estimator, with its sample errors. */
	struct coverage *coverages;
	size_t coverage_count;
};

#define for_each_op(scheduler, name)                                                                                   \
	for (struct op **name##_at = (scheduler)->ops, *name;                                                          \
	     name##_at < (scheduler)->ops + (scheduler)->circuit->node_count && (name = *name##_at); name##_at++)

/* Set the plan, capacity, budget, seed, rng, sink and notices first. */
void scheduler_start(struct scheduler *scheduler, struct arena *arena);
void scheduler_free(struct scheduler *scheduler);

static inline struct op *scheduler_root(const struct scheduler *scheduler)
{
	return scheduler->ops[scheduler->circuit->node_count - 1];
}

static inline struct op *op_input(const struct op *op, size_t side)
{
	return op->scheduler->ops[op->node->inputs[side]->place];
}

static inline struct error *op_error(const struct op *op)
{
	return op->scheduler->evaluation.error;
}

/* For expressions over a row, or with NULL over a batch. */
static inline struct evaluation *op_evaluation(struct op *op, const struct value *row)
{
	op->scheduler->evaluation.row = row;
	op->scheduler->evaluation.texts = &op->texts;
	return &op->scheduler->evaluation;
}

/* Of a source or an estimator. */
struct coverage *op_coverage(const struct op *op);

static inline bool scheduler_is_busy(const struct scheduler *scheduler)
{
	return scheduler->active || scheduler->urgent_visit || scheduler->visit || scheduler->task_count;
}

/* Does one step. It must be busy. */
bool scheduler_step(struct scheduler *scheduler);

/* These start work. Of several tasks, the last that was added runs first. They return true. */
bool scheduler_add_task(struct scheduler *scheduler, scheduler_task *task);
bool scheduler_visit(struct scheduler *scheduler, op_step *visit);
/* A last step, for the operator that is being visited: it is visited once more. */
bool scheduler_visit_again(struct op *op);
/* Runs an idle operator's step, and then goes back to the one that is active. */
bool scheduler_call(struct op *op, op_step *step);
/* The same for its `push`, which starts at once. */
bool scheduler_push(struct op *op, size_t side, const struct row_batch *rows);
/* Runs the tick that ends at that time. */
bool scheduler_tick(struct scheduler *scheduler, int64_t end);

/* Whether the tick under way is one of its own. */
bool op_ticks_now(const struct op *op);
/* The next tick at which it has work, or INT64_MAX. */
int64_t op_next_tick(const struct op *op);
/* For each node, the first of its ticks that works on a row of that time. */
void circuit_find_ticks(const struct circuit *circuit, int64_t time, int64_t ticks[MOST_NODES]);
