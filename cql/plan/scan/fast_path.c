#include "cql/plan/scan/fast_path.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "cql/plan/scan/packet_columns.h"

static const struct term *wire_bytes(struct arena *arena, int offset, uint8_t width, bool number)
{
	return term_field(arena,
			  (struct field){ .place = PLACE_WIRE,
					  .width = width,
					  .big_endian = number && width > 1,
					  .offset = (int16_t)offset },
			  (INT64_C(1) << 8 * width) - 1);
}

const struct term *fast_path_number(struct arena *arena, int offset, uint8_t width)
{
	return wire_bytes(arena, offset, width, true);
}

static const struct term *wire_mac(struct arena *arena, int offset)
{
	return term_binary(arena, TERM_OR, term_with(arena, TERM_SHIFT_LEFT, fast_path_number(arena, offset, 4), 16),
			   fast_path_number(arena, offset + 4, 2));
}

static void assume_network(struct arena *arena, struct assumption *shape, int at, bool ipv6)
{
	for (size_t offset = 0; offset < 16; offset += 4)
		(&ASSUMED(shape, src_ip))[offset] = (&ASSUMED(shape, dst_ip))[offset] = term_constant(arena, 0);
	for (size_t offset = 0; offset < (ipv6 ? 16 : 4); offset += 4) {
		(&ASSUMED(shape, src_ip))[offset] = wire_bytes(arena, at + (ipv6 ? 8 : 12) + (int)offset, 4, false);
		(&ASSUMED(shape, dst_ip))[offset] = wire_bytes(arena, at + (ipv6 ? 24 : 16) + (int)offset, 4, false);
	}
	ASSUMED(shape, ipv6) = term_constant(arena, ipv6);
	ASSUMED(shape, ip_len) =
		term_with(arena, TERM_ADD, fast_path_number(arena, at + (ipv6 ? 4 : 2), 2), ipv6 ? IPV6_HEADER : 0);
	ASSUMED(shape, proto) = fast_path_number(arena, at + (ipv6 ? 6 : 9), 1);
	ASSUMED(shape, ttl) = fast_path_number(arena, at + (ipv6 ? 7 : 8), 1);
	ASSUMED(shape, dscp) = term_with(
		arena, TERM_AND, term_with(arena, TERM_SHIFT_RIGHT, fast_path_number(arena, at, 2), ipv6 ? 6 : 2), 63);
}

static void assume_transport(struct arena *arena, struct assumption *shape, int at)
{
	const struct term *tcp = term_with(arena, TERM_EQUAL, ASSUMED(shape, proto), IPPROTO_TCP);
	const struct term *sound =
		term_not(arena, term_with(arena, TERM_LESS, fast_path_number(arena, at + 12, 1), 5 << 4));

	ASSUMED(shape, src_port) = fast_path_number(arena, at, 2);
	ASSUMED(shape, dst_port) = fast_path_number(arena, at + 2, 2);
	ASSUMED(shape, has_tcp_flags) = term_binary(arena, TERM_BOTH, tcp, sound);
	ASSUMED(shape, tcp_flags) = term_select(arena, ASSUMED(shape, has_tcp_flags),
						term_with(arena, TERM_AND, fast_path_number(arena, at + 12, 2), 0xfff),
						term_constant(arena, 0));
}

struct assumption *fast_path_assume(struct arena *arena, bool ethernet, bool ipv6)
{
	struct assumption *shape = arena_new(arena, struct assumption, 1);
	const struct term *zero = term_constant(arena, 0), *one = term_constant(arena, 1);
	int network = ethernet ? ETH_HLEN : 0;

	ASSUMED(shape, ts) = term_field(arena, PACKET_FIELD(ts), INT64_MAX);
	ASSUMED(shape, has_ts) = term_field(arena, PACKET_FIELD(has_ts), 1);
	ASSUMED(shape, len) = term_field(arena, PACKET_FIELD(len), UINT16_MAX);
	ASSUMED(shape, iface) = term_field(arena, PACKET_FIELD(iface), UINT32_MAX);
	ASSUMED(shape, direction) = term_field(arena, PACKET_FIELD(direction), DIRECTION_OUT);

	ASSUMED(shape, weight) = ASSUMED(shape, has_ip) = ASSUMED(shape, has_proto) = ASSUMED(shape, has_ports) = one;
	ASSUMED(shape, siblings) = ASSUMED(shape, fragment) = ASSUMED(shape, vlan) = ASSUMED(shape, has_vlan) = zero;
	ASSUMED(shape, icmp_type) = ASSUMED(shape, icmp_code) = ASSUMED(shape, has_icmp) = zero;
	ASSUMED(shape, dst_mac) = ethernet ? wire_mac(arena, 0) : zero;
	ASSUMED(shape, src_mac) = ethernet ? wire_mac(arena, ETH_ALEN) : zero;
	ASSUMED(shape, ether_type) = ethernet ? term_constant(arena, ipv6 ? ETH_P_IPV6 : ETH_P_IP) : zero;
	ASSUMED(shape, has_dst_mac) = ASSUMED(shape, has_src_mac) = ASSUMED(shape, has_ether_type) =
		ethernet ? one : zero;
	assume_network(arena, shape, network, ipv6);
	assume_transport(arena, shape, network + (ipv6 ? IPV6_HEADER : IPV4_HEADER));
	return shape;
}

bool fast_path_serves(const struct assumption *plain, const struct scan_spec *scan_spec)
{
	for (const struct column *column = packet_columns; column->name; column++) {
		const struct field fields[] = { column->field, column->present };

		for (size_t i = 0; i < LENGTH(fields); i++)
			if (!plain->fields[fields[i].offset] && scan_spec_reads(scan_spec, fields[i]))
				return false;
	}
	return true;
}
