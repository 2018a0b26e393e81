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
#define ALWAYS                                                                                                         \
	{                                                                                                              \
		0                                                                                                      \
	}
#define FLAG(name, bit) name, NULL, TYPE_BOOL, UNIT_NONE, AT(tcp_flags), ALWAYS, bit, .lower = lower_flag
#define MAC_HIGH 0xffffffffffff

/* clang-format off */
const struct column packet_columns[] = {
	{ "ts", NULL, TYPE_TIME, UNIT_NONE, AT(ts), AT(has_ts), INT64_MAX,
	  .meaning = "Arrival time" },
	{ "len", "bytes", TYPE_INT, UNIT_BYTES, AT(len), ALWAYS, UINT32_MAX,
	  .meaning = "Frame length, with VLAN tags and without FCS" },
	{ "iface", NULL, TYPE_TEXT, UNIT_NONE, AT(iface), ALWAYS, UINT32_MAX, CODING_IFACE,
	  .meaning = "The interface's name" },
	{ "direction", NULL, TYPE_TEXT, UNIT_NONE, AT(direction), ALWAYS, DIRECTION_OUT, CODING_DIRECTION,
	  .meaning = "'in' or 'out'" },
	{ "src_mac", NULL, TYPE_MAC, UNIT_NONE, AT(src_mac), AT(has_src_mac), MAC_HIGH,
	  .meaning = "Source Ethernet address" },
	{ "dst_mac", NULL, TYPE_MAC, UNIT_NONE, AT(dst_mac), AT(has_dst_mac), MAC_HIGH,
	  .meaning = "Destination Ethernet address" },
	{ "ether_type", NULL, TYPE_INT, UNIT_ETHER_TYPE, AT(ether_type), AT(has_ether_type), UINT16_MAX,
	  .meaning = "The EtherType after any VLAN tags" },
	{ "vlan", NULL, TYPE_INT, UNIT_NONE, AT(vlan), AT(has_vlan), 0xfff,
	  .meaning = "The outermost VLAN tag's id" },
	{ "ip_version", NULL, TYPE_INT, UNIT_NONE, AT(ipv6), AT(has_ip), .lower = lower_version,
	  .meaning = "4 or 6" },
	{ "ip_len", NULL, TYPE_INT, UNIT_BYTES, AT(ip_len), AT(has_ip), UINT32_MAX,
	  .meaning = "Length of the IP packet, with its header" },
	{ "src_ip", "saddr", TYPE_IP, UNIT_NONE, AT(src_ip), AT(has_ip), .lower = lower_address,
	  .meaning = "Source address in the outermost IP header" },
	{ "dst_ip", "daddr", TYPE_IP, UNIT_NONE, AT(dst_ip), AT(has_ip), .lower = lower_address,
	  .meaning = "Destination address in the outermost IP header" },
	{ "proto", "protocol", TYPE_INT, UNIT_PROTOCOL, AT(proto), AT(has_proto), UINT8_MAX,
	  .meaning = "IP protocol, after any IPv6 extension headers" },
	{ "ttl", NULL, TYPE_INT, UNIT_NONE, AT(ttl), AT(has_ip), UINT8_MAX,
	  .meaning = "Time to live, or hop limit", .quantity = true },
	{ "dscp", NULL, TYPE_INT, UNIT_NONE, AT(dscp), AT(has_ip), 63,
	  .meaning = "Differentiated services code point" },
	{ "fragment", NULL, TYPE_BOOL, UNIT_NONE, AT(fragment), ALWAYS, 1,
	  .meaning = "Part of a fragmented IP packet" },
	{ "src_port", "sport", TYPE_INT, UNIT_NONE, AT(src_port), AT(has_ports), UINT16_MAX,
	  .meaning = "TCP, UDP or SCTP source port" },
	{ "dst_port", "dport", TYPE_INT, UNIT_NONE, AT(dst_port), AT(has_ports), UINT16_MAX,
	  .meaning = "TCP, UDP or SCTP destination port" },
	{ "tcp_flags", NULL, TYPE_INT, UNIT_TCP_FLAGS, AT(tcp_flags), AT(has_tcp_flags), 0xfff,
	  .meaning = "All 12 TCP flag bits" },
	{ FLAG("syn", 0x02), .meaning = "TCP's SYN flag" },
	{ FLAG("ack", 0x10), .meaning = "TCP's ACK flag" },
	{ FLAG("fin", 0x01), .meaning = "TCP's FIN flag" },
	{ FLAG("rst", 0x04), .meaning = "TCP's RST flag" },
	{ FLAG("psh", 0x08), .meaning = "TCP's PSH flag" },
	{ FLAG("urg", 0x20), .meaning = "TCP's URG flag" },
	{ "icmp_type", NULL, TYPE_INT, UNIT_NONE, AT(icmp_type), AT(has_icmp), UINT8_MAX,
	  .meaning = "ICMP or ICMPv6 type" },
	{ "icmp_code", NULL, TYPE_INT, UNIT_NONE, AT(icmp_code), AT(has_icmp), UINT8_MAX,
	  .meaning = "ICMP or ICMPv6 code" },
	{ 0 },
};
/* clang-format on */

_Static_assert(LENGTH(packet_columns) <= 64, "struct column_use has a bit for each");

const struct end_column end_columns[] = {
	{ "host", "src_ip", "dst_ip", "Either address, in a comparison or GROUP BY" },
	{ "port", "src_port", "dst_port", "Either port, in a comparison or GROUP BY" },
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
