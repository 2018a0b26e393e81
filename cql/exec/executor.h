/* All of a query above its lower halves: an upper half for each leaf, the circuit over them if there is one, and the
 * throttle. It is the same for files and for the kernel. */
#pragma once

#include "cql/exec/upper.h"
#include "cql/types/row_batch.h"

struct executor;

/* The memory of a live query. What can give way, as the groups of packets can, is kept within `allowance`, and gives
 * memory back if that is lowered. What cannot may go on to `limit`, which is no less, and past that the query fails. */
struct grant {
	size_t allowance, limit;
};

/* For a live plan time follows the clock, and when memory runs short the lightest groups go to `other`. From files,
 * empty windows are skipped. State that does not fit is an error. The plan must outlive it. */
struct executor *executor_open(const struct plan *plan, const struct upper_options *options, struct error *error);
/* Takes NULL too. */
void executor_close(struct executor *executor);

/* All that was watched lies between these. Set before the first tick, and kept true. */
void executor_set_start(struct executor *executor, int64_t from);
void executor_set_end(struct executor *executor, int64_t to);
void executor_gap(struct executor *executor, struct gap gap);

/* None may lie in a tick that has been answered. */
bool executor_take(struct executor *executor, size_t scan, const struct partials *partials, struct error *error);
bool executor_lose(struct executor *executor, size_t scan, const struct loss *loss, struct error *error);
/* A scan's packets in that time were sampled, though perhaps none came up. */
void executor_sample_error(struct executor *executor, size_t scan, int64_t from, int64_t to,
			   struct sample_error sample_error);
/* A row of one of the plan's inputs, as wide as its schema. */
bool executor_feed(struct executor *executor, size_t input, int64_t time, const struct value *row, struct error *error);
/* Rows of one of the plan's inputs, with their times and weights of 1. The batch is as wide as the input's schema, but
 * only the columns that the plan wants need have arrays. */
bool executor_push(struct executor *executor, size_t input, const struct row_batch *rows, struct error *error);
/* First, unless it is restored: takes in the tables that have been attached to the plan. */
bool executor_tables_read(struct executor *executor, struct error *error);

/* Every row before `time` has been taken: answers each tick that ends by then, and any plain rows. */
bool executor_advance(struct executor *executor, int64_t time, struct error *error);
/* The time up to which that would answer at most about `ticks` ticks. */
int64_t executor_horizon(const struct executor *executor, int64_t ticks);
/* Gives the answer so far, if the query is one that is answered only at the end. */
bool executor_preview(struct executor *executor, int64_t now, struct error *error);
/* The clock was stepped at `time`, up to which it has advanced. */
bool executor_step(struct executor *executor, int64_t time, int64_t step, struct error *error);
/* Once `*stop` is set, advancing fails with ERROR_INCOMPLETE. */
void executor_heed(struct executor *executor, const volatile int *stop);
/* Answers all that is pending. `last` is the last instant of the input. */
bool executor_finish(struct executor *executor, int64_t last, struct error *error);

/* The least memory that a live plan needs; what this one would just fit in now, with the rows on their way; and a new
 * grant, whose limit is at least that. */
size_t executor_least_memory(const struct plan *plan);
size_t executor_memory(const struct executor *executor);
void executor_set_memory(struct executor *executor, struct grant grant);
/* What it holds. */
size_t executor_bytes(const struct executor *executor);

/* Tells the checkpoint all that has changed. */
bool executor_save(struct executor *executor, struct error *error);
/* Gives a new one each string that was kept, in the order of their pieces, and then ends that. It fails if they are
 * from another plan, or if there were none. */
bool executor_restore(struct executor *executor, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
bool executor_restored(struct executor *executor, struct error *error);
/* Makes what has been kept so far impossible to restore. */
bool executor_disown(struct checkpoint *checkpoint, struct error *error);

/* A LIMIT on plain rows has been reached, or a snapshot answered. */
bool executor_is_done(const struct executor *executor);
/* Some answer was estimated or partial. */
bool executor_was_inexact(const struct executor *executor);
/* Changes to a table that were left out. */
uint64_t executor_bad_rows(const struct executor *executor);
/* Some answer lacks the empty windows of a gap that was too long. */
bool executor_left_out_gap(const struct executor *executor);
