/* Values against libc's own conversions. */
#include "cql/types/value.h"

#include "cql/types/arena.h"

#include <arpa/inet.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { ROUNDS = 20000 };

static uint64_t random_bits(void)
{
	return (uint64_t)mrand48() << 32 | (uint32_t)mrand48();
}

static struct value parsed(enum type type, const char *text)
{
	struct value value;

	if (!value_parse(type, text, strlen(text), &value))
		fail_msg("'%s' was not read as %s", text, type_name(type));
	assert_int_equal(value.type, type);
	return value;
}

static void assert_text(struct value value, const char *expected)
{
	char text[VALUE_TEXT_SIZE];
	size_t length = value_format(&value, text);

	assert_int_equal(length, strlen(text));
	assert_string_equal(text, expected);
}

static int order(struct value a, struct value b)
{
	int result = value_compare(&a, &b);

	return (result > 0) - (result < 0);
}

/* With runs of zeros, which IPv6 text shortens. */
static struct value random_address(bool ipv6)
{
	struct value value = { .address = { 0 }, .type = TYPE_IP, .ipv6 = ipv6, .bits = ipv6 ? 128 : 32 };

	for (size_t i = 0; i < value.bits / 8u; i += 2)
		if (lrand48() % 3) {
			value.address[i] = (uint8_t)lrand48();
			value.address[i + 1] = (uint8_t)lrand48();
		}
	return value;
}

static bool bit(const struct value *value, unsigned index)
{
	return value->address[index / 8] >> (7 - index % 8) & 1;
}

static void integers_match_printf(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		int64_t integer = i == 0 ? INT64_MIN : i == 1 ? INT64_MAX : (int64_t)random_bits() >> i % 64;
		char expected[VALUE_TEXT_SIZE];

		snprintf(expected, sizeof expected, "%" PRId64, integer);
		assert_text(value_integer(TYPE_INT, integer), expected);
		assert_int_equal(parsed(TYPE_INT, expected).integer, integer);
	}
}

static int significant_digits(const char *text)
{
	int count = 0, significant = 0;

	for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
		count += *text != '.';
		if (*text > '0')
			significant = count;
	}
	return significant;
}

static void check_real(double real)
{
	struct value value = value_real(real);
	char text[VALUE_TEXT_SIZE], shorter[512];

	value_format(&value, text);
	assert_true(strtod(text, NULL) == real);
	assert_true(parsed(TYPE_FLOAT, text).real == real);
	assert_int_equal(!strchr(text, 'e'), real == 0 || (fabs(real) >= 1e-6 && fabs(real) < 1e21));
	if (significant_digits(text) > 1) {
		snprintf(shorter, sizeof shorter, "%.*e", significant_digits(text) - 2, real);
		assert_true(strtod(shorter, NULL) != real);
		/* Where the nearest decimal of its length reads back, it is that one. */
		snprintf(shorter, sizeof shorter, "%.*e", significant_digits(text) - 1, real);
		assert_true(strtod(shorter, NULL) != real || strtold(shorter, NULL) == strtold(text, NULL));
	}
}

static void reals_are_shortest_and_read_back(void **state)
{
	(void)state;
	for (int exponent = -1074; exponent < 1024; exponent++)
		check_real(ldexp(1, exponent));
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t bits = random_bits();
		double real;

		memcpy(&real, &bits, sizeof real);
		if (isfinite(real))
			check_real(real);
		check_real((double)mrand48() / pow(10, i % 20));
		check_real(ldexp((double)(bits >> 11), -(i % 72)));
	}
}

/* As ECMAScript's Number::toString spells them. */
static void reals_have_the_familiar_spelling(void **state)
{
	(void)state;
	assert_text(value_real(2), "2");
	assert_text(value_real(-0.0), "0");
	assert_text(value_real(-1.5), "-1.5");
	assert_text(value_real(0.1 + 0.2), "0.30000000000000004");
	assert_text(value_real(1e-6), "0.000001");
	assert_text(value_real(1.5e-7), "1.5e-7");
	assert_text(value_real(1e20), "100000000000000000000");
	assert_text(value_real(1e21), "1e+21");
	assert_text(value_real(0x1p-44), "5.684341886080802e-14");
	assert_text(value_real(DBL_TRUE_MIN), "5e-324");
	assert_text(value_real(DBL_MAX), "1.7976931348623157e+308");
}

