/* Links generated functions to the routines that clang built, and loads the result. */
#pragma once

#include "cql/emit/program.h"

struct linker;

/* Reads the embedded routines. Needs no privilege. */
struct linker *linker_open(struct error *error);
/* Takes NULL too. */
void linker_close(struct linker *linker);

/* Returns the program's descriptor, or -1. `maps` holds descriptors by MAP_CONTROL and the rest. */
int linker_load(struct linker *linker, const struct program *program, bool xdp, const int *maps, struct error *error);

/* Loads the program that a hook runs: it tail-calls the first entry of a program array, and passes the packet on if
 * that is empty. Changing the entry never reaches the driver, as changing a hook's program may. */
int linker_load_stub(int programs, bool xdp, struct error *error);
