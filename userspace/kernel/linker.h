/* Links generated BPF functions with the routines that clang compiled at build time, and loads the result into the
 * kernel. */
#pragma once

#include "cql/emit/program.h"

struct linker;

/* Reads the embedded routines. Needs no privilege. */
struct linker *linker_open(struct error *error);
/* Takes NULL too. */
void linker_close(struct linker *linker);

struct linked_program;

/* The result does not refer to `program`. */
struct linked_program *linker_link(const struct linker *linker, const struct program *program,
				   const struct program_type *type, struct error *error);
/* Takes NULL too. */
void linked_program_free(struct linked_program *linked);
/* Loads all of the programs, or none. The verifier is slow, so each gets a thread if there are CPUs for that. Returns 0
 * and sets their descriptors, or returns a negative errno. `maps` holds descriptors, indexed by MAP_CONTROL and so on.
 */
int linker_load(struct linker *linker, struct linked_program *const *programs, size_t count, const int *maps,
		int *descriptors, struct error *error);

/* The next two return the program's descriptor, or a negative errno. */

/* Loads a routine of bpf/stubs.bpf.h as a program called `name`, after any instructions in `prefix`. `maps` is indexed
 * by STUB_MAP_PROG_ARRAY and so on. */
int linker_load_routine(struct linker *linker, const char *routine, struct code prefix, const char *name,
			const struct program_type *type, const int *maps, struct error *error);
/* Loads a stub that only makes the tail call. */
int linker_load_plain_stub(int prog_array, const char *name, const struct program_type *type, struct error *error);
