/* The BPF back end: lower halves in, the functions of one hook's program out. */
#pragma once

#include "cql/emit/assembler.h"
#include "cql/plan/scan/lower.h"

enum { TC_PASS_ON = -1 }; /* to the next program or filter, under tcx and clsact alike */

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
struct variant {
	bool xdp; /* else tc */
	enum link link;
	enum direction direction;
};

struct program_spec {
	struct variant variant;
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
