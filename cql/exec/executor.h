/* All of a query above its lower halves: an upper half for each leaf, the circuit over them if there is one, and the
 * throttle. It is the same for files and for the kernel. */
#pragma once

#include "cql/exec/upper.h"

struct pipeline;

/* The memory of a live query. What can give way, as the groups of packets can, is kept within `allowance`, and gives
 * memory back if that is lowered. What cannot may go on to `limit`, which is no less, and past that the query fails. */
struct grant {
	size_t allowance, limit;
};

/* For a live plan time follows the clock, and when memory runs short the lightest groups go to `other`. From files,
 * empty windows are skipped. State that does not fit is an error. The plan must outlive it. */
struct pipeline *pipeline_open(const struct plan *plan, const struct upper_options *options, struct error *error);
/* Takes NULL too. */
void pipeline_close(struct pipeline *pipeline);

/* All that was watched lies between these. Set before the first tick, and kept true. */
void pipeline_set_start(struct pipeline *pipeline, int64_t from);
void pipeline_set_end(struct pipeline *pipeline, int64_t to);
void pipeline_flaw(struct pipeline *pipeline, struct flaw flaw);

/* None may lie in a tick that has been answered. */
bool pipeline_take(struct pipeline *pipeline, size_t scan, const struct partials *partials, struct error *error);
bool pipeline_lose(struct pipeline *pipeline, size_t scan, const struct loss *loss, struct error *error);
/* A scan's packets in that time were sampled, though perhaps none came up. */
void pipeline_doubt(struct pipeline *pipeline, size_t scan, int64_t from, int64_t to, struct doubt doubt);
/* A row of one of the plan's inputs, as wide as its schema. */
bool pipeline_feed(struct pipeline *pipeline, size_t input, int64_t time, const struct value *row, struct error *error);
/* First, unless it is restored: takes in the tables that have been attached to the plan. */
bool pipeline_tables_read(struct pipeline *pipeline, struct error *error);

/* Every row before `time` has been taken: answers each tick that ends by then, and any plain rows. */
bool pipeline_advance(struct pipeline *pipeline, int64_t time, struct error *error);
/* The time up to which that would answer at most about `ticks` ticks. */
int64_t pipeline_horizon(const struct pipeline *pipeline, int64_t ticks);
/* Gives the answer so far, if the query is one that is answered only at the end. */
bool pipeline_preview(struct pipeline *pipeline, int64_t now, struct error *error);
/* The clock was stepped at `time`, up to which it has advanced. */
bool pipeline_step(struct pipeline *pipeline, int64_t time, int64_t step, struct error *error);
/* Once `*stop` is set, advancing fails with ERROR_INCOMPLETE. */
void pipeline_heed(struct pipeline *pipeline, const volatile int *stop);
/* Answers all that is pending. `last` is the last instant of the input. */
bool pipeline_finish(struct pipeline *pipeline, int64_t last, struct error *error);

/* The least memory that a live plan needs; what this one would just fit in now, with the rows on their way; and a new
 * grant, whose limit is at least that. */
size_t pipeline_least_memory(const struct plan *plan);
size_t pipeline_memory(const struct pipeline *pipeline);
void pipeline_set_memory(struct pipeline *pipeline, struct grant grant);
/* What it holds. */
size_t pipeline_bytes(const struct pipeline *pipeline);

/* Tells the keeper all that has changed. */
bool pipeline_save(struct pipeline *pipeline, struct error *error);
/* Gives a new one each string that was kept, in the order of their pieces, and then ends that. It fails if they are
 * from another plan, or if there were none. */
bool pipeline_restore(struct pipeline *pipeline, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
bool pipeline_restored(struct pipeline *pipeline, struct error *error);
/* Makes what has been kept so far impossible to restore. */
bool pipeline_disown(struct keeper *keeper, struct error *error);

/* A LIMIT on plain rows has been reached, or a snapshot answered. */
bool pipeline_is_done(const struct pipeline *pipeline);
/* Some answer was estimated or partial. */
bool pipeline_was_inexact(const struct pipeline *pipeline);
/* Changes to a table that were left out. */
uint64_t pipeline_bad_rows(const struct pipeline *pipeline);
/* Some answer lacks the empty windows of a gap that was too long. */
bool pipeline_left_out_gap(const struct pipeline *pipeline);
