/* An expression translated into terms, which have no NULL and are 64 bits wide. So it takes one term for whether it is
 * NULL, and several for an address. */
#pragma once

#include "cql/plan/scan/term.h"
#include "cql/types/value.h"

/* An IP or PREFIX takes all the words: four of its address as they lie in memory, then these. Other types take one. */
enum { WORD_IPV6 = 4, WORD_BITS, LOWERED_WORDS };

struct lowered {
	const struct term *known; /* 1 if the value is not NULL; else the words mean nothing */
	const struct term *words[LOWERED_WORDS];
	const struct term *no; /* for a BOOL: 1 if it is FALSE. Its word is 1 if it is TRUE. */
};

static inline size_t lowered_word_count(enum type type)
{
	return type == TYPE_IP || type == TYPE_PREFIX ? LOWERED_WORDS : 1;
}

struct lowered lowered_constant(struct arena *arena, const struct value *value);
/* A BOOL that is `test`, or NULL where `known` is 0. */
struct lowered lowered_test(struct arena *arena, const struct term *known, const struct term *test);
/* A BOOL that is TRUE where `yes` is 1, FALSE where `no` is, and else NULL. */
struct lowered lowered_bool(struct arena *arena, const struct term *yes, const struct term *no);
/* `a` where the condition holds, else `b`. */
struct lowered lowered_choose(struct arena *arena, enum type type, const struct term *condition,
			      const struct lowered *a, const struct lowered *b);
/* Whether two values that are not NULL are equal. */
const struct term *lowered_same(struct arena *arena, enum type type, const struct lowered *a, const struct lowered *b);
