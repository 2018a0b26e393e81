/* The BPF program arrays through which stubs reach the generated programs. Each holds one program, and is shared by all
 * hooks that see the same kind of frame. The kinds of hook list them, and this numbers them. */
#pragma once

#include "userspace/kernel/attach/stub.h"
#include "userspace/kernel/bpffs.h"

enum { PROG_ARRAY_LIMIT = 32 }; /* a set of them is an unsigned, with a bit for each number */

/* The numbers run from 0 up to this. They are never stored, and may differ between versions. */
size_t prog_array_count(void);
/* The one for a point and link type. If the point has none for that link type, its first. */
size_t prog_array_number(enum hook_point point, enum link link);
/* The frames that its program must be generated for. */
struct program_target prog_array_target(size_t number);

/* A descriptor, or -1. Opens the array that is pinned in `bpffs`, making it if need be; with NULL, makes a private one.
 */
int prog_array_open(const struct bpffs *bpffs, size_t number, struct error *error);
/* A descriptor of the pinned array if it exists, or a negative errno. */
int prog_array_find(const struct bpffs *bpffs, size_t number);
