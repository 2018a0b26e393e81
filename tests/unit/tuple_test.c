/* Tuples must order as value_compare does, and read back whole. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cql/types/tuple.h"

static unsigned short seed[3] = { 1, 2, 3 };

static int64_t random_integer(void)
{
	int64_t bits = (int64_t)((uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed));

	return bits >> nrand48(seed) % 64;
}

static struct value random_value(enum type type)
{
	static const char *const texts[] = { "", "a", "ab", "abc", "b", "\xff", "a\x01" };
	const char *text = texts[nrand48(seed) % 7];
	struct value address = { .type = TYPE_IP, .ipv6 = nrand48(seed) & 1 };

	if (nrand48(seed) % 10 == 0)
		return (struct value){ 0 };
	if (type == TYPE_FLOAT)
		return value_real((double)random_integer() / (double)(1 + nrand48(seed) % 1000));
	if (type == TYPE_TEXT)
		return value_text(text, strlen(text));
	if (type != TYPE_IP && type != TYPE_PREFIX)
		return value_integer(type, type == TYPE_BOOL ? random_integer() & 1 : random_integer());
	address.bits = address.ipv6 ? 128 : 32;
	for (int i = 0; i < address.bits / 8; i++)
		address.address[i] = nrand48(seed) % 4 ? 0 : 0xff;
	return type == TYPE_IP ? address : value_network(&address, (unsigned)(nrand48(seed) % 129));
}

static int sign(int number)
{
	return (number > 0) - (number < 0);
}

static void test_order_and_round_trip(void **state)
{
	(void)state;
	for (int trial = 0; trial < 200000; trial++) {
		enum type type = TYPE_INT + trial % TYPE_MAC;
		struct value a = random_value(type), b = random_value(type), read;
		uint8_t x[64], y[64];
		size_t x_size = (size_t)(tuple_put(x, &a) - x), y_size = (size_t)(tuple_put(y, &b) - y);
		int order = sign(value_compare(&a, &b));

		assert_int_equal(sign(tuple_compare(x, x_size, y, y_size)), order);
		assert_ptr_equal(tuple_get(x, &read), x + x_size);
		assert_int_equal(read.type, a.type);
		assert_int_equal(value_compare(&read, &a), 0);

		x_size = (size_t)(tuple_put_ordered(x, &a, true, false) - x);
		y_size = (size_t)(tuple_put_ordered(y, &b, true, false) - y);
		assert_int_equal(sign(tuple_compare(x, x_size, y, y_size)), -order);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_order_and_round_trip) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
