/* Finds out whether programs can read the kernel's own structs: see cql/emit/kernel_structs.h. */
#pragma once

#include "cql/emit/kernel_structs.h"
#include "userspace/kernel/btf_types.h"

struct kernel_structs context_cast_find(const struct btf *btf);
