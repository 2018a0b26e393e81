#include "cql/exec/state/accumulator.h"

#include <sys/param.h>

#include "cql/exec/state/exact_sum.h"
#include "cql/exec/unit_weights.h"
#include "cql/types/tuple.h"

enum { TUPLE_WORDS = 1 + howmany(TUPLE_VALUE_SIZE, 8) }; /* with its size; it is never a TEXT */

static enum accumulator_kind kind_of(const struct expr *call, bool only_gains)
{
	enum type type = call->args[0]->type;
	bool integer = type != TYPE_FLOAT && !type_is_wide(type);

	switch (call->aggregate->fold) {
	case FOLD_COUNT:
		return ACCUMULATOR_COUNT;
	case FOLD_SUM:
		return type == TYPE_FLOAT ? ACCUMULATOR_EXACT_SUM : ACCUMULATOR_SUM;
	case FOLD_SPREAD:
		return ACCUMULATOR_MOMENTS;
	case FOLD_COUNT_VARIANCE:
	case FOLD_SUM_VARIANCE:
		return ACCUMULATOR_VARIANCE;
	default:
		break;
	}
	if (!only_gains || !aggregate_is_mergeable(call))
		return ACCUMULATOR_TREE;
	if (call->aggregate->fold == FOLD_MIN)
		return integer ? ACCUMULATOR_MIN : ACCUMULATOR_TUPLE_MIN;
	if (call->aggregate->fold == FOLD_MAX)
		return integer ? ACCUMULATOR_MAX : ACCUMULATOR_TUPLE_MAX;
	return ACCUMULATOR_OR;
}

static size_t words_of(enum accumulator_kind kind, const struct expr *argument)
{
	if (kind == ACCUMULATOR_SUM || kind == ACCUMULATOR_EXACT_SUM)
		return exact_sum_words(argument->type);
	if (kind == ACCUMULATOR_MOMENTS)
		return exact_sum_words(argument->type) + exact_square_words(argument->type);
	return kind >= ACCUMULATOR_TUPLE_MIN ? TUPLE_WORDS : kind != ACCUMULATOR_COUNT;
}

/* Whether the fold has a value from just the rows that weigh. */
static bool takes_every_row(const struct grouping *grouping, size_t fold)
{
	bool every = !grouping->folds.items[fold]->distinct;

	for (const struct group_input *group_input = grouping->group_inputs;
	     group_input < grouping->group_inputs + grouping->group_input_count; group_input++) {
		const struct fold_input *fold_input = &group_input->fold_inputs[fold];

		every &= !fold_input->values.count
				 ? !group_input->counts_rows
				 : group_input->counts_rows && !fold_input->filter && !fold_input->count &&
					   (fold_input->rows || expr_is_true(fold_input->values.items[0]));
	}
	return every;
}

struct state_layout state_lay_out(struct arena *arena, const struct grouping *grouping, bool flags)
{
	struct state_layout layout = { .accumulators = arena_new(arena, struct accumulator, grouping->folds.count),
				       .count = grouping->folds.count,
				       .word_count = 1 };

	for (size_t i = 0; i < layout.count; i++) {
		const struct expr *call = grouping->folds.items[i];
		enum accumulator_kind kind = kind_of(call, grouping->append_only);
		bool counted = kind != ACCUMULATOR_VARIANCE && !takes_every_row(grouping, i);

		layout.accumulators[i] = (struct accumulator){ .kind = kind,
							       .type = call->args[0]->type,
							       .count = counted ? layout.word_count++ : 0,
							       .words = words_of(kind, call->args[0]) };
		flags |= call->distinct || kind == ACCUMULATOR_TREE;
	}
	layout.flags = flags ? layout.word_count++ : 0;
	for (int extremes = 0; extremes < 2; extremes++) {
		layout.first_extreme = layout.word_count;
		for (struct accumulator *item = layout.accumulators; item < layout.accumulators + layout.count;
		     item++) {
			if ((item->kind >= ACCUMULATOR_MIN) != extremes)
				continue;
			item->offset = layout.word_count;
			layout.word_count += item->words;
		}
	}
	return layout;
}

static unsigned __int128 sum_of(const int64_t *words)
{
	return (unsigned __int128)(uint64_t)words[1] << 64 | (uint64_t)words[0];
}

static void add_sum(int64_t *words, unsigned __int128 addend)
{
	addend += sum_of(words);
	words[0] = (int64_t)addend;
	words[1] = (int64_t)(addend >> 64);
}

static double real_of(int64_t word)
{
	return value_integer(TYPE_FLOAT, word).real;
}

static void add_real(int64_t *word, double addend)
{
	*word = value_real(real_of(*word) + addend).integer;
}

/* What the word of a MIN or a MAX is XORed with. */
static uint64_t twist_of(const struct accumulator *accumulator)
{
	return accumulator->kind == ACCUMULATOR_MIN ? INT64_MAX : (uint64_t)INT64_MIN;
}

