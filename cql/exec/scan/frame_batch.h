/* A batch of captured frames, sorted by how the native back end is to read them. */
#pragma once

#include "bpf/parse.h"
#include "cql/plan/scan/fast_path.h"

enum { BATCH_SIZE = 256 };

#define UNDATED INT64_MIN

enum form { FORM_PARSED, FORM_PLAIN_IPV4, FORM_PLAIN_IPV6, FORM_COUNT };

/* Some of the frames, in order. */
struct selection {
	uint16_t places[BATCH_SIZE];
	size_t count;
};

/* What a frame's source says of it. */
struct batched_frame {
	const uint8_t *bytes;
	uint32_t captured, len, iface;
	enum link link;
	enum direction direction;
	int64_t ts;   /* or -1 */
	int64_t time; /* that, or its neighbour's if it has none; UNDATED if that has none either */
};

struct frame_batch {
	struct packet packets[BATCH_SIZE]; /* of a plain frame, only what its source says; each weighs one */
	const uint8_t *bytes[BATCH_SIZE];
	int64_t times[BATCH_SIZE];
	struct selection forms[FORM_COUNT];
	size_t count;
	bool parses_all;
	struct packet blank; /* copying it is faster than the string instruction with which gcc would zero one */
};

static inline enum form batched_frame_form(const struct batched_frame *batched_frame)
{
	const uint8_t *ip = batched_frame->bytes + ETH_HLEN;

	if (batched_frame->link != LINK_ETHERNET || batched_frame->len > UINT16_MAX ||
	    batched_frame->captured < ETH_HLEN + IPV4_HEADER + TRANSPORT_READ)
		return FORM_PARSED;
	if (parse_16(ip - 2) == ETH_P_IP && ip[0] == 0x45 && !(parse_16(ip + 6) & 0x3fff) &&
	    parse_16(ip + 2) >= IPV4_HEADER + TRANSPORT_READ && (ip[9] == PROTO_TCP) | (ip[9] == PROTO_UDP))
		return FORM_PLAIN_IPV4;
	if (parse_16(ip - 2) == ETH_P_IPV6 && batched_frame->captured >= ETH_HLEN + IPV6_HEADER + TRANSPORT_READ &&
	    ip[0] >> 4 == 6 && parse_16(ip + 4) >= TRANSPORT_READ && (ip[6] == PROTO_TCP) | (ip[6] == PROTO_UDP))
		return FORM_PLAIN_IPV6;
	return FORM_PARSED;
}

/* The frame's bytes must last until the batch has been counted. */
static inline __attribute__((always_inline)) void frame_batch_add(struct frame_batch *frame_batch,
								  struct batched_frame batched_frame)
{
	size_t place = frame_batch->count++;
	enum form form = frame_batch->parses_all ? FORM_PARSED : batched_frame_form(&batched_frame);
	struct packet *packet = &frame_batch->packets[place];

	frame_batch->forms[form].places[frame_batch->forms[form].count++] = (uint16_t)place;
	frame_batch->bytes[place] = batched_frame.bytes;
	frame_batch->times[place] = batched_frame.time;
	if (form == FORM_PARSED)
		*packet = frame_batch->blank;
	packet->ts = batched_frame.ts < 0 ? 0 : (__u64)batched_frame.ts;
	packet->has_ts = batched_frame.ts >= 0;
	packet->len = batched_frame.len;
	packet->iface = batched_frame.iface;
	packet->direction = batched_frame.direction;
	if (form == FORM_PARSED)
		parse_frame(batched_frame.bytes, batched_frame.captured, batched_frame.link, packet);
}

static inline void frame_batch_clear(struct frame_batch *frame_batch)
{
	frame_batch->count = 0;
	for (size_t form = 0; form < FORM_COUNT; form++)
		frame_batch->forms[form].count = 0;
}
