/* What works on whole columns gives what working on each value does: packed rows, few keys, and arithmetic. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/state/few_keys.h"
#include "tests/unit/executor_fixture.h"
#include "userspace/engine/packed_rows.h"

enum { WIDTH = 4, SEEDS = 200 };

static struct rng rng;
static struct value memory[WIDTH][BATCH_ROWS];
static bool nulls[WIDTH][BATCH_ROWS];
static struct vector columns[WIDTH];

static size_t below(size_t limit)
{
	return rng_next(&rng) % limit;
}

/* Texts are parts of one string, so many have the same ends. */
static struct value make_value(enum type type, uint64_t choice)
{
	static const char letters[] =
		"aaaaaaaaaaaaaaaaaaaaaaaaaaaaabaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
	uint64_t bits = rng_next(&(struct rng){ .state = choice });
	struct value address = { .type = TYPE_IP, .ipv6 = bits & 1, .bits = bits & 1 ? 128 : 32 };

	address.address[address.ipv6 && bits & 2 ? 15 : 0] = (uint8_t)(bits >> 8) % 4;
	switch (type) {
	case TYPE_TEXT:
		return value_text(letters + bits % 32, (size_t[]){ 0, 2, 3, 7, 9, 16, 17, 30 }[bits >> 61]);
	case TYPE_IP:
		return address;
	case TYPE_PREFIX:
		return value_network(&address, 8 + (unsigned)(bits >> 62));
	case TYPE_FLOAT:
		return value_real((double)(int32_t)bits / 7);
	default:
		return value_integer(type, type == TYPE_BOOL  ? (int64_t)(bits & 1)
					   : type == TYPE_MAC ? (int64_t)(bits >> 16)
							      : (int64_t)bits >> bits % 64);
	}
}

static void make_columns(size_t width, size_t count, size_t choices)
{
	for (size_t i = 0; i < width; i++) {
		size_t first = below(1000), null_in = 1 + below(2) * 9 * below(100);

		columns[i] = (struct vector){ .type = 1 + below(TYPE_MAC), .nulls = nulls[i], .values = memory[i] };
		for (size_t row = 0; row < count; row++) {
			struct value value = make_value(columns[i].type, first + below(choices));

			vector_set(&columns[i], row, below(null_in + 1) ? &value : &(struct value){ 0 });
		}
	}
}

static bool same_row(const struct vector *a, size_t a_row, const struct vector *b, size_t b_row, size_t width)
{
	for (size_t i = 0; i < width; i++) {
		struct value one = vector_get(&a[i], a_row), other = vector_get(&b[i], b_row);

		if (one.type != other.type || (one.type && value_compare(&one, &other)))
			return false;
	}
	return true;
}

static void packed_rows_come_back_and_damage_does_no_harm(void **state)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer packed = { 0 }, unpacked = { 0 };
	struct packer packer;
	struct error error;

	(void)state;
	packer_open(&packer, &error);
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		rng.state = seed;

		size_t width = 1 + below(WIDTH), end = 1 + below(seed % 2 ? BATCH_ROWS : 4), first = below(end);
		struct vector back[WIDTH];
		struct row_batch rows = { .columns = back, .width = width };

		make_columns(width, end, 1 + below(500));
		for (size_t i = 0; i < width; i++)
			back[i].type = columns[i].type;
		packed.size = 0;
		packed_rows_write(&packer, &packed, columns, width, first, end - first);

		struct slice whole = { .at = packed.bytes, .end = packed.bytes + packed.size };

		assert_true(packed_rows_read(whole, &rows, &unpacked, &budget, &error));
		assert_int_equal(rows.count, end - first);
		for (size_t row = first; row < end; row++)
			assert_true(same_row(columns, row, back, row - first, width));
		assert_false(packed_rows_read((struct slice){ .at = whole.at, .end = whole.at + below(packed.size) },
					      &rows, &unpacked, &budget, &error));
		packed.bytes[below(MIN(packed.size, (size_t)40))] ^= 1 << below(8);
		for (size_t row = packed_rows_read(whole, &rows, &unpacked, &budget, &error) ? rows.count : 0; row--;)
			assert_true(same_row(back, row, back, row, width));
	}
	free(packed.bytes);
	free(unpacked.bytes);
	packer_close(&packer);
}

static void rows_have_one_code_just_if_they_are_equal(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		rng.state = seed;

		size_t width = 1 + below(3), end = 1 + below(BATCH_ROWS), first = below(end), seen = 0;
		struct few_keys keys;

		make_columns(width, end, 1 + below(width == 1 ? 90 : 9));

		size_t count = few_keys_find(&keys, columns, width, first, end);

		assert_in_range(count, MIN(end - first, (size_t)HASH_TABLE_BATCH), end - first);
		for (size_t i = 0; i < count; i++) {
			assert_true(same_row(columns, first + i, columns, keys.rows[keys.codes[i]], width));
			if (keys.codes[i] < seen)
				continue;
			for (size_t other = 0; other < seen; other++)
				assert_false(same_row(columns, first + i, columns, keys.rows[other], width));
			assert_int_equal(keys.rows[seen++], first + i);
		}
		assert_int_equal(seen, keys.count);
	}
}

static void a_constant_divides_as_any_number_does(void **state)
{
	const int64_t divisors[] = {
		1, 2, 3, 7, 641, 65536, INT32_MAX, UINT32_MAX - 1, UINT32_MAX, UINT32_MAX + 1L, -3
	};
	struct event events[64];
	char query[96];

	(void)state;
	for (const int64_t *divisor = divisors; divisor < divisors + LENGTH(divisors); divisor++) {
		struct fixture fixture = {
			.query = query, .catalog = "CREATE STREAM s (k INT, v INT);", .limit = 1 << 24, .start = SECOND
		};
		const int64_t edges[] = { 0, *divisor, UINT32_MAX / *divisor * *divisor, UINT32_MAX, INT64_MAX - 2 };

		snprintf(query, sizeof query, "SELECT v / %ld, v %% %ld FROM s", (long)*divisor, (long)*divisor);
		for (size_t i = 0; i < LENGTH(events); i++)
			events[i] = (struct event){ .time = SECOND,
						    .v = i < 3 * LENGTH(edges) ? edges[i / 3] + (int64_t)i % 3 - 1
									       : (int64_t)below(UINT32_MAX) };
		fixture_open(&fixture);
		fixture_push(&fixture, 0, events, LENGTH(events));
		fixture_advance(&fixture, 0);
		assert_int_equal(fixture.row_count, LENGTH(events));
		for (size_t i = 0; i < LENGTH(events); i++) {
			assert_int_equal(fixture.rows[i].values[0].integer, events[i].v / *divisor);
			assert_int_equal(fixture.rows[i].values[1].integer, events[i].v % *divisor);
		}
		fixture_close(&fixture);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(packed_rows_come_back_and_damage_does_no_harm),
					    cmocka_unit_test(rows_have_one_code_just_if_they_are_equal),
					    cmocka_unit_test(a_constant_divides_as_any_number_does) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
