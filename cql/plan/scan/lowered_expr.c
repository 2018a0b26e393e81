#include "cql/plan/scan/lowered_expr.h"

#include <string.h>

struct lowered lowered_constant(struct arena *arena, const struct value *value)
{
	const struct term *zero = term_constant(arena, 0);
	struct lowered lowered = {
		.known = term_constant(arena, value->type != TYPE_NULL),
		.words = { zero, zero, zero, zero, zero, zero },
		.no = term_constant(arena, value->type == TYPE_BOOL && !value->integer),
	};
	uint32_t words[4];

	if (lowered_word_count(value->type) == 1) {
		if (value->type != TYPE_NULL)
			lowered.words[0] = term_constant(arena, value->integer);
		return lowered;
	}
	memcpy(words, value->address, sizeof words);
	for (size_t i = 0; i < LENGTH(words); i++)
		lowered.words[i] = term_constant(arena, words[i]);
	lowered.words[WORD_IPV6] = term_constant(arena, value->ipv6);
	lowered.words[WORD_BITS] = term_constant(arena, value->bits);
	return lowered;
}

struct lowered lowered_test(struct arena *arena, const struct term *known, const struct term *test)
{
	return (struct lowered){ .known = known,
				 .words = { term_binary(arena, TERM_BOTH, known, test) },
				 .no = term_binary(arena, TERM_BOTH, known, term_not(arena, test)) };
}

struct lowered lowered_bool(struct arena *arena, const struct term *yes, const struct term *no)
{
	return (struct lowered){ .known = term_binary(arena, TERM_EITHER, yes, no), .words = { yes }, .no = no };
}

struct lowered lowered_choose(struct arena *arena, enum type type, const struct term *condition,
			      const struct lowered *a, const struct lowered *b)
{
	struct lowered chosen = { .known = term_select(arena, condition, a->known, b->known) };

	for (size_t i = 0; i < lowered_word_count(type); i++)
		chosen.words[i] = term_select(arena, condition, a->words[i], b->words[i]);
	if (type == TYPE_BOOL)
		chosen.no = term_select(arena, condition, a->no, b->no);
	return chosen;
}

const struct term *lowered_same(struct arena *arena, enum type type, const struct lowered *a, const struct lowered *b)
{
	const struct term *same = term_constant(arena, 1);

	for (size_t i = 0; i < lowered_word_count(type); i++)
		if (i != WORD_BITS || type != TYPE_IP) /* an IP's length follows from its family */
			same = term_binary(arena, TERM_BOTH, same,
					   term_binary(arena, TERM_EQUAL, a->words[i], b->words[i]));
	return same;
}
