/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The fixed routines that generated programs call for all but the common path.
 *
 * Each is a global function, so the verifier checks it once, knowing nothing of its arguments. That is why each tests
 * its pointers and returns a number. */
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/parse.h"
#include "bpf/table.h"

#define ROUTINE __attribute__((noinline))

/* The linker puts generated code in the place of these three, which give it its prototypes. */
#define GENERATED __attribute__((weak, noinline))

GENERATED int pktql_xdp(struct xdp_md *context)
{
	return context != 0;
}

GENERATED int pktql_tc(struct __sk_buff *context)
{
	return context != 0;
}

GENERATED int count_packet(struct packet *packet, __u64 stripe)
{
	return packet && stripe;
}

#include "bpf/frame.bpf.h"
#include "bpf/stripe.bpf.h"
#include "bpf/stubs.bpf.h"
