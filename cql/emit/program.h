/* The BPF back end: lower halves in, the functions of one hook's program out. */
#pragma once

#include "cql/emit/program_type.h"
#include "cql/plan/scan/lower.h"

/* Where a table lies in its counter's array. */
struct table_place {
	uint32_t offset; /* of its stripes, which its slots follow */
	uint32_t slot_count;
};

/* One lower half and its tables, one for each layout. */
struct counter_spec {
	const struct lower *lower;
	const struct layouts *layouts;
	bool paned;
	struct table_place places[2];
	bool crowded; /* some CPU has more keys than its cache holds, so packets queue for their slots */
};

/* The frames that a program is made for. */
struct program_target {
	bool xdp; /* else tc */
	enum link link;
	enum direction direction;
};

static inline struct program_target program_ethernet_ingress(const struct program_type *type)
{
	return (struct program_target){ .xdp = type == &xdp_program_type,
					.link = LINK_ETHERNET,
					.direction = DIRECTION_IN };
}

struct program_spec {
	struct program_target target;
	uint32_t stripe_count;
	const struct counter_spec *counters; /* their arrays are maps MAP_FIRST_COUNTER and on */
	size_t counter_count;
};

/* The entry, and count_packet, which the routines call back for each frame that they parse. */
struct program {
	struct code functions[2];
};

/* The program lives in the arena. */
bool program_emit(struct arena *arena, const struct program_spec *spec, struct program *program, struct error *error);