static void times_match_strftime(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		time_t seconds = (int64_t)random_bits() % 9000000000;
		char expected[VALUE_TEXT_SIZE];

		strftime(expected, sizeof expected, "%FT%TZ", gmtime(&seconds));
		assert_text(value_integer(TYPE_TIME, seconds * 1000000000), expected);
	}
	assert_text(value_integer(TYPE_TIME, 10000000), "1970-01-01T00:00:00.010Z");
	assert_text(value_integer(TYPE_TIME, 1000), "1970-01-01T00:00:00.000001Z");
	assert_text(value_integer(TYPE_TIME, -1), "1969-12-31T23:59:59.999999999Z");
	assert_text(value_integer(TYPE_TIME, INT64_MIN), "1677-09-21T00:12:43.145224192Z");
	assert_text(value_integer(TYPE_TIME, INT64_MAX), "2262-04-11T23:47:16.854775807Z");
}

static void addresses_match_inet_ntop(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		struct value address = random_address(i % 2);
		char expected[INET6_ADDRSTRLEN];

		inet_ntop(address.ipv6 ? AF_INET6 : AF_INET, address.address, expected, sizeof expected);
		assert_text(address, expected);
		assert_int_equal(order(parsed(TYPE_IP, expected), address), 0);
	}
}

static void macs_match_ether_aton(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		struct value mac = value_integer(TYPE_MAC, (int64_t)(random_bits() >> 16));
		char text[VALUE_TEXT_SIZE];

		assert_int_equal(value_format(&mac, text), 17);
		assert_int_equal(parsed(TYPE_MAC, text).integer, mac.integer);

		const struct ether_addr *read = ether_aton(text);

		assert_non_null(read);
		for (int byte = 0; byte < 6; byte++)
			assert_int_equal(read->ether_addr_octet[byte], mac.integer >> (40 - 8 * byte) & 0xff);
	}
}

static void other_spellings_become_canonical(void **state)
{
	(void)state;
	assert_text(parsed(TYPE_INT, " +010\t"), "10");
	assert_text(parsed(TYPE_INT, "-0X1f"), "-31");
	assert_text(parsed(TYPE_FLOAT, ".5E1"), "5");
	assert_text(parsed(TYPE_BOOL, "True"), "true");
	assert_text(parsed(TYPE_BOOL, "0"), "false");
	assert_text(parsed(TYPE_IP, "2001:DB8:0:0:0:0:0:01"), "2001:db8::1");
	assert_text(parsed(TYPE_PREFIX, "10.255.2.3/9"), "10.128.0.0/9");
	assert_text(parsed(TYPE_PREFIX, "::1"), "::1/128");
	assert_text(parsed(TYPE_MAC, "02-AB-00-00-00-0f"), "02:ab:00:00:00:0f");
	assert_text((struct value){ 0 }, "");
}

static void malformed_text_is_refused(void **state)
{
	(void)state;

	static const struct {
		enum type type;
		const char *texts[10];
	} cases[] = {
		{ TYPE_INT, { "", " ", "-", "1.0", "1 2", "0x", "x", "9223372036854775808", "-9223372036854775809" } },
		{ TYPE_FLOAT, { "", ".", "nan", "inf", "1e999", "1e-999", "1e", "1,5" } },
		{ TYPE_BOOL, { "2", "tru" } },
		{ TYPE_IP, { "10.0.0", "10.0.0.256", "010.0.0.1", "10.0.0.0/8", ":::", "1::2::3", "fe80::1%eth0" } },
		{ TYPE_PREFIX,
		  { "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-0", "10.0.0.0/ 8", "::/129", "::/4294967296", "/8" } },
		{ TYPE_MAC, { "02:00:00:00:00", "2:0:0:0:0:1", "02:00-00:00:00:01", "02:00:00:00:00:0g" } },
	};
	struct value value;

	for (size_t i = 0; i < LENGTH(cases); i++)
		for (const char *const *text = cases[i].texts; *text; text++)
			if (value_parse(cases[i].type, *text, strlen(*text), &value))
				fail_msg("'%s' was read as %s", *text, type_name(cases[i].type));
	assert_false(value_parse(TYPE_INT, "1\0002", 3, &value));
}

