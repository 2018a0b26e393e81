/* The upper half of a query: partial rows in, answers out. It is the same for files and for the kernel. */
#pragma once

#include "cql/exec/budget.h"
#include "cql/exec/coverage.h"
#include "cql/exec/intake.h"
#include "cql/plan/plan.h"

struct upper_options {
	struct budget *budget;
	uint64_t seed;
	struct sink *sink;
	const struct iface_names *ifaces;
	struct notices *notices;
};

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
bool upper_preview(struct upper *upper, struct error *error);
/* Answers all that is pending. `last` is the last instant of the input. */
bool upper_finish(struct upper *upper, int64_t last, struct error *error);

/* A LIMIT on plain rows has been reached. */
bool upper_is_done(const struct upper *upper);
/* Some answer was partial. */
bool upper_was_inexact(const struct upper *upper);
