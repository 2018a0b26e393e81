/* Finds members of the running kernel's own structs, by its BTF. */
#pragma once

#include <bpf/btf.h>
#include <stdbool.h>

#include "bpf/stubs.h"

/* For btf__free. NULL if the kernel has no BTF; the others take that too, and then find nothing. */
struct btf *kernel_types_open(void);
/* `member` is written as in C, from that struct on: "dev->xdp_state[1].prog". No steps if there is no such. */
struct kernel_path kernel_types_path(const struct btf *btf, const char *structure, const char *member);
/* A one-bit member. No mask if there is no such. */
struct kernel_bit kernel_types_bit(const struct btf *btf, const char *structure, const char *member);
/* A value of an enum, or -1. */
int kernel_types_constant(const struct btf *btf, const char *enumeration, const char *name);
