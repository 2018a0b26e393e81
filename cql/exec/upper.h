/* The upper half of a query: partial rows in, answers out. It is the same for files and for the kernel. */
#pragma once

#include "cql/exec/budget.h"
#include "cql/exec/coverage.h"
#include "cql/exec/intake.h"
#include "cql/exec/keeper.h"
#include "cql/plan/plan.h"
#include "cql/types/moment.h"

struct upper_options {
	struct budget *budget;
	uint64_t seed;
	struct sink *sink;
	const struct iface_names *ifaces;
	struct notices *notices;
	struct keeper *keeper; /* or NULL */
};

#define TOTAL_STORED_EVERY (60 * SECOND)

struct upper;

/* For a live plan time follows the clock, and when memory runs short the lightest groups go to `other`. From files,
 * empty windows are skipped, and an answer that does not fit is an error. The plan must outlive it. */
struct upper *upper_open(const struct plan *plan, const struct upper_options *options, struct error *error);
/* Takes NULL too. */
void upper_close(struct upper *upper);

/* Its caller keeps this true, and sets `from` before the first tick. */
struct coverage *upper_coverage(struct upper *upper);

/* Neither may lie in a tick that has been answered. */
bool upper_take(struct upper *upper, size_t scan, const struct partials *partials, struct error *error);
bool upper_lose(struct upper *upper, size_t scan, const struct loss *loss, struct error *error);
/* Every row before `time` has been taken: answers each tick that ends by then. */
bool upper_advance(struct upper *upper, int64_t time, struct error *error);
/* Gives the answer so far, if the query is one that is answered only at the end. */
bool upper_preview(struct upper *upper, int64_t now, struct error *error);
/* The time up to which upper_advance would answer at most about `ticks` ticks. */
int64_t upper_horizon(const struct upper *upper, int64_t ticks);
/* The clock was stepped at `time`, up to which it has advanced, and the windows that this touches are short. After a
 * step back by more than a slide, those under way end there and new ones start. A total goes on. */
bool upper_step(struct upper *upper, int64_t time, int64_t step, struct error *error);
/* Answers all that is pending. `last` is the last instant of the input. */
bool upper_finish(struct upper *upper, int64_t last, struct error *error);

/* The least memory that a live plan needs; what this one would just fit in now; and a new amount for it to fit in. */
size_t upper_least_memory(const struct plan *plan);
size_t upper_memory(const struct upper *upper);
void upper_set_memory(struct upper *upper, size_t memory);

/* Tells the keeper all that has changed. */
bool upper_save(struct upper *upper, struct error *error);
/* Gives a new upper half each string that was kept, in the order of their pieces, and then ends that. It fails if they
 * are from another plan, or if there were none. */
bool upper_restore(struct upper *upper, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
bool upper_restored(struct upper *upper, struct error *error);

/* A LIMIT on plain rows has been reached. */
bool upper_is_done(const struct upper *upper);
/* Some answer was partial. */
bool upper_was_inexact(const struct upper *upper);
