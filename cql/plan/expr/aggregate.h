/* Aggregates. Each is one table entry, which says what state (its fold) it keeps for a group, and how its value is
 * computed from that. */
#pragma once

#include "cql/plan/expr/function.h"

/* What a group keeps for an aggregate. A scan can keep those up to FOLD_OR. */
enum fold_kind {
	FOLD_COUNT,
	FOLD_SUM,
	FOLD_MIN,
	FOLD_MAX,
	FOLD_OR,
	FOLD_SPREAD,         /* the sums of the values and of their squares */
	FOLD_RANKS,          /* every value, in order */
	FOLD_SERIES,         /* nothing: a forecast works on another aggregate's values */
	FOLD_COUNT_VARIANCE, /* what sampling adds to the variance of a count */
	FOLD_SUM_VARIANCE,   /* and to that of a sum */
};

/* How a partial row gives FOLD_SPREAD the sums of its INTs and of their squares. A whole square would overflow a total.
 * So the rows are grouped by the bits of the value above its lowest SPREAD_BITS, which for a packet are seldom set. The
 * square of the lowest is summed in two halves. */
enum spread_part { SPREAD_SUM, SPREAD_UPPER_BITS, SPREAD_SQUARE_UPPER, SPREAD_SQUARE_LOWER, SPREAD_PARTS };
enum { SPREAD_BITS = 16 };

/* What a fold holds when a group is answered. */
struct folded {
	int64_t count; /* of the rows that passed the filter and had a value */
	__int128 sum;  /* of INT; it may pass 64 bits on the way to an answer that does not */
	struct value value;
	int64_t watched; /* the length of the window that was watched, in ns */
};

enum aggregate_argument {
	ARGUMENT_ANY,
	ARGUMENT_OPTIONAL, /* or `*` */
	ARGUMENT_NUMBER,
	ARGUMENT_INTEGER,
	ARGUMENT_NONE,
};

/* If its fold is a count or a sum, its value must be in proportion to that, unless it is a mean. Error bounds rely on
 * this. */
struct aggregate {
	const char *name;
	enum aggregate_argument argument;
	enum fold_kind fold;
	enum type type; /* TYPE_NULL for the argument's */
	enum unit unit; /* UNIT_NONE for the argument's */
	struct value (*finish)(const struct expr *call, const struct folded *folded, struct evaluation *evaluation);
	const char *implied; /* the column that is its argument, if it takes none */
	bool mean;           /* it is the sum over the count */
};

/* Ends with a NULL name. */
extern const struct aggregate aggregates[];
/* `pps` over rows that each say how many packets they are. */
extern const struct aggregate summed_packet_rate;

/* In any case; NULL if there is none. */
const struct aggregate *aggregate_named(const char *name);
/* The aggregate whose value is just the state of a fold, up to FOLD_OR. */
const struct aggregate *aggregate_of_fold(enum fold_kind kind);

/* For a sum or a rate: the aggregate that gives the same value if the summands are the rows' weights. Else NULL. */
const struct aggregate *aggregate_of_weights(const struct aggregate *summing);
/* Whether its value is a plain count or sum. */
bool aggregate_is_total(const struct aggregate *aggregate);

/* Adds the EXPECTED and ANOMALY calls in an expression, which may be NULL. */
void aggregate_find_series(struct compiler *compiler, const struct expr *expr, struct exprs *calls);

/* Whether a call's values for two sets of rows can be combined into its value for both. */
static inline bool aggregate_is_simple(const struct expr *call)
{
	return !call->distinct && call->aggregate->fold <= FOLD_OR;
}

/* Whether partial rows may give it the parts of enum spread_part. */
static inline bool aggregate_has_spread_parts(const struct expr *call)
{
	return !call->distinct && call->aggregate->fold == FOLD_SPREAD && call->args[0]->type == TYPE_INT &&
	       call->args[0]->sources;
}

static inline bool aggregate_is_variance(const struct expr *call)
{
	return call->aggregate->fold >= FOLD_COUNT_VARIANCE;
}

/* Whether a group keeps a small state of a fixed size for the call, so that two groups can be merged. */
bool aggregate_is_mergeable(const struct expr *call);
/* The hidden aggregate that gives the variance of a sampled COUNT or SUM. */
const struct expr *aggregate_variance_of(struct compiler *compiler, const struct expr *total);

/* `argument` and `filter` may be NULL. */
const struct expr *aggregate_call(struct compiler *compiler, struct span span, const struct aggregate *aggregate,
				  const struct expr *argument, const struct expr *filter);
