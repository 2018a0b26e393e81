/* The coverage: the period that a source has watched, and the gaps in it. */
#pragma once

#include "cql/exec/accuracy/sample_error.h"
#include "cql/exec/sink/sink.h"
#include "cql/exec/state/checkpoint.h"

enum { GAP_LIMIT = 128 };

struct gap {
	int64_t from, to;
	enum quality quality;
	bool unwatched; /* nothing at all was seen. Such gaps do not overlap. */
};

struct coverage {
	int64_t from, to; /* the watched period */
	struct gap gaps[GAP_LIMIT];
	size_t gap_count;
	/* The worst quality and total unwatched time of forgotten gaps, for windows that have no start. */
	enum quality past_quality;
	int64_t past_unwatched;
	struct sample_errors sample_errors;
};

/* How well one window was covered. */
struct verdict {
	enum quality quality;
	int64_t watched;                  /* ns */
	struct sample_error sample_error; /* not yet reflected in `quality` */
	bool whole;                       /* rows were lost only to sampling, so the sample error gives a bound */
	bool may_invent; /* live: rows that were to be subtracted are missing, so a row of the answer may be false */
};

void coverage_add(struct coverage *coverage, struct gap gap);
/* Moves all recorded times, after a step of the clock. */
void coverage_shift(struct coverage *coverage, int64_t step);
/* Drops the gaps that end by `before`. No later window may start before that time. */
void coverage_forget(struct coverage *coverage, int64_t before);
struct verdict coverage_of_window(const struct coverage *coverage, int64_t start, int64_t end);
/* The verdict on all time from the start of watching to `end`. */
struct verdict coverage_until(const struct coverage *coverage, int64_t end);
/* The end of the unwatched gap that contains `time`, or `time` if there is none. */
int64_t coverage_next_watched(const struct coverage *coverage, int64_t time);

void coverage_save(const struct coverage *coverage, struct state_writer *writer);
void coverage_restore(struct coverage *coverage, struct state_reader *reader);
