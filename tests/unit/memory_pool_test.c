/* Shares of the daemon's memory are max-min fair. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "userspace/daemon/queries/memory_pool.h"

enum { QUERIES = 4, ROOM = 1000 };

static struct standing queries[QUERIES];

static void hold(const size_t memory[QUERIES])
{
	for (size_t i = 0; i < QUERIES; i++)
		queries[i] = (struct standing){ .executor = (struct executor *)queries,
						.least_memory = 10,
						.memory = memory[i],
						.next = i + 1 < QUERIES ? &queries[i + 1] : NULL };
}

static void one_query_may_take_all_that_is_free(void **state)
{
	(void)state;
	hold((size_t[]){ 700, 10, 20, 30 });
	assert_int_equal(pool_share(ROOM, queries, &queries[0]), 940);
	assert_null(pool_find_excess(ROOM, queries));
}

static void the_largest_gives_back_to_one_that_grows(void **state)
{
	(void)state;
	hold((size_t[]){ 940, 10, 20, 30 });
	assert_int_equal(pool_share(ROOM, queries, &queries[1]), 475);
	queries[1].memory = 100;
	assert_ptr_equal(pool_find_excess(ROOM, queries), &queries[0]);
	assert_int_equal(pool_share(ROOM, queries, &queries[0]), 850);
}

/* The reference hands out one byte at a time to each query that wants more, the first being the one that is asked for.
 */
static void shares_are_those_of_filling_byte_by_byte(void **state)
{
	(void)state;
	for (size_t seed = 1; seed < 2000; seed++) {
		size_t wants[QUERIES], level = 0, left = ROOM;

		for (size_t i = 0; i < QUERIES; i++)
			wants[i] = 10 + seed * (7919 + 104729 * i * i) % (i % 2 ? 601 : 257);
		hold(wants);
		for (size_t takers = 1; left >= takers; level++, left -= takers) {
			takers = 1;
			for (size_t i = 1; i < QUERIES; i++)
				takers += wants[i] > level;
			if (left < takers)
				break;
		}
		assert_in_range(pool_share(ROOM, queries, &queries[0]), level - QUERIES, level + QUERIES);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(one_query_may_take_all_that_is_free),
					    cmocka_unit_test(the_largest_gives_back_to_one_that_grows),
					    cmocka_unit_test(shares_are_those_of_filling_byte_by_byte) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
