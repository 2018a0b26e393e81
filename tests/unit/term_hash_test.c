/* Pinned kernel tables hold the hashes of their terms, so a query's hashes must stay those of version 0.1.0. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cql/plan/plan.h"

/* Every hash that the query's tables hold, in one number. */
static uint64_t hashes_of(const char *query)
{
	struct error error;
	struct plan *plan = plan_compile(query, strlen(query), (struct plan_options){ .live = true }, &error);
	uint64_t all = 0;

	assert_non_null(plan);
	for (size_t scan = 0; scan < plan->scan_count; scan++) {
		const struct scan_spec *scan_spec = &plan->scans[scan].scan_spec;

		all = all * 31 + scan_spec->filter->hash;
		for (size_t i = 0; i < scan_spec->part_count; i++)
			all = all * 31 + scan_spec->parts[i]->hash;
		for (size_t i = 0; i < scan_spec->total_count; i++)
			all = all * 31 + total_hash(&scan_spec->totals[i]);
	}
	plan_free(plan);
	return all;
}

static void hashes_are_those_of_the_first_release(void **state)
{
	static const struct {
		const char *query;
		uint64_t hashes;
	} cases[] = {
		{ "SELECT ts, len, iface, direction FROM packets", 0x899fba237e55c1ed },
		{ "SELECT src_mac, dst_mac, ether_type, vlan FROM packets", 0x757fbd3d35bb8077 },
		{ "SELECT ip_version, ip_len, src_ip, dst_ip FROM packets", 0x446e3a1abae8a2dd },
		{ "SELECT proto, ttl, dscp, fragment FROM packets", 0x5ce7b66f9dc42f3f },
		{ "SELECT src_port, dst_port, tcp_flags FROM packets", 0x45996d87801de627 },
		{ "SELECT syn, ack, fin, rst, psh, urg FROM packets", 0x1865d377b561a9b7 },
		{ "SELECT icmp_type, icmp_code FROM packets", 0x7ed97d8335cb87f6 },
		{ "SELECT SUM(len) FROM packets SAMPLE 1 IN 10", 0xff4c0d841713c4b0 },
		{ "SELECT * FROM flows", 0x9fb831a540adfbd0 },
		{ "SELECT host, SUM(len) FROM packets GROUP BY host", 0x7f53d2dc8771e752 },
		{ "SELECT COUNT(*) FROM packets WHERE tcp AND port != 22", 0x70222bec54ea641b },
		{ "SELECT COUNT(*) FROM packets WHERE syn AND NOT ack", 0x0490330113455e1c },
		{ "SELECT MAX(ttl) FILTER (WHERE udp) FROM packets", 0xfa93e04887fc0f91 },
		{ "SELECT COUNT(*) FROM packets WHERE tcp_flags & 4", 0xfa01fbbdcbb7b1ef },
	};

	(void)state;
	for (size_t i = 0; i < LENGTH(cases); i++)
		if (hashes_of(cases[i].query) != cases[i].hashes)
			fail_msg("the hashes have changed of: %s", cases[i].query);
}

static void no_two_members_share_an_id(void **state)
{
#define MEMBER(member, id) PACKET_MEMBER(member),
	static const struct field fields[] = { FIELD_IDS(MEMBER) };
	struct arena arena = { 0 };

	(void)state;
	for (size_t i = 0; i < LENGTH(fields); i++)
		for (size_t j = 0; j < i; j++)
			assert_int_not_equal(term_field(&arena, fields[i], 1)->hash,
					     term_field(&arena, fields[j], 1)->hash);
	arena_free(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(hashes_are_those_of_the_first_release),
					    cmocka_unit_test(no_two_members_share_an_id) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
