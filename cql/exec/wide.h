/* Sums of FLOATs in about 106 bits, as a pair of doubles. Taking a large value out again then leaves the small ones. */
#pragma once

#include <math.h>
#include <stdint.h>

struct wide {
	double high, low;
};

static inline struct wide wide_of_sum(double a, double b)
{
	double sum = a + b, part = sum - a;

	return (struct wide){ sum, (a - (sum - part)) + (b - part) };
}

static inline struct wide wide_of_integer(int64_t integer)
{
	return wide_of_sum((double)(integer >> 32) * 0x1p32, (double)(integer & UINT32_MAX));
}

static inline struct wide wide_add(struct wide a, struct wide b)
{
	struct wide high = wide_of_sum(a.high, b.high), low = wide_of_sum(a.low, b.low);

	high = wide_of_sum(high.high, high.low + low.high);
	return wide_of_sum(high.high, high.low + low.low);
}

static inline struct wide wide_multiply(struct wide a, struct wide b)
{
	double product = a.high * b.high;

	return wide_of_sum(product, fma(a.high, b.high, -product) + a.high * b.low + a.low * b.high);
}

static inline struct wide wide_scale(struct wide a, int64_t factor)
{
	return factor == 1    ? a
	       : factor == -1 ? (struct wide){ -a.high, -a.low }
			      : wide_multiply(a, wide_of_integer(factor));
}
