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
struct arrival {
	const uint8_t *bytes;
	uint32_t captured, len, iface;
	enum link link;
	enum direction direction;
	int64_t ts;   /* or -1 */
	int64_t time; /* that, or its neighbour's if it has none; UNDATED if that has none either */
};

struct arrivals {
	struct packet packets[BATCH_SIZE]; /* of a plain frame, only what its source says; each weighs one */
	const uint8_t *bytes[BATCH_SIZE];
	int64_t times[BATCH_SIZE];
	struct selection forms[FORM_COUNT];
	size_t count;
	bool parses_all;
	struct packet blank; /* copying it is faster than the string instruction with which gcc would zero one */
};

static inline enum form arrival_form(const struct arrival *arrival)
{
	const uint8_t *ip = arrival->bytes + ETH_HLEN;

	if (arrival->link != LINK_ETHERNET || arrival->len > UINT16_MAX ||
	    arrival->captured < ETH_HLEN + IPV4_HEADER + TRANSPORT_READ)
		return FORM_PARSED;
	if (parse_16(ip - 2) == ETH_P_IP && ip[0] == 0x45 && !(parse_16(ip + 6) & 0x3fff) &&
	    parse_16(ip + 2) >= IPV4_HEADER + TRANSPORT_READ && (ip[9] == PROTO_TCP) | (ip[9] == PROTO_UDP))
		return FORM_PLAIN_IPV4;
	if (parse_16(ip - 2) == ETH_P_IPV6 && arrival->captured >= ETH_HLEN + IPV6_HEADER + TRANSPORT_READ &&
	    ip[0] >> 4 == 6 && parse_16(ip + 4) >= TRANSPORT_READ && (ip[6] == PROTO_TCP) | (ip[6] == PROTO_UDP))
		return FORM_PLAIN_IPV6;
	return FORM_PARSED;
}

/* The frame's bytes must last until the batch has been counted. */
static inline __attribute__((always_inline)) void arrivals_add(struct arrivals *arrivals, struct arrival arrival)
{
	size_t place = arrivals->count++;
	enum form form = arrivals->parses_all ? FORM_PARSED : arrival_form(&arrival);
	struct packet *packet = &arrivals->packets[place];

	arrivals->forms[form].places[arrivals->forms[form].count++] = (uint16_t)place;
	arrivals->bytes[place] = arrival.bytes;
	arrivals->times[place] = arrival.time;
	if (form == FORM_PARSED)
		*packet = arrivals->blank;
	packet->ts = arrival.ts < 0 ? 0 : (__u64)arrival.ts;
	packet->has_ts = arrival.ts >= 0;
	packet->len = arrival.len;
	packet->iface = arrival.iface;
	packet->direction = arrival.direction;
	if (form == FORM_PARSED)
		parse_frame(arrival.bytes, arrival.captured, arrival.link, packet);
}

static inline void arrivals_clear(struct arrivals *arrivals)
{
	arrivals->count = 0;
	for (size_t form = 0; form < FORM_COUNT; form++)
		arrivals->forms[form].count = 0;
}
