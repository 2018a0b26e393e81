#include "cql/plan/scan/packet_columns.h"

#include <strings.h>

static const struct term *is_ipv6(struct arena *arena)
{
	return term_field(arena, PACKET_FIELD(ipv6), 1);
}

static struct lowered lower_address(struct arena *arena, const struct column *column)
{
	struct lowered lowered = { .known = term_field(arena, column->present, 1) };

	for (int i = 0; i < 4; i++) {
		struct field word = { .width = 4, .offset = (int16_t)(column->field.offset + 4 * i) };

		lowered.words[i] = term_field(arena, word, UINT32_MAX);
	}
	lowered.words[WORD_IPV6] = is_ipv6(arena);
	lowered.words[WORD_BITS] =
		term_select(arena, is_ipv6(arena), term_constant(arena, 128), term_constant(arena, 32));
	return lowered;
}

static struct lowered lower_version(struct arena *arena, const struct column *column)
{
	return (struct lowered){
		.known = term_field(arena, column->present, 1),
		.words = { term_select(arena, is_ipv6(arena), term_constant(arena, 6), term_constant(arena, 4)) },
	};
}

static struct lowered lower_flag(struct arena *arena, const struct column *column)
{
	const struct term *flags = term_field(arena, column->field, 0xfff);
	const struct term *shifted = term_with(arena, TERM_SHIFT_RIGHT, flags, __builtin_ctzll((uint64_t)column->high));

	return lowered_test(arena, term_constant(arena, 1), term_with(arena, TERM_AND, shifted, 1));
}

#define AT PACKET_MEMBER
#define FLAG(word, bit) .name = (word), .type = TYPE_BOOL, .field = AT(tcp_flags), .high = (bit), .lower = lower_flag
#define MAC_HIGH 0xffffffffffff

