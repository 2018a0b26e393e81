#include "cql/exec/state/aggregate_state.h"

#include <sys/param.h>

#include "cql/types/tuple.h"

_Static_assert(sizeof(long double) <= 16, "a real sum takes two words");

static enum state_kind kind_of(const struct fold *fold)
{
	enum type type = fold->argument->type;
	bool integer = type != TYPE_FLOAT && type != TYPE_TEXT && type != TYPE_IP && type != TYPE_PREFIX;

	switch (fold->kind) {
	case FOLD_COUNT:
		return STATE_COUNT;
	case FOLD_SUM:
		return integer ? STATE_SUM : STATE_REAL_SUM;
	case FOLD_MIN:
		return integer ? STATE_MIN : STATE_TUPLE_MIN;
	case FOLD_MAX:
		return integer ? STATE_MAX : STATE_TUPLE_MAX;
	default:
		return STATE_OR;
	}
}

/* A TEXT's number is always known, but may have no name. */
static bool takes_every_row(const struct fold *fold)
{
	const struct expr *argument = fold->argument;

	return expr_is_true(fold->filter) &&
	       (expr_is_true(argument) ||
		(argument->type != TYPE_TEXT && argument->lowered && term_is(argument->lowered->known, 1)));
}

struct state_layout state_lay_out(struct arena *arena, const struct logical *logical, bool estimates)
{
	struct state_layout layout = { arena_new(arena, struct state_cell, logical->fold_count), logical->fold_count,
				       .word_count = 1 };
	size_t longest = 0;

	for (size_t i = 0; i < layout.count; i++) {
		const struct fold *fold = &logical->folds[i];
		struct state_cell *cell = &layout.cells[i];
		enum state_kind kind = kind_of(fold);
		size_t tuple = kind >= STATE_TUPLE_MIN ? expr_tuple_size(fold->argument) : 0;

		*cell = (struct state_cell){ kind, .type = fold->argument->type };
		cell->count = takes_every_row(fold) ? 0 : layout.word_count++;
		cell->offset = layout.word_count;
		layout.word_count += kind == STATE_COUNT ? 0 : kind <= STATE_REAL_SUM ? 2 : 1 + howmany(tuple, 8);
		if (estimates && kind <= STATE_REAL_SUM)
			cell->variance = layout.word_count++;
		longest = MAX(longest, tuple);
	}
	layout.scratch = arena_new(arena, uint8_t, longest);
	return layout;
}

static long double real_sum(const int64_t *words)
{
	long double sum;

	memcpy(&sum, words, sizeof sum);
	return sum;
}

static void add_real(int64_t *words, long double addend)
{
	long double sum = real_sum(words) + addend;

	memcpy(words, &sum, sizeof sum);
}

static void raise_word(int64_t *word, uint64_t offered)
{
	*word = (int64_t)MAX((uint64_t)*word, offered);
}

/* No tuple has a size of 0. */
static void offer_tuple(const struct state_cell *cell, int64_t *words, const uint8_t *tuple, size_t size)
{
	int order = tuple_compare(tuple, size, (const uint8_t *)(words + 1), (size_t)words[0]);

	if (!size || (words[0] && (cell->kind == STATE_TUPLE_MIN) != (order < 0)))
		return;
	words[0] = (int64_t)size;
	memcpy(words + 1, tuple, size);
}

/* Each loop serves one kind of cell, so that choosing what to do is paid for once. */
#define EACH(count) for (size_t i = 0; i < (count); i++)

void state_take_totals(const struct state_cell *cell, struct state_totals totals)
{
	size_t at = cell->offset, counted = cell->count;
	uint64_t twist = state_twist(cell);

	EACH(counted ? totals.count : 0)
		totals.states[i][counted] += totals.counts[i] * totals.scale;
	if (cell->kind == STATE_SUM)
		EACH(totals.count)
			state_add_sum(totals.states[i] + at, (__int128)totals.values[i] * totals.scale);
	else if (cell->kind == STATE_OR)
		EACH(totals.count)
			totals.states[i][at] |= totals.values[i];
	else if (cell->kind != STATE_COUNT)
		EACH(totals.count)
			raise_word(totals.states[i] + at, totals.counts[i] ? (uint64_t)totals.values[i] ^ twist : 0);
}

