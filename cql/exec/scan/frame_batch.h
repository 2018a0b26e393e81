/* A batch of captured frames, grouped by form: fast-path IPv4, fast-path IPv6, or fully parsed. */
#pragma once

#include "bpf/parse.h"
#include "cql/plan/scan/fast_path.h"

enum { BATCH_SIZE = 256 };

#define UNDATED INT64_MIN

enum form { FORM_PARSED, FORM_FAST_IPV4, FORM_FAST_IPV6, FORM_COUNT };

/* A subset of a batch: its frames' indexes, in order. */
struct selection {
	uint16_t places[BATCH_SIZE];
	size_t count;
};

/* A frame, with what its capture file records about it. */
struct batched_frame {
	const uint8_t *bytes;
	uint32_t captured, len, iface;
	enum link link;
	enum direction direction;
	int64_t ts;   /* or -1 */
	int64_t time; /* `ts`, or else a neighbouring frame's, or else UNDATED */
};

struct frame_batch {
	struct packet packets[BATCH_SIZE]; /* a fast-path frame sets only what the capture records; its weight is 1 */
	const uint8_t *bytes[BATCH_SIZE];
	int64_t times[BATCH_SIZE];
	struct selection forms[FORM_COUNT];
	size_t count;
	bool parses_all;
	struct packet blank; /* copying it is faster than the string instruction with which gcc would zero one */
};

static inline enum form batched_frame_form(const struct batched_frame *frame)
{
	const uint8_t *ip = frame->bytes + ETH_HLEN;

	if (frame->link != LINK_ETHERNET || frame->len > UINT16_MAX ||
	    frame->captured < ETH_HLEN + IPV4_HEADER + TRANSPORT_READ)
		return FORM_PARSED;
	if (parse_16(ip - 2) == ETH_P_IP && ip[0] == 0x45 && !(parse_16(ip + 6) & 0x3fff) &&
	    parse_16(ip + 2) >= IPV4_HEADER + TRANSPORT_READ && (ip[9] == PROTO_TCP) | (ip[9] == PROTO_UDP))
		return FORM_FAST_IPV4;
	if (parse_16(ip - 2) == ETH_P_IPV6 && frame->captured >= ETH_HLEN + IPV6_HEADER + TRANSPORT_READ &&
	    ip[0] >> 4 == 6 && parse_16(ip + 4) >= TRANSPORT_READ && (ip[6] == PROTO_TCP) | (ip[6] == PROTO_UDP))
		return FORM_FAST_IPV6;
	return FORM_PARSED;
}

/* The frame's bytes must last until the batch has been counted. */
static inline __attribute__((always_inline)) void frame_batch_add(struct frame_batch *batch, struct batched_frame frame)
{
	size_t place = batch->count++;
	enum form form = batch->parses_all ? FORM_PARSED : batched_frame_form(&frame);
	struct packet *packet = &batch->packets[place];

	batch->forms[form].places[batch->forms[form].count++] = (uint16_t)place;
	batch->bytes[place] = frame.bytes;
	batch->times[place] = frame.time;
	if (form == FORM_PARSED)
		*packet = batch->blank;
	packet->ts = frame.ts < 0 ? 0 : (__u64)frame.ts;
	packet->has_ts = frame.ts >= 0;
	packet->len = frame.len;
	packet->iface = frame.iface;
	packet->direction = frame.direction;
	if (form == FORM_PARSED)
		parse_frame(frame.bytes, frame.captured, frame.link, packet);
}

static inline void frame_batch_clear(struct frame_batch *batch)
{
	batch->count = 0;
	for (size_t form = 0; form < FORM_COUNT; form++)
		batch->forms[form].count = 0;
}