/* A long double holds every INT and every FLOAT exactly. */
static void integers_meet_reals_exactly(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		int64_t integer = i == 0 ? INT64_MAX : i == 3 ? INT64_MIN : (int64_t)random_bits() >> i % 64;
		double real = i % 3 ? nextafter((double)integer, i % 3 == 1 ? INFINITY : -INFINITY) : (double)integer;
		int expected = ((long double)integer > real) - ((long double)integer < real);

		assert_int_equal(order(value_integer(TYPE_INT, integer), value_real(real)), expected);
		assert_int_equal(order(value_real(real), value_integer(TYPE_INT, integer)), -expected);
	}
}

static void assert_ascending(const struct value *values, int count)
{
	for (int i = 0; i < count; i++)
		for (int j = 0; j < count; j++)
			assert_int_equal(order(values[i], values[j]), (i > j) - (i < j));
}

static void values_have_their_stated_order(void **state)
{
	(void)state;

	const struct value null = { 0 };
	const struct value texts[] = { null,
				       value_text(NULL, 0),
				       value_text("B", 1),
				       value_text("ab", 1),
				       value_text("ab", 2),
				       value_text("é", 2) };
	const struct value prefixes[] = { null,
					  parsed(TYPE_PREFIX, "9.0.0.0/8"),
					  parsed(TYPE_PREFIX, "10.0.0.0/8"),
					  parsed(TYPE_PREFIX, "10.0.0.0/9"),
					  parsed(TYPE_PREFIX, "200.0.0.0/8"),
					  parsed(TYPE_PREFIX, "::/0") };

	assert_ascending(texts, LENGTH(texts));
	assert_ascending(prefixes, LENGTH(prefixes));
}

static void networks_agree_bit_by_bit(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		struct value address = random_address(i % 2), other = address, foreign = random_address(!address.ipv6);
		unsigned bits = (unsigned)lrand48() % (address.bits + 1u), flipped = (unsigned)lrand48() % address.bits;
		struct value network = value_network(&address, bits), wider = value_network(&network, bits / 2);

		for (unsigned index = 0; index < 128; index++)
			assert_int_equal(bit(&network, index), index < bits && bit(&address, index));
		other.address[flipped / 8] ^= 0x80 >> flipped % 8;
		assert_int_equal(value_within(&other, &network), flipped >= bits);
		assert_false(value_within(&foreign, &network));
		assert_true(value_within(&network, &wider));
		assert_int_equal(value_within(&wider, &network), bits == 0);
		assert_int_equal(value_network(&network, 500).bits, bits);
	}
}

static void types_are_found_by_name(void **state)
{
	(void)state;
	for (enum type type = TYPE_INT; type <= TYPE_MAC; type++)
		assert_int_equal(type_named(type_name(type), strlen(type_name(type))), type);
	assert_int_equal(type_named("BigInt", 6), TYPE_INT);
	assert_int_equal(type_named("int", 2), TYPE_NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(integers_match_printf),
		cmocka_unit_test(reals_are_shortest_and_read_back),
		cmocka_unit_test(reals_have_the_familiar_spelling),
		cmocka_unit_test(times_match_strftime),
		cmocka_unit_test(addresses_match_inet_ntop),
		cmocka_unit_test(macs_match_ether_aton),
		cmocka_unit_test(other_spellings_become_canonical),
		cmocka_unit_test(malformed_text_is_refused),
		cmocka_unit_test(integers_meet_reals_exactly),
		cmocka_unit_test(values_have_their_stated_order),
		cmocka_unit_test(networks_agree_bit_by_bit),
		cmocka_unit_test(types_are_found_by_name),
	};

	srand48(1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
