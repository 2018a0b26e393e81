/* Suggestions for misspelt names. */
#include "cql/types/suggest.h"

#include "cql/types/arena.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const char *suggestion(const char *typed)
{
	static const char *const names[] = { "ts", "len", "src_ip", "src_port", "dst_ip", "dst_port", "FROM", "GROUP" };
	struct suggest suggest = { .typed = typed };

	for (size_t i = 0; i < LENGTH(names); i++)
		suggest_offer(&suggest, names[i]);
	return suggest.best ? suggest.best : "";
}

static void slips_find_their_name(void **state)
{
	(void)state;
	assert_string_equal(suggestion("srcip"), "src_ip");
	assert_string_equal(suggestion("dest_port"), "dst_port");
	assert_string_equal(suggestion("source_ip"), "src_ip");
	assert_string_equal(suggestion("form"), "FROM");
	assert_string_equal(suggestion("GROPU"), "GROUP");
	assert_string_equal(suggestion("length"), "len");
}

static void the_first_of_equals_stays(void **state)
{
	(void)state;
	assert_string_equal(suggestion("ssx_ip"), "src_ip");
}

static void strangers_get_no_suggestion(void **state)
{
	(void)state;

	char endless[1000] = { 0 };

	assert_string_equal(suggestion(""), "");
	assert_string_equal(suggestion("t"), "");
	assert_string_equal(suggestion("payload"), "");
	assert_string_equal(suggestion(memset(endless, 'a', sizeof endless - 1)), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slips_find_their_name),
		cmocka_unit_test(the_first_of_equals_stays),
		cmocka_unit_test(strangers_get_no_suggestion),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
