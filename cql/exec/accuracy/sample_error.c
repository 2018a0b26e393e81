#include "cql/exec/accuracy/sample_error.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

struct doubt doubt_either(struct doubt a, struct doubt b)
{
	return (struct doubt){ MAX(a.count, b.count), MAX(a.sum, b.sum), MAX(a.slack, b.slack),
			       MAX(a.stored, b.stored) };
}

static struct doubt doubt_both(struct doubt a, struct doubt b)
{
	return (struct doubt){ MAX(a.count, b.count), MAX(a.sum, b.sum), a.slack + b.slack, MAX(a.stored, b.stored) };
}

double doubt_margin(double risk, double variance, double heaviest)
{
	return sqrt(2 * risk * variance) + 2 * risk * heaviest;
}

static struct doubtful join(const struct doubtful *a, const struct doubtful *b)
{
	return (struct doubtful){ MIN(a->from, b->from), MAX(a->to, b->to), doubt_both(a->doubt, b->doubt) };
}

static uint64_t joined_length(const struct doubtful *pair)
{
	struct doubtful both = join(pair, pair + 1);

	return (uint64_t)both.to - (uint64_t)both.from;
}

/* The two neighbours that span least become one, which can only widen a bound. The last may still be added to. */
static void make_room(struct doubts *doubts)
{
	struct doubtful *best = doubts->items, *end = doubts->items + doubts->count;

	for (struct doubtful *pair = best; pair + 2 < end; pair++)
		if (joined_length(pair) < joined_length(best))
			best = pair;
	*best = join(best, best + 1);
	memmove(best + 1, best + 2, (size_t)(end - best - 2) * sizeof *best);
	doubts->count--;
}

void doubts_add(struct doubts *doubts, int64_t from, int64_t to, struct doubt doubt)
{
	for (size_t i = doubts->count; i-- > 0;) {
		struct doubtful *held = &doubts->items[i];

		if (held->from == from && held->to == to) {
			held->doubt = doubt_either(held->doubt, doubt);
			return;
		}
		if (held->from <= from && to <= held->to && held->doubt.count >= doubt.count &&
		    held->doubt.sum >= doubt.sum && held->doubt.stored >= doubt.stored && !doubt.slack)
			return;
	}
	if (doubts->count == DOUBT_LIMIT)
		make_room(doubts);
	doubts->items[doubts->count++] = (struct doubtful){ from, to, doubt };
}

struct doubt doubts_of(const struct doubts *doubts, int64_t from, int64_t to)
{
	struct doubt doubt = from == INT64_MIN ? doubts->past : (struct doubt){ 0 };

	for (const struct doubtful *held = doubts->items; held < doubts->items + doubts->count; held++)
		if (held->from < to && from < held->to)
			doubt = doubt_both(doubt, held->doubt);
	return doubt;
}

void doubts_shift(struct doubts *doubts, int64_t step)
{
	for (struct doubtful *held = doubts->items; held < doubts->items + doubts->count; held++) {
		held->from += held->to == DOUBT_EVER ? 0 : step;
		held->to += held->to == DOUBT_EVER ? 0 : step;
	}
}

void doubts_forget(struct doubts *doubts, int64_t before)
{
	size_t kept = 0;

	for (size_t i = 0; i < doubts->count; i++) {
		if (doubts->items[i].to > before)
			doubts->items[kept++] = doubts->items[i];
		else
			doubts->past = doubt_both(doubts->past, doubts->items[i].doubt);
	}
	doubts->count = kept;
}
