/* Finds the offsets of members in the running kernel's own structs, from its BTF. */
#pragma once

#include <bpf/btf.h>
#include <stdbool.h>

#include "bpf/stubs.h"

/* Free it with btf__free. NULL if the kernel has no BTF; the functions below accept NULL, and then find nothing. */
struct btf *btf_types_open(void);
/* `member` is written as in C, starting from `structure`: "dev->xdp_state[1].prog". The path has no steps if it is not
 * found. */
struct kernel_path btf_types_path(const struct btf *btf, const char *structure, const char *member);
/* Finds a one-bit member. The mask is 0 if it is not found. */
struct kernel_bit btf_types_bit(const struct btf *btf, const char *structure, const char *member);
/* Finds the bit of an integer member that `flag` stands for. The mask is 0 if it is not found, or `flag` is negative.
 */
struct kernel_bit btf_types_flag(const struct btf *btf, const char *structure, const char *member, int flag);
/* A value of an enum, or -1. */
int btf_types_constant(const struct btf *btf, const char *enumeration, const char *name);
