#include "cql/types/shortest_decimal.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEXT_SIZE = 32 };

static struct decimal rounded(double real, int precision)
{
	struct decimal decimal = { 0 };
	char text[TEXT_SIZE];
	const char *at = text;

	snprintf(text, sizeof text, "%.*e", precision - 1, real);
	for (; *at != 'e'; at++)
		if (isdigit((unsigned char)*at))
			decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
	decimal.exponent = (int)strtol(at + 1, NULL, 10) - (precision - 1);
	return decimal;
}

static bool reads_as(struct decimal decimal, double real)
{
	char text[TEXT_SIZE];

	snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
	return strtod(text, NULL) == real;
}

/* A normal double preserves any decimal of DBL_DIG digits, so the search starts there. */
static struct decimal search_with_libc(double real)
{
	int unused;
	bool power_of_two = frexp(real, &unused) == 0.5;

	for (int precision = real < DBL_MIN ? 1 : DBL_DIG; precision < DBL_DECIMAL_DIG; precision++) {
		struct decimal decimal = rounded(real, precision);

		if (reads_as(decimal, real))
			return decimal;
		/* Doubles are twice as far apart above a power of two, so the farther neighbour may still read back. */
		decimal.digits++;
		if (power_of_two && reads_as(decimal, real))
			return decimal;
	}
	return rounded(real, DBL_DECIMAL_DIG);
}

/* The same search, ten times as fast, where the double times a power of ten is exact in 128 bits. In this range every
 * power of two has at most DBL_DIG digits or is whole, and no point halfway between two doubles has so few as
 * DBL_DECIMAL_DIG, so neither needs care. */
static struct decimal search_with_integers(double real)
{
	int exponent, decimals = 0;
	uint64_t mantissa = (uint64_t)(frexp(real, &exponent) * 0x1p53);
	int shift = DBL_MANT_DIG - exponent;
	/* In units of 2^-shift, after scaling by 10^decimals: 1, and the distance to the next double. */
	unsigned __int128 one = (unsigned __int128)1 << shift, spacing = 1;

	for (; mantissa * spacing >> shift < UINT64_C(100000000000000); decimals++) /* until it has DBL_DIG digits */
		spacing *= 10;
	for (;; decimals++, spacing *= 10) {
		unsigned __int128 scaled = mantissa * spacing, rest = scaled & (one - 1);
		uint64_t digits = (uint64_t)(scaled >> shift);
		bool up = 2 * rest + (digits & 1) > one;

		if (2 * (up ? one - rest : rest) < spacing)
			return (struct decimal){ .digits = digits + up, .exponent = -decimals };
	}
}

struct decimal shortest_decimal(double real)
{
	return real >= 1e-5 && real < 0x1p52 ? search_with_integers(real) : search_with_libc(real);
}
