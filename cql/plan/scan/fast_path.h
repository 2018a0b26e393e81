/* Plain frames: TCP or UDP straight after an IP header that has no options, in a frame of under 64 KiB. Both back ends
 * read these where they lie, and leave all others to bpf/parse.h. What is assumed here must be what that would find. */
#pragma once

#include "cql/plan/scan/lower.h"

enum {
	IPV4_HEADER = 20,
	IPV6_HEADER = 40,
	TRANSPORT_READ = 14, /* up to TCP's flags */
};

/* A number in a frame. */
const struct term *plain_number(struct arena *arena, int offset, uint8_t width);
/* What the fields of struct packet are in such a frame. Those that its source gives (ts, has_ts, len, iface and
 * direction) stand for themselves. */
struct assumption *plain_assume(struct arena *arena, bool ethernet, bool ipv6);
/* Whether that covers all that a lower half reads. If not, every frame must be parsed. */
bool plain_serves(const struct assumption *plain, const struct lower *lower);
