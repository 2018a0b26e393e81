/* The shortest decimal that reads back as a given double. */
#pragma once

#include <stdint.h>

/* digits * 10^exponent */
struct decimal {
	uint64_t digits;
	int exponent;
};

/* `real` is finite and above 0. The digits may end in zeros. Of two that are as short, it is the nearer. */
struct decimal shortest_decimal(double real);
