#include "cql/exec/accuracy/sample_error.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

struct sample_error sample_error_either(struct sample_error a, struct sample_error b)
{
	return (struct sample_error){ MAX(a.count, b.count), MAX(a.sum, b.sum), MAX(a.slack, b.slack),
				      MAX(a.stored, b.stored) };
}

static struct sample_error sample_error_both(struct sample_error a, struct sample_error b)
{
	return (struct sample_error){ MAX(a.count, b.count), MAX(a.sum, b.sum), a.slack + b.slack,
				      MAX(a.stored, b.stored) };
}

double sample_error_margin(double risk, double variance, double heaviest)
{
	return sqrt(2 * risk * variance) + 2 * risk * heaviest;
}

static struct sample_error_span join(const struct sample_error_span *a, const struct sample_error_span *b)
{
	return (struct sample_error_span){ MIN(a->from, b->from), MAX(a->to, b->to),
					   sample_error_both(a->sample_error, b->sample_error) };
}

static uint64_t joined_length(const struct sample_error_span *pair)
{
	struct sample_error_span both = join(pair, pair + 1);

	return (uint64_t)both.to - (uint64_t)both.from;
}

/* The two neighbours that span least become one, which can only widen a bound. The last may still be added to. */
static void make_room(struct sample_errors *sample_errors)
{
	struct sample_error_span *best = sample_errors->items, *end = sample_errors->items + sample_errors->count;

	for (struct sample_error_span *pair = best; pair + 2 < end; pair++)
		if (joined_length(pair) < joined_length(best))
			best = pair;
	*best = join(best, best + 1);
	memmove(best + 1, best + 2, (size_t)(end - best - 2) * sizeof *best);
	sample_errors->count--;
}

void sample_errors_add(struct sample_errors *sample_errors, int64_t from, int64_t to, struct sample_error sample_error)
{
	for (size_t i = sample_errors->count; i-- > 0;) {
		struct sample_error_span *held = &sample_errors->items[i];

		if (held->from == from && held->to == to) {
			held->sample_error = sample_error_either(held->sample_error, sample_error);
			return;
		}
		if (held->from <= from && to <= held->to && held->sample_error.count >= sample_error.count &&
		    held->sample_error.sum >= sample_error.sum && held->sample_error.stored >= sample_error.stored &&
		    !sample_error.slack)
			return;
	}
	if (sample_errors->count == SAMPLE_ERROR_LIMIT)
		make_room(sample_errors);
	sample_errors->items[sample_errors->count++] = (struct sample_error_span){ from, to, sample_error };
}

struct sample_error sample_errors_of(const struct sample_errors *sample_errors, int64_t from, int64_t to)
{
	struct sample_error sample_error = from == INT64_MIN ? sample_errors->past : (struct sample_error){ 0 };

	for (const struct sample_error_span *held = sample_errors->items;
	     held < sample_errors->items + sample_errors->count; held++)
		if (held->from < to && from < held->to)
			sample_error = sample_error_both(sample_error, held->sample_error);
	return sample_error;
}

void sample_errors_shift(struct sample_errors *sample_errors, int64_t step)
{
	for (struct sample_error_span *held = sample_errors->items; held < sample_errors->items + sample_errors->count;
	     held++) {
		held->from += held->to == SAMPLE_ERROR_EVER ? 0 : step;
		held->to += held->to == SAMPLE_ERROR_EVER ? 0 : step;
	}
}

void sample_errors_forget(struct sample_errors *sample_errors, int64_t before)
{
	size_t kept = 0;

	for (size_t i = 0; i < sample_errors->count; i++) {
		if (sample_errors->items[i].to > before)
			sample_errors->items[kept++] = sample_errors->items[i];
		else
			sample_errors->past =
				sample_error_both(sample_errors->past, sample_errors->items[i].sample_error);
	}
	sample_errors->count = kept;
}
