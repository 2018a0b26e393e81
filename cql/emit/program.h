/* The BPF back end: generates the program that counts packets for a set of scans, on one kind of frame. */
#pragma once

#include "cql/emit/kernel_structs.h"
#include "cql/emit/program_type.h"
#include "cql/plan/scan/scan_spec.h"

/* Where a table is in its counter's BPF array. */
struct table_place {
	uint32_t offset; /* in bytes, of its stripes; the slots come after them */
	uint32_t slot_count;
};

/* A scan and its kernel tables, one for each layout. */
struct counter_spec {
	const struct scan_spec *scan_spec;
	const struct layouts *layouts;
	bool paned;
	struct table_place places[2];
	bool crowded; /* its keys outgrow a CPU's cache, so updates go through a queue (see table_update.c) */
	/* Only for a joint table: the counters that take the packets for which it has no room. They are in the same
	 * array as it, after program_spec's `counter_count`. */
	const struct counter_spec *members;
	size_t member_count;
};

/* The program type and the frames that a program is generated for. */
struct program_target {
	const struct program_type *type;
	enum link link;
	enum direction direction;
};

static inline struct program_target program_ethernet_ingress(const struct program_type *type)
{
	return (struct program_target){ .type = type, .link = LINK_ETHERNET, .direction = DIRECTION_IN };
}

struct program_spec {
	struct program_target target;
	struct kernel_structs kernel_structs;
	uint32_t stripe_count;
	const struct counter_spec *counters; /* counter i uses map MAP_FIRST_COUNTER + i */
	size_t counter_count;
};

/* The entry, and count_packet, which the routines call back for each frame that they parse. */
struct program {
	struct code functions[2];
};

/* The program lives in the arena. */
bool program_emit(struct arena *arena, const struct program_spec *spec, struct program *program, struct error *error);
