/* A group's state: words that hold its weight, and then an accumulator for each fold. All zero is a group of no rows.
 *
 * Sums are exact, so neither the order of the rows nor how they were merged can show in an answer. */
#pragma once

#include "cql/plan/circuit/circuit.h"

enum accumulator_kind {
	/* These can give a row back. */
	ACCUMULATOR_COUNT,
	ACCUMULATOR_SUM,       /* of INT, in 128 bits */
	ACCUMULATOR_EXACT_SUM, /* of FLOAT: see exact_sum.h */
	ACCUMULATOR_MOMENTS,   /* the exact sums of the values and of their squares */
	ACCUMULATOR_VARIANCE,  /* of a sampled count or sum, as a double */
	ACCUMULATOR_TREE,      /* the link to a treap of its values, which its owner keeps */
	/* These, the extremes, cannot. They come last in a state. */
	ACCUMULATOR_MIN, /* these two are kept as the greatest unsigned word, so that they start from zero */
	ACCUMULATOR_MAX,
	ACCUMULATOR_OR,
	ACCUMULATOR_TUPLE_MIN, /* a size and a tuple, for types that are not integers */
	ACCUMULATOR_TUPLE_MAX,
};

/* Places are in words. */
struct accumulator {
	enum accumulator_kind kind;
	enum type type; /* of its values */
	size_t count;   /* of the values that it has taken; 0, the weight, if every row has one */
	size_t offset, words;
};

struct state_layout {
	struct accumulator *accumulators;
	size_t count;
	size_t flags;         /* a word for its owner; or 0 */
	size_t first_extreme; /* word */
	size_t word_count;
};

/* It has flags if asked, or if some fold keeps its values. */
struct state_layout state_lay_out(struct arena *arena, const struct grouping *grouping, bool flags);

/* Some rows of a batch, each with its group's state. */
struct accumulator_rows {
	int64_t *const *states;
	size_t first, count;
	const struct vector *values; /* for moments that have `counts`, those of enum spread_part */
	const struct vector *counts; /* how many values each is the fold of; NULL if one */
	const int64_t *times;        /* how often each counts, from the row `first` on */
	bool one_state;              /* all the states are the same one, so sums can stay in registers */
	int64_t weight;              /* then, unless it has `counts`: the sum of `times` */
};

/* Only counts the values, for any kind. */
void accumulator_count(const struct accumulator *accumulator, struct accumulator_rows rows);
/* For all kinds but a tree. The weight is left to the caller. */
void accumulator_add(const struct accumulator *accumulator, struct accumulator_rows rows);

/* Each of `from` into its own of `into`. Trees and flags stay as they are. */
void states_merge(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count);
/* Takes that back, but for the extremes. */
void states_subtract(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count);
void states_merge_extremes(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count);

/* Fills in all but `watched`, and but the value of a tree. `older` is a second state whose extremes count too, or NULL.
 */
void accumulator_read(const struct accumulator *accumulator, const int64_t *state, const int64_t *older,
		      struct folded *folded);

/* The value of a COUNT or of an INT's SUM. False if that is NULL, or too large. */
static inline bool accumulator_peek(const struct accumulator *accumulator, const int64_t *state, int64_t *integer)
{
	const int64_t *sum = state + accumulator->offset;

	if (accumulator->kind == ACCUMULATOR_COUNT) {
		*integer = state[accumulator->count];
		return true;
	}
	*integer = sum[0];
	return state[accumulator->count] && sum[1] == (sum[0] < 0 ? -1 : 0);
}
