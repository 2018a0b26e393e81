/* Messages, their carets, and the UTF-8 decoding that keeps them harmless. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "userspace/output/message.h"
#include "userspace/output/safe_text.h"

/* What follows the message's own line. The caller frees it. */
static char *excerpt(const char *query, uint32_t start, uint32_t length)
{
	struct error error;
	char *text;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	const char *first = "message_test: bad \\x1b[0m\n";

	error_at(&error, (struct span){ start, length }, "bad \033[0m");
	message_print_error(file, &error, query, strlen(query));
	fclose(file);
	assert_memory_equal(text, first, strlen(first));
	return memmove(text, text + strlen(first), size - strlen(first) + 1);
}

static void expect_excerpt(const char *query, uint32_t start, uint32_t length, const char *expected)
{
	char *text = excerpt(query, start, length);

	assert_string_equal(text, expected);
	free(text);
}

static void the_caret_is_under_the_place(void **state)
{
	(void)state;
	expect_excerpt("SELECT lne FROM", 7, 3, "  SELECT lne FROM\n         ^~~\n");
	expect_excerpt("SELECT\n", 7, 0, "  SELECT\n        ^\n");
	expect_excerpt("", 0, 0, "  \n  ^\n");
	expect_excerpt("a\r\n\tb c\r\nd", 6, 100, "  line 2:  b c\n             ^\n");
	expect_excerpt("'漢\033' x", 7, 1, "  '漢\\x1b' x\n           ^\n");
}

static void a_long_line_is_cut_around_the_place(void **state)
{
	char query[1000] = { 0 };

	(void)state;
	for (uint32_t place = 0; place < sizeof query - 1; place++) {
		memset(query, 'a', sizeof query - 1);
		query[place] = 'X';

		char *text = excerpt(query, place, 1), *second = strchr(text, '\n') + 1;

		assert_in_range(second - text, 100, 201);
		assert_int_equal(text[strchr(second, '^') - second], 'X');
		free(text);
	}
}

static void decoding_agrees_with_libc(void **state)
{
	unsigned seed = 1;

	(void)state;
	for (int round = 0; round < 500000; round++) {
		size_t length = 1 + rand_r(&seed) % 4;
		char bytes[4] = { (char)(1 + rand_r(&seed) % 255) };
		wchar_t wide;

		for (size_t i = 1; i < length; i++)
			bytes[i] = (char)(0x78 + rand_r(&seed) % 0x50); /* around the continuation bytes */

		struct text_character character = text_next(bytes, length);
		size_t size = mbrtowc(&wide, bytes, length, &(mbstate_t){ 0 });
		bool valid = size <= length && wide <= 0x10ffff; /* glibc goes beyond Unicode */

		assert_int_equal(character.code, valid ? wide : TEXT_INVALID);
		assert_int_equal(character.size, valid ? size : 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_caret_is_under_the_place),
		cmocka_unit_test(a_long_line_is_cut_around_the_place),
		cmocka_unit_test(decoding_agrees_with_libc),
	};

	setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
