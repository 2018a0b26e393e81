/* The program arrays and stubs of tc, which tcx and clsact hooks share. */
#pragma once

#include "userspace/kernel/attach/hook_kind.h"

extern const struct prog_array_spec tc_prog_arrays[];

/* Chooses a stub that skips a packet's second pass through tc, if the kernel's BTF says how to recognise one. */
void tc_choose_stub(const struct stub_loader *loader, enum hook_point point, enum link link, struct stub_spec *spec);
