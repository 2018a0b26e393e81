/* Amounts of memory, both ways. */
#include "cql/types/byte_size.h"

#include "cql/types/arena.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void sizes_are_powers_of_1024(void **state)
{
	(void)state;

	static const struct {
		const char *text;
		size_t size;
	} cases[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "7B", 7 },
		{ "64k", 64 << 10 },
		{ "512M", 512 << 20 },
		{ "16Mi", 16 << 20 },
		{ "1.5GiB", 3u << 29 },
		{ "2 gb", 1u << 31 },
		{ "1T", (size_t)1 << 40 },
		{ "1E", (size_t)1 << 60 },
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		size_t size;

		assert_true(size_parse(cases[i].text, &size));
		assert_int_equal(size, cases[i].size);
	}
}

static void malformed_sizes_are_refused(void **state)
{
	(void)state;

	static const char *const texts[] = {
		"", "M", ".", "-1", "1e3", "0x10", "inf", "1.2.3", "1X", "1iB", "1MM", "16E", "18446744073709551616"
	};
	size_t size;

	for (size_t i = 0; i < LENGTH(texts); i++)
		if (size_parse(texts[i], &size))
			fail_msg("'%s' was read", texts[i]);
}

static void sizes_print_with_one_decimal_at_most(void **state)
{
	(void)state;

	char text[SIZE_TEXT_SIZE];

	assert_string_equal(size_format(1023, text), "1023 B");
	assert_string_equal(size_format(1024, text), "1 KiB");
	assert_string_equal(size_format(3 << 19, text), "1.5 MiB");
	assert_string_equal(size_format((1 << 20) - 1, text), "1 MiB");
	assert_string_equal(size_format(SIZE_MAX, text), "16 EiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_are_powers_of_1024),
		cmocka_unit_test(malformed_sizes_are_refused),
		cmocka_unit_test(sizes_print_with_one_decimal_at_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