static void raise_word(int64_t *word, uint64_t offered)
{
	*word = (int64_t)MAX((uint64_t)*word, offered);
}

/* A size of 0 is no tuple. */
static bool beats(const struct accumulator *accumulator, const int64_t *offered, const int64_t *held)
{
	int order = tuple_compare((const uint8_t *)(offered + 1), (size_t)offered[0], (const uint8_t *)(held + 1),
				  (size_t)held[0]);

	return offered[0] && (!held[0] || (accumulator->kind == ACCUMULATOR_TUPLE_MIN) == (order < 0));
}

static void offer_tuple(const struct accumulator *accumulator, int64_t *held, const int64_t *offered)
{
	if (beats(accumulator, offered, held))
		memcpy(held, offered, sizeof *held + (size_t)offered[0]);
}

static void offer_value(const struct accumulator *accumulator, int64_t *words, struct value value)
{
	int64_t offered[TUPLE_WORDS];

	offered[0] = tuple_put((uint8_t *)(offered + 1), &value) - (uint8_t *)(offered + 1);
	offer_tuple(accumulator, words, offered);
}

/* With u for the upper bits in their place, and l for the rest: (u + l)^2 = l^2 + u * (2 * (u + l) - u). */
static void add_spread_parts(const struct accumulator *accumulator, struct accumulator_rows rows)
{
	for (size_t i = 0, row = rows.first; i < rows.count; i++, row++) {
		int64_t *words = rows.states[i] + accumulator->offset;
		__int128 sum = rows.values[SPREAD_SUM].integers[row];
		__int128 upper = (__int128)rows.values[SPREAD_UPPER_BITS].integers[row] << SPREAD_BITS;
		__int128 squares = ((__int128)rows.values[SPREAD_SQUARE_UPPER].integers[row] << SPREAD_BITS) +
				   rows.values[SPREAD_SQUARE_LOWER].integers[row] +
				   upper * (2 * sum - upper * rows.counts->integers[row]);

		add_sum(words, (unsigned __int128)(sum * rows.times[i]));
		exact_add_squared((uint64_t *)words + exact_sum_words(TYPE_INT), (unsigned __int128)squares,
				  rows.times[i]);
	}
}

/* Each loop serves one kind, so that choosing what to do is paid for once. */
#define EACH(count) for (size_t i = 0; i < (count); i++)

void accumulator_count(const struct accumulator *accumulator, struct accumulator_rows rows)
{
	const bool *nulls = rows.values->nulls + rows.first;
	size_t counted = accumulator->count;

	if (counted && rows.one_state && !rows.counts && !memchr(nulls, true, rows.count))
		rows.states[0][counted] += rows.weight;
	else if (counted && rows.counts)
		EACH(rows.count)
			rows.states[i][counted] += nulls[i] ? 0 : rows.counts->integers[rows.first + i] * rows.times[i];
	else if (counted)
		EACH(rows.count)
			rows.states[i][counted] += nulls[i] ? 0 : rows.times[i];
}

static unsigned __int128 weighted_sum(const int64_t *integers, const int64_t *times, size_t count)
{
	int64_t unit = unit_of_weights(times);
	unsigned __int128 sum = 0;

	if (!unit) {
		EACH(count)
			sum += (unsigned __int128)((__int128)integers[i] * times[i]);
		return sum;
	}
#pragma GCC unroll 4
	EACH(count)
		sum += (unsigned __int128)integers[i];
	return unit < 0 ? -sum : sum;
}

void accumulator_add(const struct accumulator *accumulator, struct accumulator_rows rows)
{
	size_t at = accumulator->offset;
	const bool *nulls = rows.values->nulls + rows.first;
	const int64_t *integers = rows.values->integers + rows.first;
	uint64_t twist = twist_of(accumulator);

	if (rows.values->type == TYPE_NULL)
		return;
	accumulator_count(accumulator, rows);
	if (accumulator->kind == ACCUMULATOR_SUM && rows.one_state)
		add_sum(rows.states[0] + at, weighted_sum(integers, rows.times, rows.count));
	else if (accumulator->kind == ACCUMULATOR_SUM)
		EACH(rows.count)
			add_sum(rows.states[i] + at, (unsigned __int128)((__int128)integers[i] * rows.times[i]));
	else if (accumulator->kind == ACCUMULATOR_MIN || accumulator->kind == ACCUMULATOR_MAX)
		EACH(rows.count)
			raise_word(rows.states[i] + at, nulls[i] ? 0 : (uint64_t)integers[i] ^ twist);
	else if (accumulator->kind == ACCUMULATOR_OR)
		EACH(rows.count)
			rows.states[i][at] |= integers[i];
	else if (accumulator->kind == ACCUMULATOR_VARIANCE)
		EACH(rows.count)
			add_real(rows.states[i] + at, real_of(integers[i]) * (double)rows.times[i]);
	else if (accumulator->kind == ACCUMULATOR_MOMENTS && rows.counts)
		add_spread_parts(accumulator, rows);
	else if (accumulator->kind == ACCUMULATOR_MOMENTS || accumulator->kind == ACCUMULATOR_EXACT_SUM)
		exact_add_all(rows.states, at, accumulator->kind == ACCUMULATOR_MOMENTS, rows.values->type, integers,
			      rows.times, rows.count);
	else if (accumulator->kind != ACCUMULATOR_COUNT)
		EACH(rows.count)
			if (!nulls[i] && rows.times[i])
				offer_value(accumulator, rows.states[i] + at, vector_get(rows.values, rows.first + i));
}

