/* Protocol names, against libc's numbers. */
#include "cql/types/ip_protocol.h"

#include "cql/types/arena.h"

#include <netinet/in.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void names_have_the_numbers_of_libc(void **state)
{
	(void)state;

	static const struct protocol known[] = {
		{ "hopopt", IPPROTO_HOPOPTS }, { "icmp", IPPROTO_ICMP },       { "igmp", IPPROTO_IGMP },
		{ "ipip", IPPROTO_IPIP },      { "tcp", IPPROTO_TCP },         { "egp", IPPROTO_EGP },
		{ "udp", IPPROTO_UDP },        { "dccp", IPPROTO_DCCP },       { "rsvp", IPPROTO_RSVP },
		{ "gre", IPPROTO_GRE },        { "esp", IPPROTO_ESP },         { "ah", IPPROTO_AH },
		{ "icmpv6", IPPROTO_ICMPV6 },  { "pim", IPPROTO_PIM },         { "ipcomp", IPPROTO_COMP },
		{ "sctp", IPPROTO_SCTP },      { "udplite", IPPROTO_UDPLITE },
	};

	for (size_t i = 0; i < LENGTH(known); i++) {
		assert_int_equal(protocol_number(known[i].name, strlen(known[i].name)), known[i].number);
		assert_string_equal(protocol_name(known[i].number), known[i].name);
	}
}

static void only_whole_names_match_in_any_case(void **state)
{
	(void)state;
	assert_int_equal(protocol_number("ICMP6", 5), IPPROTO_ICMPV6);
	assert_int_equal(protocol_number("udplite", 3), IPPROTO_UDP);
	assert_int_equal(protocol_number("tc", 2), -1);
	assert_null(protocol_name(256 + IPPROTO_TCP));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_have_the_numbers_of_libc),
		cmocka_unit_test(only_whole_names_match_in_any_case),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
