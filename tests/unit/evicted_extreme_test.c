/* A window that is short of memory takes rows back out of turn. A MIN or MAX above it must not keep their values. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/executor_fixture.h"

enum { RANGE = 4, SECONDS = 14, FLOODED = 3, KEYS = 8, FLOOD = 50000, FIRST_VALUE = 1000 };

static int partial, exact_after_flood;

/* The values fall with time, so the greatest is that of the window's first second. */
static void check_answer(struct fixture *fixture)
{
	int64_t first = MAX(fixture->tick.end / SECOND - RANGE, 1);

	partial += fixture->tick.quality == QUALITY_PARTIAL;
	if (fixture->tick.quality != QUALITY_EXACT)
		return;
	exact_after_flood += first > FLOODED;
	for (const struct answer_row *row = fixture->rows; row < fixture->rows + fixture->row_count; row++)
		assert_int_equal(row->values[1].integer, FIRST_VALUE - first);
}

static void a_maximum_is_right_once_it_is_exact_again(void **state)
{
	struct fixture fixture = { .query = "SELECT k % 8, MAX(v) FROM s [RANGE 4s] GROUP BY 1 FILL",
				   .catalog = "CREATE STREAM s (k INT, v INT);",
				   .limit = 64 << 20,
				   .start = SECOND,
				   .on_answer = check_answer };

	(void)state;
	fixture_open(&fixture);
	for (int64_t second = 1; second < SECONDS; second++) {
		for (int64_t key = 0; key < (second == FLOODED ? FLOOD : KEYS); key++)
			fixture_push(&fixture, 0,
				     &(struct event){ .time = second * SECOND, .k = key, .v = FIRST_VALUE - second },
				     1);
		fixture_advance(&fixture, (second + 1) * SECOND);
		for (int i = 0; second == FLOODED && i < 2; i++) { /* the first time, it frees only spare memory */
			fixture_set_limit(&fixture, executor_memory(fixture.executor) / (size_t)(i + 1));
			fixture_advance(&fixture, (second + 1) * SECOND);
			fixture_set_limit(&fixture, 64 << 20);
		}
	}
	assert_in_range(partial, 1, RANGE);
	assert_in_range(exact_after_flood, 3, SECONDS);
	assert_int_equal(fixture.notice_count, 0);
	fixture_close(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_maximum_is_right_once_it_is_exact_again) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