static inline __attribute__((always_inline)) void combine(const struct state_layout *layout, int64_t *const *into,
							  int64_t *const *from, size_t count, int64_t sign)
{
	EACH(count)
		into[i][0] += sign * from[i][0];
	for (size_t fold = 0; fold < layout->count; fold++) {
		const struct accumulator item = layout->accumulators[fold];
		size_t at = item.offset, sum = exact_sum_words(item.type);

		EACH(item.count ? count : 0)
			into[i][item.count] += sign * from[i][item.count];
		if (item.kind == ACCUMULATOR_SUM)
			EACH(count)
				add_sum(into[i] + at, sign < 0 ? -sum_of(from[i] + at) : sum_of(from[i] + at));
		else if (item.kind == ACCUMULATOR_VARIANCE)
			EACH(count)
				add_real(into[i] + at, (double)sign * real_of(from[i][at]));
		else if (item.kind == ACCUMULATOR_EXACT_SUM || item.kind == ACCUMULATOR_MOMENTS)
			EACH(count) {
				exact_merge((uint64_t *)into[i] + at, (uint64_t *)from[i] + at, sum, sign < 0);
				exact_merge((uint64_t *)into[i] + at + sum, (uint64_t *)from[i] + at + sum,
					    item.words - sum, sign < 0);
			}
	}
}

void states_merge_extremes(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count)
{
	for (size_t fold = 0; fold < layout->count; fold++) {
		const struct accumulator item = layout->accumulators[fold];

		if (item.kind >= ACCUMULATOR_TUPLE_MIN)
			EACH(count)
				offer_tuple(&item, into[i] + item.offset, from[i] + item.offset);
		else if (item.kind == ACCUMULATOR_OR)
			EACH(count)
				into[i][item.offset] |= from[i][item.offset];
		else if (item.kind >= ACCUMULATOR_MIN)
			EACH(count)
				raise_word(into[i] + item.offset, (uint64_t)from[i][item.offset]);
	}
}

void states_merge(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count)
{
	combine(layout, into, from, count, 1);
	states_merge_extremes(layout, into, from, count);
}

void states_subtract(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count)
{
	combine(layout, into, from, count, -1);
}

static struct value read_extreme(const struct accumulator *accumulator, const int64_t *words, const int64_t *older)
{
	struct value value = { 0 };

	if (accumulator->kind == ACCUMULATOR_OR)
		return value_integer(TYPE_INT, *words | *older);
	if (accumulator->kind < ACCUMULATOR_TUPLE_MIN)
		return value_integer(accumulator->type,
				     (int64_t)(MAX((uint64_t)*words, (uint64_t)*older) ^ twist_of(accumulator)));
	words = beats(accumulator, older, words) ? older : words;
	if (*words) /* rows that lost their keys have a weight and no value */
		tuple_get((const uint8_t *)(words + 1), &value);
	return value;
}

void accumulator_read(const struct accumulator *accumulator, const int64_t *state, const int64_t *older,
		      struct folded *folded)
{
	const int64_t *words = state + accumulator->offset;
	const uint64_t *sum = (const uint64_t *)words;
	enum accumulator_kind kind = accumulator->kind;

	*folded = (struct folded){ .count = state[accumulator->count], .watched = folded->watched };
	if (!folded->count)
		return;
	if (kind == ACCUMULATOR_SUM)
		folded->sum = (__int128)sum_of(words);
	else if (kind == ACCUMULATOR_EXACT_SUM)
		folded->value = value_real(exact_sum(sum, accumulator->type));
	else if (kind == ACCUMULATOR_MOMENTS && folded->count > 1)
		folded->value = value_real(exact_deviation(sum, sum + exact_sum_words(accumulator->type),
							   accumulator->type, folded->count));
	else if (kind == ACCUMULATOR_VARIANCE && real_of(*words) > 0) /* else NULL, which takes less room in a row */
		folded->value = value_real(real_of(*words));
	else if (kind >= ACCUMULATOR_MIN)
		folded->value = read_extreme(accumulator, words, older ? older + accumulator->offset : words);
}
