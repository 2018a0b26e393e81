#include "cql/exec/state/exact_sum.h"

#include <math.h>
#include <string.h>

enum { MOST_WORDS = 68, FLOAT_UNIT = -1074, FRACTION_BITS = 52 };

typedef unsigned __int128 uint128_t;

/* A number as ±(magnitude << shift) units. */
struct parts {
	uint64_t magnitude;
	unsigned shift;
	bool negative;
};

static uint64_t magnitude_of(int64_t integer)
{
	return integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
}

static struct parts split(const struct value *value)
{
	uint64_t bits = (uint64_t)value->integer, one = UINT64_C(1) << FRACTION_BITS;
	unsigned exponent = (bits >> FRACTION_BITS) & 0x7ff;

	if (value->type != TYPE_FLOAT)
		return (struct parts){ .magnitude = magnitude_of(value->integer),
				       .shift = 0,
				       .negative = value->integer < 0 };
	return (struct parts){ .magnitude = bits % one + (exponent ? one : 0),
			       .shift = exponent ? exponent - 1 : 0,
			       .negative = value->integer < 0 };
}

static void add_word(uint64_t *words, size_t count, size_t at, uint64_t word, bool subtract)
{
	for (; word && at < count; at++)
		word = subtract ? __builtin_sub_overflow(words[at], word, &words[at])
				: __builtin_add_overflow(words[at], word, &words[at]);
}

/* Subtracting is adding the complement and one. Beyond the product's three words, that changes nothing unless they
 * borrow. */
static inline void add_product(uint64_t *words, size_t count, size_t shift, uint64_t a, uint64_t b, bool subtract)
{
	uint128_t product = (uint128_t)a * b, shifted = product << shift % 64, carry = subtract;
	const uint64_t parts[] = { (uint64_t)shifted, (uint64_t)(shifted >> 64),
				   (uint64_t)(product >> 64 >> (64 - shift % 64)) };
	size_t at = shift / 64;

#pragma GCC unroll 3
	for (size_t i = 0; i < 3; i++, at++) {
		if (at >= count)
			return;
		carry += (uint128_t)words[at] + (parts[i] ^ -(uint64_t)subtract);
		words[at] = (uint64_t)carry;
		carry >>= 64;
	}
	add_word(words, count, at, carry != subtract, subtract);
}

void exact_add(uint64_t *sum, const struct value *value, int64_t weight)
{
	struct parts parts = split(value);

	add_product(sum, exact_sum_words(value->type), parts.shift, parts.magnitude, magnitude_of(weight),
		    parts.negative != (weight < 0));
}

void exact_merge(uint64_t *sum, const uint64_t *other, size_t words, bool subtract)
{
	for (size_t i = 0; i < words; i++)
		add_word(sum, words, i, other[i], subtract);
}

static inline void add_wide(uint64_t *words, size_t count, size_t shift, uint128_t addend, int64_t weight)
{
	add_product(words, count, shift, (uint64_t)addend, magnitude_of(weight), weight < 0);
	if (addend >> 64)
		add_product(words, count, shift + 64, (uint64_t)(addend >> 64), magnitude_of(weight), weight < 0);
}

void exact_add_squared(uint64_t *squares, unsigned __int128 addend, int64_t weight)
{
	add_wide(squares, exact_square_words(TYPE_INT), 0, addend, weight);
}

static inline __attribute__((always_inline)) void prefetch_words(const int64_t *words, size_t count)
{
	__builtin_prefetch(words);
	__builtin_prefetch(words + count - 1);
}

static inline __attribute__((always_inline)) void add_all(int64_t *const *states, size_t offset, bool with_squares,
							  enum type type, const int64_t *values, const int64_t *weights,
							  size_t count)
{
	for (size_t i = 0; type == TYPE_FLOAT && i < count; i++) { /* such a sum is many cache lines long */
		size_t shift = split(&(struct value){ .type = type, .integer = values[i] }).shift;

		prefetch_words(states[i] + offset + shift / 64, 3);
		if (with_squares)
			prefetch_words(states[i] + offset + exact_sum_words(type) + 2 * shift / 64, 4);
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t *sum = (uint64_t *)states[i] + offset;
		struct value value = value_integer(type, values[i]);
		struct parts parts = split(&value);

		exact_add(sum, &value, weights[i]);
		if (with_squares)
			add_wide(sum + exact_sum_words(type), exact_square_words(type), 2 * (size_t)parts.shift,
				 (uint128_t)parts.magnitude * parts.magnitude, weights[i]);
	}
}

__attribute__((flatten)) void exact_add_all(int64_t *const *states, size_t offset, bool with_squares, enum type type,
					    const int64_t *values, const int64_t *weights, size_t count)
{
	if (type == TYPE_FLOAT)
		add_all(states, offset, with_squares, TYPE_FLOAT, values, weights, count);
	else
		add_all(states, offset, with_squares, TYPE_INT, values, weights, count);
}

/* Returns whether the number was negative. `magnitude` must be zeroed. */
static bool take_magnitude(uint64_t *magnitude, const uint64_t *words, size_t count)
{
	bool negative = words[count - 1] >> 63;

	for (size_t i = 0; i < count; i++)
		magnitude[i] = negative ? ~words[i] : words[i];
	add_word(magnitude, count, 0, negative, false);
	return negative;
}

static long double approximate(const uint64_t *words, size_t count, int unit)
{
	while (count > 2 && !words[count - 1])
		count--;
	return ldexpl((long double)((uint128_t)words[count - 1] << 64 | words[count - 2]),
		      64 * ((int)count - 2) + unit);
}

/* Rounds to the nearest double. To avoid rounding twice, the top 64 bits are truncated, and the lowest of them is set
 * if any later bit is (a sticky bit). */
static double nearest(const uint64_t *words, size_t count, int unit)
{
	while (count > 2 && !words[count - 1])
		count--;

	int excess = words[count - 1] ? 64 - __builtin_clzll(words[count - 1]) : 0;
	uint128_t top = (uint128_t)words[count - 1] << 64 | words[count - 2];
	bool inexact = top >> excess << excess != top;

	for (size_t i = 0; i + 2 < count; i++)
		inexact |= words[i] != 0;
	return (double)ldexpl((uint64_t)(top >> excess) | inexact, 64 * ((int)count - 2) + excess + unit);
}

double exact_sum(const uint64_t *sum, enum type type)
{
	uint64_t magnitude[MOST_WORDS] = { 0 };
	bool negative = take_magnitude(magnitude, sum, exact_sum_words(type));
	double real = nearest(magnitude, exact_sum_words(type), type == TYPE_FLOAT ? FLOAT_UNIT : 0);

	return negative ? -real : real;
}

double exact_deviation(const uint64_t *sum, const uint64_t *squares, enum type type, int64_t count)
{
	uint64_t magnitude[MOST_WORDS] = { 0 }, spread[MOST_WORDS] = { 0 }; /* count * squares - sum * sum */
	size_t words = exact_sum_words(type);

	take_magnitude(magnitude, sum, words);
	for (size_t i = 0; i < exact_square_words(type); i++)
		if (squares[i])
			add_product(spread, 2 * words, 64 * i, squares[i], (uint64_t)count, false);
	for (size_t i = 0; i < words; i++)
		for (size_t j = 0; magnitude[i] && j < words; j++)
			if (magnitude[j])
				add_product(spread, 2 * words, 64 * (i + j), magnitude[i], magnitude[j], true);
	return (double)sqrtl(approximate(spread, 2 * words, type == TYPE_FLOAT ? 2 * FLOAT_UNIT : 0) /
			     (long double)count / (long double)(count - 1));
}
