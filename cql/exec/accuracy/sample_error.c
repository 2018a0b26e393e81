#include "cql/exec/accuracy/sample_error.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

struct sample_error sample_error_either(struct sample_error a, struct sample_error b)
{
	return (struct sample_error){ .count = MAX(a.count, b.count),
				      .sum = MAX(a.sum, b.sum),
				      .slack = MAX(a.slack, b.slack),
				      .stored = MAX(a.stored, b.stored) };
}

static struct sample_error combine(struct sample_error a, struct sample_error b)
{
	return (struct sample_error){ .count = MAX(a.count, b.count),
				      .sum = MAX(a.sum, b.sum),
				      .slack = a.slack + b.slack,
				      .stored = MAX(a.stored, b.stored) };
}

double sample_error_margin(double log_two_over_delta, double variance, double heaviest)
{
	return sqrt(2 * log_two_over_delta * variance) + 2 * log_two_over_delta * heaviest;
}

static struct sample_error_span merge_spans(const struct sample_error_span *a, const struct sample_error_span *b)
{
	return (struct sample_error_span){ .from = MIN(a->from, b->from),
					   .to = MAX(a->to, b->to),
					   .sample_error = combine(a->sample_error, b->sample_error) };
}

static uint64_t merged_length(const struct sample_error_span *pair)
{
	struct sample_error_span both = merge_spans(pair, pair + 1);

	return (uint64_t)both.to - (uint64_t)both.from;
}

/* Merges the two neighbours that together are shortest, which can only widen a bound. The last span is left alone,
 * because it may still be added to. */
static void merge_shortest_pair(struct sample_errors *errors)
{
	struct sample_error_span *best = errors->items, *end = errors->items + errors->count;

	for (struct sample_error_span *pair = best; pair + 2 < end; pair++)
		if (merged_length(pair) < merged_length(best))
			best = pair;
	*best = merge_spans(best, best + 1);
	memmove(best + 1, best + 2, (size_t)(end - best - 2) * sizeof *best);
	errors->count--;
}

void sample_errors_add(struct sample_errors *errors, int64_t from, int64_t to, struct sample_error sample_error)
{
	for (size_t i = errors->count; i-- > 0;) {
		struct sample_error_span *span = &errors->items[i];

		if (span->from == from && span->to == to) {
			span->sample_error = sample_error_either(span->sample_error, sample_error);
			return;
		}
		if (span->from <= from && to <= span->to && span->sample_error.count >= sample_error.count &&
		    span->sample_error.sum >= sample_error.sum && span->sample_error.stored >= sample_error.stored &&
		    !sample_error.slack)
			return;
	}
	if (errors->count == SAMPLE_ERROR_LIMIT)
		merge_shortest_pair(errors);
	errors->items[errors->count++] =
		(struct sample_error_span){ .from = from, .to = to, .sample_error = sample_error };
}

struct sample_error sample_errors_of(const struct sample_errors *errors, int64_t from, int64_t to)
{
	struct sample_error sample_error = from == INT64_MIN ? errors->past : (struct sample_error){ 0 };

	for (const struct sample_error_span *span = errors->items; span < errors->items + errors->count; span++)
		if (span->from < to && from < span->to)
			sample_error = combine(sample_error, span->sample_error);
	return sample_error;
}

void sample_errors_shift(struct sample_errors *errors, int64_t step)
{
	for (struct sample_error_span *span = errors->items; span < errors->items + errors->count; span++) {
		span->from += span->to == SAMPLE_ERROR_EVER ? 0 : step;
		span->to += span->to == SAMPLE_ERROR_EVER ? 0 : step;
	}
}

void sample_errors_forget(struct sample_errors *errors, int64_t before)
{
	size_t kept = 0;

	for (size_t i = 0; i < errors->count; i++) {
		if (errors->items[i].to > before)
			errors->items[kept++] = errors->items[i];
		else
			errors->past = combine(errors->past, errors->items[i].sample_error);
	}
	errors->count = kept;
}