void state_take_value(const struct state_layout *layout, size_t fold, int64_t *state, const struct value *value,
		      int64_t weight)
{
	const struct state_cell *cell = &layout->cells[fold];
	int64_t *words = state + cell->offset;

	if (value->type == TYPE_NULL)
		return;
	if (cell->count)
		state[cell->count] += weight;
	if (cell->kind == STATE_SUM)
		state_add_sum(words, (__int128)value->integer * weight);
	else if (cell->kind == STATE_REAL_SUM)
		add_real(words, (long double)value->real * weight);
	else if (cell->kind >= STATE_TUPLE_MIN)
		offer_tuple(cell, words, layout->scratch,
			    (size_t)(tuple_put(layout->scratch, value) - layout->scratch));
	else if (cell->kind == STATE_OR)
		*words |= value->integer;
	else if (cell->kind != STATE_COUNT)
		raise_word(words, (uint64_t)value->integer ^ state_twist(cell));
}

static inline __attribute__((always_inline)) void merge(const struct state_layout *layout, int64_t *const *into,
							const int64_t *const *from, size_t count)
{
	EACH(count)
		into[i][0] += from[i][0];
	for (size_t fold = 0; fold < layout->count; fold++) {
		const struct state_cell cell = layout->cells[fold];
		size_t at = cell.offset;

		EACH(cell.count ? count : 0)
			into[i][cell.count] += from[i][cell.count];
		EACH(cell.variance ? count : 0)
			state_add_variance(&cell, into[i], state_variance(&cell, from[i]));
		if (cell.kind == STATE_SUM)
			EACH(count)
				state_add_sum(into[i] + at, state_sum(from[i] + at));
		else if (cell.kind == STATE_REAL_SUM)
			EACH(count)
				add_real(into[i] + at, real_sum(from[i] + at));
		else if (cell.kind >= STATE_TUPLE_MIN)
			EACH(count)
				offer_tuple(&cell, into[i] + at, (const uint8_t *)(from[i] + at + 1),
					    (size_t)from[i][at]);
		else if (cell.kind == STATE_OR)
			EACH(count)
				into[i][at] |= from[i][at];
		else if (cell.kind != STATE_COUNT)
			EACH(count)
				raise_word(into[i] + at, (uint64_t)from[i][at]);
	}
}

void state_merge_all(const struct state_layout *layout, int64_t *const *into, int64_t *const *from, size_t count)
{
	merge(layout, into, (const int64_t *const *)from, count);
}

void state_merge(const struct state_layout *layout, int64_t *into, const int64_t *from)
{
	merge(layout, &into, &from, 1);
}

void state_read(const struct state_cell *cell, const int64_t *state, struct folded *folded)
{
	const int64_t *words = state + cell->offset;

	folded->count = state[cell->count];
	folded->sum = 0;
	folded->value = (struct value){ 0 };
	if (!folded->count || cell->kind == STATE_COUNT)
		return;
	if (cell->kind == STATE_SUM)
		folded->sum = state_sum(words);
	else if (cell->kind == STATE_REAL_SUM)
		folded->value = value_real((double)real_sum(words));
	else if (cell->kind == STATE_OR)
		folded->value = value_integer(cell->type, *words);
	else if (cell->kind < STATE_TUPLE_MIN)
		folded->value = value_integer(cell->type, (int64_t)((uint64_t)*words ^ state_twist(cell)));
	else if (*words) /* rows that lost their keys have a weight and no value */
		tuple_get((const uint8_t *)(words + 1), &folded->value);
}