const struct column packet_columns[] = {
	{ .name = "ts",
	  .type = TYPE_TIME,
	  .field = AT(ts),
	  .present = AT(has_ts),
	  .high = INT64_MAX,
	  .meaning = "Arrival time" },
	{ .name = "len",
	  .alias = "bytes",
	  .type = TYPE_INT,
	  .unit = UNIT_BYTES,
	  .field = AT(len),
	  .high = UINT32_MAX,
	  .meaning = "Frame length, with VLAN tags and without FCS" },
	{ .name = "iface",
	  .type = TYPE_TEXT,
	  .field = AT(iface),
	  .high = UINT32_MAX,
	  .coding = CODING_IFACE,
	  .meaning = "The interface's name" },
	{ .name = "direction",
	  .type = TYPE_TEXT,
	  .field = AT(direction),
	  .high = DIRECTION_OUT,
	  .coding = CODING_DIRECTION,
	  .meaning = "'in' or 'out'" },
	{ .name = "src_mac",
	  .type = TYPE_MAC,
	  .field = AT(src_mac),
	  .present = AT(has_src_mac),
	  .high = MAC_HIGH,
	  .meaning = "Source Ethernet address" },
	{ .name = "dst_mac",
	  .type = TYPE_MAC,
	  .field = AT(dst_mac),
	  .present = AT(has_dst_mac),
	  .high = MAC_HIGH,
	  .meaning = "Destination Ethernet address" },
	{ .name = "ether_type",
	  .type = TYPE_INT,
	  .unit = UNIT_ETHER_TYPE,
	  .field = AT(ether_type),
	  .present = AT(has_ether_type),
	  .high = UINT16_MAX,
	  .meaning = "The EtherType after any VLAN tags" },
	{ .name = "vlan",
	  .type = TYPE_INT,
	  .field = AT(vlan),
	  .present = AT(has_vlan),
	  .high = 0xfff,
	  .meaning = "The outermost VLAN tag's id" },
	{ .name = "ip_version",
	  .type = TYPE_INT,
	  .field = AT(ipv6),
	  .present = AT(has_ip),
	  .lower = lower_version,
	  .meaning = "4 or 6" },
	{ .name = "ip_len",
	  .type = TYPE_INT,
	  .unit = UNIT_BYTES,
	  .field = AT(ip_len),
	  .present = AT(has_ip),
	  .high = UINT32_MAX,
	  .meaning = "Length of the IP packet, with its header" },
	{ .name = "src_ip",
	  .alias = "saddr",
	  .type = TYPE_IP,
	  .field = AT(src_ip),
	  .present = AT(has_ip),
	  .lower = lower_address,
	  .meaning = "Source address in the outermost IP header" },
	{ .name = "dst_ip",
	  .alias = "daddr",
	  .type = TYPE_IP,
	  .field = AT(dst_ip),
	  .present = AT(has_ip),
	  .lower = lower_address,
	  .meaning = "Destination address in the outermost IP header" },
	{ .name = "proto",
	  .alias = "protocol",
	  .type = TYPE_INT,
	  .unit = UNIT_PROTOCOL,
	  .field = AT(proto),
	  .present = AT(has_proto),
	  .high = UINT8_MAX,
	  .meaning = "IP protocol, after any IPv6 extension headers" },
	{ .name = "ttl",
	  .type = TYPE_INT,
	  .field = AT(ttl),
	  .present = AT(has_ip),
	  .high = UINT8_MAX,
	  .meaning = "Time to live, or hop limit",
	  .quantity = true },
	{ .name = "dscp",
	  .type = TYPE_INT,
	  .field = AT(dscp),
	  .present = AT(has_ip),
	  .high = 63,
	  .meaning = "Differentiated services code point" },
	{ .name = "fragment",
	  .type = TYPE_BOOL,
	  .field = AT(fragment),
	  .high = 1,
	  .meaning = "Part of a fragmented IP packet" },
	{ .name = "src_port",
	  .alias = "sport",
	  .type = TYPE_INT,
	  .field = AT(src_port),
	  .present = AT(has_ports),
	  .high = UINT16_MAX,
	  .meaning = "TCP, UDP or SCTP source port" },
	{ .name = "dst_port",
	  .alias = "dport",
	  .type = TYPE_INT,
	  .field = AT(dst_port),
	  .present = AT(has_ports),
	  .high = UINT16_MAX,
	  .meaning = "TCP, UDP or SCTP destination port" },
	{ .name = "tcp_flags",
	  .type = TYPE_INT,
	  .unit = UNIT_TCP_FLAGS,
	  .field = AT(tcp_flags),
	  .present = AT(has_tcp_flags),
	  .high = 0xfff,
	  .meaning = "All 12 TCP flag bits" },
	{ FLAG("syn", 0x02), .meaning = "TCP's SYN flag" },
	{ FLAG("ack", 0x10), .meaning = "TCP's ACK flag" },
	{ FLAG("fin", 0x01), .meaning = "TCP's FIN flag" },
	{ FLAG("rst", 0x04), .meaning = "TCP's RST flag" },
	{ FLAG("psh", 0x08), .meaning = "TCP's PSH flag" },
	{ FLAG("urg", 0x20), .meaning = "TCP's URG flag" },
	{ .name = "icmp_type",
	  .type = TYPE_INT,
	  .field = AT(icmp_type),
	  .present = AT(has_icmp),
	  .high = UINT8_MAX,
	  .meaning = "ICMP or ICMPv6 type" },
	{ .name = "icmp_code",
	  .type = TYPE_INT,
	  .field = AT(icmp_code),
	  .present = AT(has_icmp),
	  .high = UINT8_MAX,
	  .meaning = "ICMP or ICMPv6 code" },
	{ 0 },
};

_Static_assert(LENGTH(packet_columns) <= 64, "struct column_use has a bit for each");

const struct end_column end_columns[] = {
	{ .name = "host",
	  .source = "src_ip",
	  .destination = "dst_ip",
	  .meaning = "Either address, in a comparison or GROUP BY" },
	{ .name = "port",
	  .source = "src_port",
	  .destination = "dst_port",
	  .meaning = "Either port, in a comparison or GROUP BY" },
	{ 0 },
};

const struct column *column_named(const char *name)
{
	for (const struct column *column = packet_columns; column->name; column++)
		if (!strcasecmp(name, column->name) || (column->alias && !strcasecmp(name, column->alias)))
			return column;
	return NULL;
}

const struct end_column *end_column_named(const char *name)
{
	for (const struct end_column *column = end_columns; column->name; column++)
		if (!strcasecmp(name, column->name))
			return column;
	return NULL;
}

struct lowered column_lower(struct arena *arena, const struct column *column)
{
	if (column->lower)
		return column->lower(arena, column);

	const struct term *known =
		column->present.width ? term_field(arena, column->present, 1) : term_constant(arena, 1);
	const struct term *value = term_field(arena, column->field, column->high);

	if (column->type == TYPE_BOOL)
		return lowered_test(arena, known, value);
	return (struct lowered){ .known = known, .words = { value } };
}
