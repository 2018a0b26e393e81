/* A list gives back the numbers that went in, singly and in runs, and a damaged one is never read outside its bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/store/cold/number_list.h"

enum { COUNT_LIMIT = 3 * NUMBER_RUN };

static struct error error;
static uint64_t numbers[COUNT_LIMIT];

static size_t below(size_t limit)
{
	return (size_t)lrand48() % limit;
}

static uint64_t random_bits(size_t count)
{
	return count ? ((uint64_t)mrand48() << 32 ^ (uint32_t)mrand48()) >> (64 - count) : 0;
}

/* Numbers of a few lengths, each rarer than the one before. The bytes end where their allocation does. */
static size_t make_list(int seed, struct buffer *packed)
{
	struct packer packer;

	srand48(seed);

	size_t count = 1 + below(COUNT_LIMIT), widths[5] = { below(3) ? below(18) : 0 }, kinds = 1 + below(5);
	uint64_t base = below(2) ? random_bits(below(65)) : 0, step = below(3) ? 1 : 1 + below(1000);

	for (size_t i = 1; i < kinds; i++)
		widths[i] = widths[i - 1] + below(1 + (64 - widths[i - 1]) / (1 + below(4)));
	for (size_t i = 0; i < count; i++) {
		size_t kind = 0;

		while (kind + 1 < kinds && !below(3))
			kind++;
		numbers[i] = base + step * random_bits(widths[kind]);
	}
	*packed = (struct buffer){ 0 };
	packer_open(&packer, &error);
	number_list_pack(&packer, packed, numbers, count);
	assert_false(packer.failed);
	packer_close(&packer);
	packed->bytes = realloc(packed->bytes, packed->size);
	return count;
}

static void assert_holds(const struct number_list *list, const uint64_t *expected, size_t count)
{
	uint64_t run[NUMBER_RUN];

	for (size_t first = 0; first < count; first += 1 + below(NUMBER_RUN)) {
		size_t read = number_list_read(list, first, run);

		assert_int_equal(read, count - first < NUMBER_RUN ? count - first : NUMBER_RUN);
		assert_memory_equal(run, expected + first, read * sizeof *run);
	}
}

static void test_round_trip(void **state)
{
	struct unpacker unpacker = { .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX, .error = &error };
	struct number_list list = { 0 };
	size_t by_levels[LEVEL_LIMIT + 1] = { 0 };

	(void)state;
	for (int seed = 1; seed <= 400; seed++) {
		struct buffer packed;
		size_t count = make_list(seed, &packed);
		struct slice from = { .at = packed.bytes, .end = packed.bytes + packed.size };

		assert_true(number_list_unpack(&unpacker, &from, &list, count));
		assert_ptr_equal(from.at, from.end);
		for (size_t i = 0; i < count; i++)
			assert_int_equal(number_list_at(&list, i), numbers[i]);
		assert_holds(&list, numbers, count);
		by_levels[list.level_count]++;
		free(packed.bytes);
	}
	for (size_t levels = 0; levels <= LEVEL_LIMIT; levels++)
		assert_true(by_levels[levels] >= 5);
	number_list_free(&list);
	ZSTD_freeDCtx(unpacker.zstd);
}

/* One that is cut short is refused. One with a changed byte is refused, or reads the same both ways. */
static void test_damage(void **state)
{
	struct unpacker unpacker = { .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX, .error = &error };
	struct number_list list = { 0 };

	(void)state;
	for (int seed = 1001; seed <= 1400; seed++) {
		struct buffer packed;
		size_t count = make_list(seed, &packed);
		struct slice from = { .at = packed.bytes, .end = packed.bytes + below(packed.size) };

		unpacker.failed = false;
		assert_false(number_list_unpack(&unpacker, &from, &list, count));
		unpacker.failed = false;
		packed.bytes[below(packed.size) % (seed % 2 ? 16 : SIZE_MAX)] ^= 1 << below(8);
		from = (struct slice){ .at = packed.bytes, .end = packed.bytes + packed.size };
		if (number_list_unpack(&unpacker, &from, &list, count)) {
			for (size_t i = 0; i < count; i++)
				numbers[i] = number_list_at(&list, i);
			assert_holds(&list, numbers, count);
		}
		free(packed.bytes);
	}
	number_list_free(&list);
	ZSTD_freeDCtx(unpacker.zstd);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_round_trip), cmocka_unit_test(test_damage) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
