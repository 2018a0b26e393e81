/* Links generated functions to the routines that clang built, and loads the result. */
#pragma once

#include "cql/emit/program.h"

struct linker;

/* Reads the embedded routines. Needs no privilege. */
struct linker *linker_open(struct error *error);
/* Takes NULL too. */
void linker_close(struct linker *linker);

/* Each of these returns the program's descriptor, or a negated errno. `maps` holds descriptors by MAP_CONTROL and the
 * rest.
 */
int linker_load(struct linker *linker, const struct program *program, const struct program_type *type, const int *maps,
		struct error *error);
/* One of bpf/stubs.bpf.h, as a program of that name. `maps` is by STUB_MAP_PROG_ARRAY and the rest. */
int linker_load_routine(struct linker *linker, const char *routine, const char *name, const struct program_type *type,
			const int *maps, struct error *error);
/* A stub that does nothing but the tail call. */
int linker_load_plain_stub(int prog_array, const char *name, const struct program_type *type, struct error *error);
