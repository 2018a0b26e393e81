/* Linked into a copy of pktql with `ld --wrap`, this makes the BPF program queue its updates to every table. It
 * otherwise does that only for a table with thousands of keys. */
#include "cql/emit/program.h"

__typeof__(program_emit) __real_program_emit, __wrap_program_emit;

bool __wrap_program_emit(struct arena *arena, const struct program_spec *spec, struct program *program,
			 struct error *error)
{
	struct counter_spec counters[MAP_LIMIT];
	struct program_spec crowded = *spec;

	for (size_t i = 0; i < spec->counter_count; i++) {
		counters[i] = spec->counters[i];
		counters[i].crowded = !counters[i].scan_spec->each_packet;
	}
	crowded.counters = counters;
	return __real_program_emit(arena, &crowded, program, error);
}
