/* Runs one query: takes rows from its sources, passes them through its circuit, and gives the answers to a sink. It is
 * the same for files and for the kernel. One thread uses it at a time; its plan may be shared.
 *
 * Memory is counted as it is used. Near its limit a live query moves its least important groups to `other`. If that is
 * not enough it gives way: it drops its state and carries on, and the answers that lack something are `partial`. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/scan/unpack.h"
#include "cql/exec/state/checkpoint.h"
#include "cql/exec/state/shared_rows.h"
#include "cql/plan/plan.h"

struct executor;
struct key_listener;

struct interrupter {
	bool (*is_due)(struct interrupter *interrupter, const struct executor *executor);
};

struct executor_options {
	struct budget *budget;
	uint64_t seed; /* for what is hashed */
	uint64_t rng;  /* for what is drawn */
	struct sink *sink;
	const struct iface_names *ifaces;
	struct notices *notices;
	int64_t *last_event;               /* the id that an alert's events count on from, or NULL */
	struct key_listener *key_listener; /* or NULL */
	struct shared_rows *shared_rows;   /* for the windows over rows that have positions; or NULL */
	/* The calls that take input or give answers then only begin their work. While the executor is busy their
	 * arguments must stay valid, and it takes no calls but those under "Work and memory". */
	bool resumable;
};

/* For a live plan time follows the clock. From files, empty windows are skipped. The plan must outlive it. */
struct executor *executor_open(const struct plan *plan, const struct executor_options *options, struct error *error);
/* Takes NULL too. */
void executor_close(struct executor *executor);

/* Input. No row may lie in a tick that has been answered. */

/* All that was watched lies between these. Set before the first tick, and kept true. */
void executor_set_start(struct executor *executor, int64_t from);
void executor_set_end(struct executor *executor, int64_t to);
void executor_gap(struct executor *executor, struct gap gap);
bool executor_take(struct executor *executor, size_t scan, const struct partials *partials, struct error *error);
bool executor_lose(struct executor *executor, size_t scan, const struct loss *loss, struct error *error);
/* A scan's packets in that time were sampled, though perhaps none came up. */
void executor_sample_error(struct executor *executor, size_t scan, int64_t from, int64_t to,
			   struct sample_error sample_error);
/* Rows of one of the plan's inputs, with their times and weights of 1. The batch is as wide as the input's schema, but
 * only the columns that the plan wants need have arrays. */
bool executor_push(struct executor *executor, size_t input, const struct row_batch *rows, struct error *error);
/* The same for fed rows, the first of which has that position: see state/shared_rows.h. With 0 they have none. */
bool executor_push_at(struct executor *executor, size_t input, const struct row_batch *rows, int64_t position,
		      struct error *error);
/* First, unless it is restored: takes in the tables that have been attached to the plan. */
bool executor_tables_read(struct executor *executor, struct error *error);

/* Answers. */

/* Every row before `time` has been taken: answers each tick that ends by then, and any plain rows. */
bool executor_advance(struct executor *executor, int64_t time, struct error *error);
/* Gives the answer so far, if the query is one that is answered only at the end. */
bool executor_preview(struct executor *executor, int64_t now, struct error *error);
/* The clock was stepped at `time`, up to which it has advanced. */
bool executor_step(struct executor *executor, int64_t time, int64_t step, struct error *error);
/* Answers all that is pending. `last` is the last instant of the input. */
bool executor_finish(struct executor *executor, int64_t last, struct error *error);

/* Work and memory. */

bool executor_is_busy(const struct executor *executor);
/* Works on about so many rows. */
bool executor_resume(struct executor *executor, size_t rows, struct error *error);
/* For a live query that cannot keep up. The input that it is working on is dropped, and so must be all the rest before
 * `until`, up to which it then advances. If that takes long too, it also drops its state. */
void executor_give_way(struct executor *executor, int64_t until);
/* Work asks it now and then, and fails with ERROR_INCOMPLETE once it is due. */
void executor_heed(struct executor *executor, struct interrupter *interrupter);
/* The least that a live plan needs; what this one holds; and its new limit, below which it is busy until it has shrunk.
 */
size_t executor_least_memory(const struct plan *plan);
size_t executor_memory(const struct executor *executor);
void executor_set_memory(struct executor *executor, size_t limit);

/* Saved state. */

/* Appends all of it to the checkpoint, whose earlier pieces the caller has dropped. */
bool executor_save(struct executor *executor, struct checkpoint *checkpoint, struct error *error);
/* Gives a new one each string that was saved under that checkpoint version, in the order of their pieces, and then ends
 * that. It fails if they are from another plan, or if there were none. */
bool executor_restore(struct executor *executor, uint64_t version, int64_t piece, const uint8_t *bytes, size_t size,
		      struct error *error);
bool executor_restored(struct executor *executor, struct error *error);
/* The shared rows of its windows, as a list. The checkpoint has only their positions, so the caller saves their blocks,
 * and fills them again once it is restored. */
const struct shared_queue *executor_shared_queues(const struct executor *executor);

/* What came of it. */

/* A LIMIT on plain rows has been reached, or the end of FROM ... TO. */
bool executor_is_done(const struct executor *executor);
/* Some answer was estimated or partial. */
bool executor_was_inexact(const struct executor *executor);
/* Changes to a table that were left out. */
uint64_t executor_bad_rows(const struct executor *executor);
/* Some answer lacks the empty windows of a gap that was too long. */
bool executor_left_out_gap(const struct executor *executor);
