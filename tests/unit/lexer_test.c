/* Tokens, their places, and the messages for text that is no token. */
#include "cql/syntax/lexer.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Each token as kind:text, or as TYPE:value. */
static void assert_tokens(const char *text, const char *expected)
{
	static const char *const kinds[] = {
		[TOKEN_INVALID] = "invalid", [TOKEN_WORD] = "word",   [TOKEN_NAME] = "name",
		[TOKEN_SYMBOL] = "symbol",   [TOKEN_DURATION] = "ns",
	};
	struct arena arena = { 0 };
	const char *found = "";

	for (const struct token *token = lexer_scan(&arena, text, strlen(text)); token->kind != TOKEN_END; token++) {
		const char *kind = token->kind < LENGTH(kinds) ? kinds[token->kind] : NULL;
		char value[VALUE_TEXT_SIZE];

		found = arena_format(&arena, "%s%s%s:%s", found, *found ? " " : "",
				     kind ? kind : type_name(token->value.type),
				     value_format(&token->value, value) ? value : token->text);
	}
	assert_string_equal(found, expected);
	arena_free(&arena);
}

static void words_names_and_text(void **state)
{
	(void)state;
	assert_tokens("Select _a1 größe", "word:Select word:_a1 word:größe");
	assert_tokens("\"a \"\"b\"\"\" `c``d`", "name:a \"b\" name:c`d");
	assert_tokens("'it''s' '' '--“'", "TEXT:it's TEXT: TEXT:--“");
	assert_tokens("p.len", "word:p symbol:. word:len");
}

static void blanks_and_comments(void **state)
{
	(void)state;
	assert_tokens("\xef\xbb\xbf a -- it's\r\nb /* c\n*/\td/***/e--", "word:a word:b word:d word:e");
	assert_tokens("1 - -1", "INT:1 symbol:- symbol:- INT:1");
}

static void symbols(void **state)
{
	(void)state;
	assert_tokens("<<=<<<=<>==>>>=!=",
		      "symbol:<<= symbol:<< symbol:<= symbol:!= symbol:= symbol:>> symbol:>= symbol:!=");
}

static void numbers_and_durations(void **state)
{
	(void)state;
	assert_tokens("0 010 0x1e+1 0XFF", "INT:0 INT:10 INT:30 symbol:+ INT:1 INT:255");
	assert_tokens("1.5 .5 2. 1e6 2.5E-3", "FLOAT:1.5 FLOAT:0.5 FLOAT:2 FLOAT:1000000 FLOAT:0.0025");
	assert_tokens("10.0/8", "FLOAT:10 symbol:/ INT:8");
	assert_tokens("10ms 1d 1.5s 1m0.5s", "ns:10000000 ns:86400000000000 ns:1500000000 ns:60500000000");
}

static void addresses_come_before_names_and_numbers(void **state)
{
	(void)state;
	assert_tokens("fe80::1 ::1 :: 1e6:: dead::beef", "IP:fe80::1 IP:::1 IP::: IP:1e6:: IP:dead::beef");
	assert_tokens("a=::ffff:1.2.3.4", "word:a symbol:= IP:::ffff:1.2.3.4");
	assert_tokens("(10.0.0.0/8,2001:db8::/32)",
		      "symbol:( PREFIX:10.0.0.0/8 symbol:, PREFIX:2001:db8::/32 symbol:)");
	assert_tokens("10.1.2.3 / 8", "IP:10.1.2.3 symbol:/ INT:8");
	assert_tokens("02:00:00:00:00:01 FF:ff:ff:ff:ff:ff", "MAC:02:00:00:00:00:01 MAC:ff:ff:ff:ff:ff:ff");
	assert_tokens("02:00:00:00:00:00:00:01", "IP:2::1");
	assert_tokens("dead fe80", "word:dead word:fe80");
}

