/* An expression as terms: this is where NULL and the wide types are taken apart for the lower half. */
#pragma once

#include "cql/plan/scan/term.h"
#include "cql/types/value.h"

/* An IP or PREFIX takes all the words: four of its address as they lie in memory, then these. Other types take one. */
enum { WORD_IPV6 = 4, WORD_BITS, LOWERED_WORDS };

struct lowered {
	const struct term *known; /* not NULL; where it is 0, the words mean nothing */
	const struct term *words[LOWERED_WORDS];
	const struct term *no; /* a BOOL is FALSE; its word is 1 only where it is TRUE */
};

static inline size_t lowered_word_count(enum type type)
{
	return type == TYPE_IP || type == TYPE_PREFIX ? LOWERED_WORDS : 1;
}

struct lowered lowered_constant(struct arena *arena, const struct value *value);
/* A BOOL that is `test` where it is known. */
struct lowered lowered_test(struct arena *arena, const struct term *known, const struct term *test);
/* A BOOL that is NULL where it is neither. */
struct lowered lowered_verdict(struct arena *arena, const struct term *yes, const struct term *no);
/* `a` where the condition holds, else `b`. */
struct lowered lowered_choose(struct arena *arena, enum type type, const struct term *condition,
			      const struct lowered *a, const struct lowered *b);
/* Whether two known values are equal. */
const struct term *lowered_same(struct arena *arena, enum type type, const struct lowered *a, const struct lowered *b);
