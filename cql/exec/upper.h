/* The upper half of one leaf: partial rows in, its answers out. executor.h says what these calls mean. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/memory/budget.h"
#include "cql/exec/scan/unpack.h"
#include "cql/exec/state/checkpoint.h"
#include "cql/plan/plan.h"
#include "cql/types/time_parse.h"

struct upper_options {
	struct budget *budget;
	uint64_t seed;
	struct sink *sink;
	const struct iface_names *ifaces;
	struct notices *notices;
	struct checkpoint *checkpoint;       /* or NULL */
	uint64_t rng;                        /* seeds what is drawn, as `seed` does what is hashed */
	int64_t *last_event;                 /* the id that an alert's events count on from, or NULL */
	struct sample_errors *sample_errors; /* where a leaf of a circuit tells of its sample; else NULL */
};

#define TOTAL_STORED_EVERY (60 * SECOND)

struct upper;

struct upper *upper_open(const struct plan *plan, size_t leaf, const struct upper_options *options,
			 struct error *error);
/* Takes NULL too. */
void upper_close(struct upper *upper);

/* Its caller keeps this true, and sets `from` before the first tick. */
struct coverage *upper_coverage(struct upper *upper);

/* `scan` counts from the leaf's first. */
bool upper_take(struct upper *upper, size_t scan, const struct partials *partials, struct error *error);
bool upper_lose(struct upper *upper, size_t scan, const struct loss *loss, struct error *error);
/* The packets in that time were sampled, though perhaps none came up. */
void upper_sample_error(struct upper *upper, int64_t from, int64_t to, struct sample_error sample_error);
bool upper_advance(struct upper *upper, int64_t time, struct error *error);
bool upper_preview(struct upper *upper, int64_t now, struct error *error);
int64_t upper_horizon(const struct upper *upper, int64_t ticks);
/* The windows that a step touches are short. After one back by more than a slide, those under way end there and new
 * ones start. A total goes on. */
bool upper_step(struct upper *upper, int64_t time, int64_t step, struct error *error);
bool upper_finish(struct upper *upper, int64_t last, struct error *error);

size_t upper_least_memory(const struct logical *logical);
size_t upper_memory(const struct upper *upper);
void upper_set_memory(struct upper *upper, size_t memory);

bool upper_save(struct upper *upper, struct error *error);
bool upper_restore(struct upper *upper, int64_t piece, const uint8_t *bytes, size_t size, struct error *error);
bool upper_restored(struct upper *upper, struct error *error);

bool upper_is_done(const struct upper *upper);
bool upper_was_inexact(const struct upper *upper);

/* For a circuit: the end of the next tick that may have rows, or INT64_MAX; the latest time of any row that it holds,
 * or INT64_MIN; and that of the plain row that is going to the sink. */
int64_t upper_next_tick(const struct upper *upper);
int64_t upper_last_time(const struct upper *upper);
int64_t upper_row_time(const struct upper *upper);
/* The most rows that its next answer has, if that comes by `end`; and moves its lightest groups to `other` until there
 * are no more than `most`. */
size_t upper_rows_due(struct upper *upper, int64_t end);
bool upper_thin(struct upper *upper, size_t most, struct error *error);
