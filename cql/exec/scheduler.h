/* Runs a circuit: takes its operators through time, and saves and restores them. */
#pragma once

#include "cql/exec/operators/operator.h"

#define for_each_op(scheduler, name)                                                                                   \
	for (struct op **name##_at = (scheduler)->ops, *name;                                                          \
	     name##_at < (scheduler)->ops + (scheduler)->circuit->node_count && (name = *name##_at); name##_at++)

/* Set the plan, budget, allowance, seed, chance, sink and notices first. `checkpoint` may be NULL. */
void scheduler_start(struct scheduler *scheduler, struct arena *arena, struct checkpoint *checkpoint);
void scheduler_free(struct scheduler *scheduler);

static inline struct op *scheduler_root(const struct scheduler *scheduler)
{
	return scheduler->ops[scheduler->circuit->node_count - 1];
}

/* What it holds, and what it keeps free. */
size_t scheduler_memory(const struct scheduler *scheduler);

/* Every table has been read, and nothing else yet. */
bool scheduler_settle_tables(struct scheduler *scheduler);

/* The next tick at which the operator, or any, has work; and the start of the earliest rows that wait. Else INT64_MAX.
 */
int64_t scheduler_next_of(const struct op *op);
int64_t scheduler_next_tick(const struct scheduler *scheduler);
int64_t scheduler_first_waiting(const struct scheduler *scheduler);
/* Moves on to a multiple of the grain, up to which no tick has work, and lets in the rows that waited for it. */
bool scheduler_move(struct scheduler *scheduler, int64_t now);
/* A tick is begun; then the leaves send the panes that end with it; then it is done. */
void scheduler_begin_tick(struct scheduler *scheduler, int64_t end);
bool scheduler_tick(struct scheduler *scheduler);

/* The input ended at `last`: sets each operator's last tick, and returns the root's. */
int64_t scheduler_end(struct scheduler *scheduler, int64_t last);
/* Answers a query that is answered only at the end. */
bool scheduler_answer(struct scheduler *scheduler, bool provisional);

/* The parts of a query's pieces that are the scheduler's. Its leaves' lie between. */
enum { PART_SCHEDULER = 0, PART_FIRST_OP = 100 };

bool scheduler_save(struct scheduler *scheduler, struct checkpoint *checkpoint);
bool scheduler_restore(struct scheduler *scheduler, size_t part, int64_t piece, const uint8_t *bytes, size_t size);
bool scheduler_restored(struct scheduler *scheduler);
