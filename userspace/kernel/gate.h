/* A gate is the program array through which hooks of one kind reach the generated program. */
#pragma once

#include "cql/emit/program.h"
#include "userspace/kernel/runtime.h"

/* XDP, and tc for each link and direction. */
enum { GATE_COUNT = 5 };

static inline size_t gate_number(struct variant variant)
{
	return variant.xdp ? 0 : 1 + 2 * (variant.link == LINK_IP) + (variant.direction == DIRECTION_OUT);
}

static inline struct variant gate_variant(size_t number)
{
	return (struct variant){ !number, number > 2 ? LINK_IP : LINK_ETHERNET,
				 number && number % 2 == 0 ? DIRECTION_OUT : DIRECTION_IN };
}

/* A descriptor, or -1. With a runtime it is the pinned one, which whoever comes first makes; with NULL, a private one.
 */
int gate_open(const struct runtime *runtime, size_t number, struct error *error);
/* The pinned one if there is one, or a negative errno. */
int gate_find(const struct runtime *runtime, size_t number);
