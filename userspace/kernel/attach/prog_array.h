/* A program array is the program array through which hooks of one kind reach the generated program. */
#pragma once

#include "cql/emit/program.h"
#include "userspace/kernel/bpffs.h"

/* XDP, and tc for each link and direction. */
enum { PROG_ARRAY_COUNT = 7 };

static inline size_t prog_array_number(struct program_target target)
{
	size_t link = target.link == LINK_TUNNEL ? 2 : target.link == LINK_IP;

	return target.xdp ? 0 : 1 + 2 * link + (target.direction == DIRECTION_OUT);
}

static inline struct program_target prog_array_variant(size_t number)
{
	static const enum link links[] = { LINK_ETHERNET, LINK_IP, LINK_TUNNEL };

	return (struct program_target){ .xdp = !number,
					.link = links[number ? (number - 1) / 2 : 0],
					.direction = number && number % 2 == 0 ? DIRECTION_OUT : DIRECTION_IN };
}

/* A descriptor, or -1. With a runtime it is the pinned one, which whoever comes first makes; with NULL, a private one.
 */
int prog_array_open(const struct bpffs *bpffs, size_t number, struct error *error);
/* The pinned one if there is one, or a negative errno. */
int prog_array_find(const struct bpffs *bpffs, size_t number);
