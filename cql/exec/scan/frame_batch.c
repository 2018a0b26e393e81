#include "cql/exec/scan/frame_batch.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

enum {
	PORTS_SIZE = 4,
	FAST_PATH_READ = ETH_HLEN + VLAN_TAG_SIZE + IPV6_HEADER + TRANSPORT_READ, /* the most, whatever was captured */
};

/* How to tell that an IP header suits the fast path. Offsets are from its start. */
static const struct network {
	uint32_t start_mask, start; /* of the EtherType and the header's first two bytes */
	uint16_t fragment_mask;
	uint8_t proto_at, length_at;
	uint8_t size, counted_size; /* the second is how much of it the length field counts */
	uint8_t form;
} networks[2] = {
	{ .start_mask = 0xffffff00,
	  .start = 0x08004500,
	  .fragment_mask = 0x3fff,
	  .proto_at = 9,
	  .length_at = 2,
	  .size = IPV4_HEADER,
	  .counted_size = IPV4_HEADER,
	  .form = FORM_FAST_IPV4 },
	{ .start_mask = 0xfffff000,
	  .start = 0x86dd6000,
	  .proto_at = 6,
	  .length_at = 4,
	  .size = IPV6_HEADER,
	  .form = FORM_FAST_IPV6 },
};

/* By protocol: the bytes that the columns need; 0 if it does not suit the fast path. */
static const uint8_t transport_sizes[256] = { [PROTO_TCP] = TRANSPORT_READ, [PROTO_UDP] = PORTS_SIZE };

static inline uint32_t load_32(const uint8_t *bytes)
{
	uint32_t number;

	memcpy(&number, bytes, sizeof number);
	return be32toh(number);
}

/* Forms come in no order, so no branch depends on them. `captured` counts from the IP header on. */
static inline unsigned form_of(const uint8_t *ip, int captured)
{
	uint32_t start = load_32(ip - 2);
	const struct network *network = &networks[start >> 31];
	int length = (int)(load_32(ip + network->length_at) >> 16) - network->counted_size;
	int needed = transport_sizes[ip[network->proto_at]];
	uint32_t unsuited = ((start & network->start_mask) ^ network->start) |
			    (load_32(ip + 4) & network->fragment_mask) |
			    (uint32_t)((length - needed) | (captured - network->size - needed) | (needed - 1)) >> 31;

	return network->form & -(unsigned)!unsuited;
}

static void find_forms(struct frame_batch *batch, const struct frame *frames, size_t count)
{
	const uint8_t *end = frames[count - 1].bytes + frames[count - 1].captured;
	uint32_t tag_type = batch->parses_tagged ? UINT32_MAX : ETH_P_8021Q;
	size_t ipv4 = 0, ipv6 = 0;
	uint8_t forms[BATCH_SIZE] = { FORM_PARSED };

	for (size_t i = 0, fast = batch->parses_all ? 0 : count; i < fast; i++) {
		const struct frame frame = frames[i];

		if (__builtin_expect(frame.link != LINK_ETHERNET || frame.len > UINT16_MAX ||
					     end - frame.bytes < FAST_PATH_READ,
				     false))
			continue;

		int tag = (load_32(frame.bytes + ETH_HLEN - 2) >> 16 == tag_type) * VLAN_TAG_SIZE;

		batch->bytes[i] = frame.bytes + tag;
		batch->packets[i].len = frame.len;
		forms[i] = (uint8_t)form_of(frame.bytes + tag + ETH_HLEN, (int)frame.captured - tag - ETH_HLEN);
	}
	for (size_t i = 0; i < count; i++) {
		size_t form = forms[i];

		batch->forms[FORM_PARSED].places[i - ipv4 - ipv6] = batch->forms[FORM_FAST_IPV4].places[ipv4] =
			batch->forms[FORM_FAST_IPV6].places[ipv6] = (uint16_t)i;
		ipv4 += form == FORM_FAST_IPV4;
		ipv6 += form == FORM_FAST_IPV6;
	}
	batch->forms[FORM_PARSED].count = count - ipv4 - ipv6;
	batch->forms[FORM_FAST_IPV4].count = ipv4;
	batch->forms[FORM_FAST_IPV6].count = ipv6;
}

static void note_vlans(struct frame_batch *batch, const struct frame *frames, const struct selection *fast)
{
	for (const uint16_t *place = fast->places; place < fast->places + fast->count; place++) {
		bool tagged = batch->bytes[*place] != frames[*place].bytes;

		batch->packets[*place].has_vlan = tagged;
		batch->packets[*place].vlan = parse_16(frames[*place].bytes + ETH_HLEN) & VLAN_ID_MASK & -tagged;
	}
}

void frame_batch_fill(struct frame_batch *batch, const struct frame *frames, const uint32_t *ifaces, size_t count)
{
	const struct selection *parsed = &batch->forms[FORM_PARSED];

	batch->count = count;
	find_forms(batch, frames, count);
	for (size_t i = 0, end = batch->reads_direction ? count : 0; i < end; i++)
		batch->packets[i].direction = frames[i].direction;
	for (size_t i = 0; i < parsed->count; i++) {
		const struct frame *frame = &frames[parsed->places[i]];
		struct packet *packet = &batch->packets[parsed->places[i]];

		*packet = batch->blank;
		packet->len = frame->len;
		packet->direction = frame->direction;
		parse_frame(frame->bytes, frame->captured, frame->link, packet);
	}
	for (enum form form = FORM_FAST_IPV4; batch->reads_vlan && form < FORM_COUNT; form++)
		note_vlans(batch, frames, &batch->forms[form]);
	for (size_t i = 0, end = batch->reads_ts ? count : 0; i < end; i++) {
		batch->packets[i].ts = (__u64)MAX(frames[i].ts, 0);
		batch->packets[i].has_ts = frames[i].ts >= 0;
	}
	for (size_t i = 0; ifaces && i < count; i++)
		batch->packets[i].iface = ifaces[i];
}

static bool reads_either(const struct scan_spec *scan_spec, struct field field, struct field other)
{
	return scan_spec_reads(scan_spec, field) || scan_spec_reads(scan_spec, other);
}

void frame_batch_serve(struct frame_batch *batch, const struct scan_spec *scan_spec)
{
	batch->parses_tagged |= reads_either(scan_spec, PACKET_FIELD(src_mac), PACKET_FIELD(dst_mac));
	batch->reads_vlan |= reads_either(scan_spec, PACKET_FIELD(vlan), PACKET_FIELD(has_vlan));
	batch->reads_ts |= reads_either(scan_spec, PACKET_FIELD(ts), PACKET_FIELD(has_ts));
	batch->reads_direction |= scan_spec_reads(scan_spec, PACKET_FIELD(direction));
}
