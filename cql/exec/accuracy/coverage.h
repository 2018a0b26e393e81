/* Which stretches of time were watched, and how well. */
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
	int64_t from, to; /* all that was watched lies between */
	struct gap gaps[GAP_LIMIT];
	size_t gap_count;
	/* What forgotten gaps add up to, for a query that looks back to its start. */
	enum quality past_quality;
	int64_t past_unwatched;
	struct sample_errors sample_errors;
};

struct verdict {
	enum quality quality;
	int64_t watched;
	struct sample_error sample_error; /* which the quality does not yet tell of */
	bool whole;                       /* no row was lost but to a sample, so the sample error gives a bound */
};

void coverage_add(struct coverage *coverage, struct gap gap);
/* The clock was stepped, and all times so far move with it. */
void coverage_shift(struct coverage *coverage, int64_t step);
/* No window will start before this time again. */
void coverage_forget(struct coverage *coverage, int64_t before);
struct verdict coverage_of_window(const struct coverage *coverage, int64_t start, int64_t end);
/* From the start. */
struct verdict coverage_until(const struct coverage *coverage, int64_t end);
/* The first moment from `time` on that was not unwatched. */
int64_t coverage_next_watched(const struct coverage *coverage, int64_t time);

void coverage_save(const struct coverage *coverage, struct state_writer *writer);
void coverage_restore(struct coverage *coverage, struct state_reader *reader);
