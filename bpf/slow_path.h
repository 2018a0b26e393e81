/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a generated program shares with the routines that parse a frame for it. */
#pragma once

#include "bpf/parse.h"

/* It is on the entry function's stack, and zeroed except for `stripe`, `counted`, and the packet's `ts` and
 * `direction`. The verifier does not track the contents of a routine's argument, so it can merge the parser's many
 * paths, which it could not if the parser worked on its own stack. */
struct slow_frame {
	struct packet packet;
	struct header_cursor cursor;
	/* Unless its `len` is 0, count_packet counts one more packet, which differs in these. That saves a call. */
	struct last_segment {
		__u32 len, ip_len;
		__u16 tcp_flags;
	} last;
	__u32 stripe;  /* the index: twice the CPU number, plus the live half */
	__u32 counted; /* non-zero if the fast path has counted the frame in the tables that it serves */
};
