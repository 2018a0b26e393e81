/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The routines: BPF functions that clang compiles at build time, and that generated programs call when they leave the
 * fast path.
 *
 * Each is a global function, so the verifier checks it once, knowing nothing of its arguments. That is why each tests
 * its pointers for NULL and returns an integer. */
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/slow_path.h"
#include "bpf/table.h"

#define ROUTINE __attribute__((noinline))

/* Placeholders. The linker replaces these three with generated code, and uses their prototypes from the BTF. */
#define GENERATED __attribute__((weak, noinline))

GENERATED int pktql_xdp(struct xdp_md *context)
{
	return context != 0;
}

GENERATED int pktql_tc(struct __sk_buff *context)
{
	return context != 0;
}

GENERATED int count_packet(struct slow_frame *frame)
{
	return frame != 0;
}

#include "bpf/frame.bpf.h"
#include "bpf/stripe.bpf.h"
#include "bpf/stubs.bpf.h"