static void any_address_is_one_token(void **state)
{
	(void)state;
	for (int i = 0; i < 5000; i++) {
		bool ipv6 = i % 2;
		uint16_t groups[8];
		char text[INET6_ADDRSTRLEN], expected[VALUE_TEXT_SIZE];

		for (size_t group = 0; group < LENGTH(groups); group++)
			groups[group] = lrand48() % 2 ? (uint16_t)lrand48() : 0;
		inet_ntop(ipv6 ? AF_INET6 : AF_INET, groups, text, sizeof text);
		snprintf(expected, sizeof expected, "IP:%s", text);
		assert_tokens(text, expected);
	}
}

static void problems_have_their_own_message_and_place(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "a 10.0.0.256 b", "10.0.0.256", "not an IPv4 address" },
		{ "10.0.0/8", "10.0.0", "not an IPv4 address" },
		{ "1.2.3.4.5", "1.2.3.4.5", "not an IPv4 address" },
		{ "10.0.0.0/33", "10.0.0.0/33", "from 0 to 32" },
		{ "::/129", "::/129", "from 0 to 128" },
		{ "10.0.0.0/255.0.0.0", "10.0.0.0/255.0.0.0", "not a prefix" },
		{ "10.0.0.1:80", "10.0.0.1:80", "port" },
		{ "fe80::g", "fe80::g", "not an IPv6 address" },
		{ "02:00:00:00:01", "02:00:00:00:01", "not a MAC address" },
		{ "len::float", "len::float", "CAST" },
		{ "ts > 03:10", "03:10", "single quotes" },
		{ "ts > 2024-01-02", "2024-01-02", "single quotes" },
		{ "a:b", ":", "unexpected character ':'" },
		{ "9223372036854775809", "9223372036854775809", "out of range for INT" },
		{ "0xffffffffffffffff", "0xffffffffffffffff", "out of range for INT" },
		{ "1e999", "1e999", "out of range for FLOAT" },
		{ "10k", "10k", "not a number" },
		{ "0x", "0x", "not a number" },
		{ "0.5ns", "0.5ns", "whole nanoseconds" },
		{ "a 'b''", "'", "no closing '" },
		{ "\"a", "\"", "no closing \"" },
		{ "\"\"", "\"\"", "cannot be empty" },
		{ "a /*/", "/*", "no closing */" },
		{ "a=‘in’", "‘", "curly quote" },
		{ "a”", "”", "curly quote" },
		{ "a\u00a0b", "\u00a0", "no-break space" },
		{ "a ≥ 1", "≥", "U+2265" },
		{ "a\033", "\033", "U+001B" },
		{ "a\xe2\x80", "\xe2", "not valid UTF-8" },
		{ "a && b", "&&", "did you mean AND?" },
		{ "@a", "@", "unexpected character '@'" },
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		struct arena arena = { 0 };
		const struct token *token = lexer_scan(&arena, cases[i][0], strlen(cases[i][0]));

		while (token[1].kind != TOKEN_END)
			token++;
		if (token->kind != TOKEN_INVALID || !strstr(token->text, cases[i][2]))
			fail_msg("%s gave: %s", cases[i][0], token->text);
		assert_string_equal(arena_text(&arena, cases[i][0] + token->span.start, token->span.length),
				    cases[i][1]);
		arena_free(&arena);
	}
}

static void a_nul_is_refused_even_in_text(void **state)
{
	(void)state;

	struct arena arena = { 0 };
	const struct token *token = lexer_scan(&arena, "'a\0b'", 5);

	assert_int_equal(token->kind, TOKEN_INVALID);
	assert_int_equal(token->span.start, 2);
	assert_non_null(strstr(token->text, "NUL"));
	arena_free(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(words_names_and_text),
		cmocka_unit_test(blanks_and_comments),
		cmocka_unit_test(symbols),
		cmocka_unit_test(numbers_and_durations),
		cmocka_unit_test(addresses_come_before_names_and_numbers),
		cmocka_unit_test(any_address_is_one_token),
		cmocka_unit_test(problems_have_their_own_message_and_place),
		cmocka_unit_test(a_nul_is_refused_even_in_text),
	};

	srand48(1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
