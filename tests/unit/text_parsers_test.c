/* The parsers that take several bytes at a time, against libc on texts that are right or nearly so. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cql/types/address_parse.h"
#include "userspace/input/byte_search.h"
#include "userspace/input/rows/field_value.h"

enum { ROUNDS = 100000, TEXT_SIZE = 96 };

static unsigned below(unsigned limit)
{
	return (unsigned)lrand48() % limit;
}

/* Replaces, removes or inserts up to two bytes. */
static void mistype(char *text, const char *alphabet)
{
	for (unsigned edits = below(3); edits-- && *text;) {
		size_t length = strlen(text), at = below(length), edit = below(3);

		if (edit == 0) {
			memmove(text + at, text + at + 1, length - at);
			continue;
		}
		if (edit == 1)
			memmove(text + at + 1, text + at, length - at + 1);
		text[at] = alphabet[below(strlen(alphabet))];
	}
}

static void make_address(char *text)
{
	uint8_t bytes[16];
	unsigned kind = below(4);

	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = below(2) ? 0 : (uint8_t)(below(256) >> below(8));
	if (kind < 3) {
		inet_ntop(kind ? AF_INET6 : AF_INET, bytes, text, TEXT_SIZE);
		return;
	}
	for (unsigned groups = below(8); groups--;)
		text += sprintf(text, below(4) ? "%X:" : "%04x::", below(0x10000));
	inet_ntop(AF_INET, bytes, text, TEXT_SIZE / 4);
}

static void addresses_are_those_of_inet_pton(void **state)
{
	size_t valid = 0;

	(void)state;
	srand48(1);
	for (size_t round = 0; round < ROUNDS; round++) {
		char text[TEXT_SIZE];
		uint8_t expected[16] = { 0 };
		struct value value;

		make_address(text);
		mistype(text, "..::0012569afg/ \xb0");

		size_t length = strlen(text);
		char *exact = malloc(length); /* so that a sanitizer sees a read past it */
		bool ipv6 = strchr(text, ':'), good = inet_pton(ipv6 ? AF_INET6 : AF_INET, text, expected) == 1;

		// NOLINTNEXTLINE(bugprone-not-null-terminated-result): it needs no NUL
		memcpy(exact, text, length);
		if (address_parse(exact, length, &value) != good ||
		    (good && (value.ipv6 != ipv6 || memcmp(value.address, expected, sizeof expected) != 0)))
			fail_msg("'%s'", text);
		valid += good;
		free(exact);
	}
	assert_in_range(valid, ROUNDS / 4, 3 * ROUNDS / 4);
}

static void plain_numbers_are_those_of_strtoll_and_strtod(void **state)
{
	regex_t plain;

	(void)state;
	srand48(2);
	assert_int_equal(regcomp(&plain, "^-?(0|[1-9][0-9]*)(\\.[0-9]+)?$", REG_EXTENDED | REG_NOSUB), 0);
	for (size_t round = 0; round < ROUNDS / 4; round++) {
		char text[TEXT_SIZE] = { 0 }, digits[TEXT_SIZE] = { 0 };
		size_t count = 0;

		sprintf(text, "%" PRIu64, ((uint64_t)mrand48() << 32 ^ (uint64_t)lrand48()) >> below(64));
		mistype(text, "...--09/:e\xb0");
		for (const char *at = text; *at; at++)
			if (*at != '.' && *at != '-')
				digits[count++] = *at;
		errno = 0;

		int64_t expected = strtoll(digits, NULL, 10);
		bool good = !errno && count <= FIELD_DIGIT_LIMIT && !regexec(&plain, text, 0, NULL, 0);
		const char *point = strchr(text, '.');
		struct input_field field = field_of(FIELD_TEXT, text, strlen(text));

		field_find_number(&field, true);
		if (field.form != (!good   ? FIELD_TEXT
				   : point ? FIELD_DECIMAL
					   : FIELD_WHOLE) ||
		    (good && (field.digits != (*text == '-' ? -expected : expected) ||
			      field.scale != (point ? strlen(point + 1) : 0))))
			fail_msg("'%s'", text);

		struct value real = { 0 };

		if (good &&
		    (!field_convert_digits(&field, TYPE_FLOAT, &real.integer) || real.real != strtod(text, NULL)))
			fail_msg("'%s' as a FLOAT", text);
	}
	regfree(&plain);
}

static void a_block_has_a_bit_for_each_match(void **state)
{
	(void)state;
	for (uint64_t bits = 0; bits < 1 << BYTE_BLOCK_SIZE; bits++) {
		char text[BYTE_BLOCK_SIZE];

		for (size_t i = 0; i < sizeof text; i++)
			text[i] = bits >> i & 1 ? ',' : '\xac';
		assert_int_equal(byte_block_bits(byte_block_at(text) == ','), bits);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_those_of_inet_pton),
		cmocka_unit_test(plain_numbers_are_those_of_strtoll_and_strtod),
		cmocka_unit_test(a_block_has_a_bit_for_each_match),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
