/* The scan's fast path, for plain frames: TCP or UDP straight after an IP header with no options, in a frame of under
 * 64 KiB. Their fields are read in place. cql/emit/fast_frame.c widens it to tagged frames and other protocols, for the
 * kernel. All other frames go through bpf/parse.h, and the two must agree. */
#pragma once

#include "cql/plan/scan/scan_spec.h"

enum {
	IPV4_HEADER = 20,
	IPV6_HEADER = 40,
	TRANSPORT_READ = 14, /* up to TCP's flags */
};

/* A big-endian number at that offset in the frame. */
const struct term *fast_path_number(struct arena *arena, int offset, uint8_t width);
/* The fields of struct packet in a plain frame. Those that are not in the frame (ts, has_ts, len, iface and direction)
 * stay as they are. */
struct assumption *fast_path_assume(struct arena *arena, bool ethernet, bool ipv6);
/* Whether those fields are all that the scan reads. If not, every frame must be parsed for it. */
bool fast_path_serves(const struct assumption *plain, const struct scan_spec *scan_spec);
