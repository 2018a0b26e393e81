/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the per-packet benchmark's two sides share. */
#pragma once

#include <linux/types.h>

enum { CONTENDER_LIMIT = 8, MIX_LIMIT = 8, HEADER_WORDS = 8 };

/* The frames never reach a link. The first 131,072 sources are in 198.18.0.0/15, which is set aside for benchmarks. */
#define FIRST_SOURCE 0xc6120000ULL
#define DESTINATION 0xc6130002ULL

/* The headers of one shape of frame. */
struct frame_template {
	/* From the second half of the source's Ethernet address, so that no IP field spans two words. */
	__u64 words[HEADER_WORDS];
	__u64 flow_offset; /* of the 8 bytes that tell flows apart: both IPv4 addresses, or half of an IPv6 source */
};

enum { TEMPLATE_OFFSET = 10 };

/* The driver's state. */
struct drive {
	__u64 random; /* never 0 */
	__u32 flow_mask, contender;
	__u32 template_count; /* if there are several, each flow has one of them */
	__u32 stripped_vlan;  /* at tc: unless 0, the id of a tag that the kernel holds outside the frame */
	struct frame_template templates[MIX_LIMIT];
};

/* With room for either family, as pktql has. */
struct tuple {
	__u32 source[4], destination[4];
	__u32 ports, protocol;
};

struct usage {
	__u64 packets, bytes;
	__u32 shortest, longest;
};
