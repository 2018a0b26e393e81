/* A batch of captured frames, grouped by form: fast-path IPv4, fast-path IPv6, or fully parsed. */
#pragma once

#include "bpf/parse.h"
#include "cql/plan/scan/fast_path.h"
#include "cql/types/frame.h"

enum { BATCH_SIZE = 256, VLAN_ID_MASK = 0xfff };

#define UNDATED INT64_MIN

enum form { FORM_PARSED, FORM_FAST_IPV4, FORM_FAST_IPV6, FORM_COUNT };

/* A subset of a batch: its frames' indexes, in order. */
struct selection {
	uint16_t places[BATCH_SIZE];
	size_t count;
};

struct frame_batch {
	/* A fast-path frame sets only its VLAN and what the capture records. Its weight is 1. */
	struct packet packets[BATCH_SIZE];
	/* Of a fast-path frame, less as many as its VLAN tag has, so that its IP header lies where it does with no tag.
	 */
	const uint8_t *bytes[BATCH_SIZE];
	int64_t times[BATCH_SIZE]; /* a frame's own, or else a neighbour's, or else UNDATED */
	struct selection forms[FORM_COUNT];
	size_t count;
	bool parses_all, parses_tagged;
	bool reads_ts, reads_direction, reads_vlan;
	struct packet blank; /* copying it is faster than the string instruction with which gcc would zero one */
};

/* Before the first frames come: makes it fill in what that scan reads. */
void frame_batch_serve(struct frame_batch *batch, const struct scan_spec *scan_spec);
/* Fills in all but `times`, for 1 to BATCH_SIZE frames. Their bytes lie in one buffer, in order, and last until the
 * batch has been counted. `ifaces` has a number for each, or is NULL. */
void frame_batch_fill(struct frame_batch *batch, const struct frame *frames, const uint32_t *ifaces, size_t count);
