/* The `other` row of a running total whose groups outgrow its memory, tick after tick. Expected values are worked out
 * from what was fed. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/executor_fixture.h"

#define START (1000 * SECOND)

enum { MEMORY = 1 << 20, TICKS = 30, LIGHT_A_TICK = 2000, LIGHT = TICKS * LIGHT_A_TICK, HEAVY = -1 };

/* The latest answer to a query whose first column is the key, and whose second is a count. */
struct rig {
	struct fixture fixture;
	int64_t total, key_sum;
	struct value heavy[WIDEST], other[WIDEST];
};

static void add_up(struct fixture *fixture)
{
	struct rig *rig = CONTAINER_OF(fixture, struct rig, fixture);

	if (fixture->answer_count == 1)
		assert_int_equal(fixture->tick.quality, QUALITY_EXACT);
	*rig = (struct rig){ .fixture = *fixture };
	for (const struct answer_row *row = fixture->rows; row < fixture->rows + fixture->row_count; row++) {
		rig->total += row->values[1].integer;
		rig->key_sum += row->values[0].integer;
		if (row->grade.quality == QUALITY_OTHER || row->values[0].integer == HEAVY)
			memcpy(row->grade.quality == QUALITY_OTHER ? rig->other : rig->heavy, row->values,
			       sizeof row->values);
	}
}

static void feed(struct rig *rig, int second, int64_t key, int64_t number)
{
	fixture_push(&rig->fixture, 0, &(struct event){ .time = START + second * SECOND, .k = key, .v = number }, 1);
}

/* Each light key comes once, with itself as its number. The heavy one comes late, with the numbers 0 to 99 each tick.
 */
static void run(struct rig *rig, const char *query, int light_a_tick)
{
	*rig = (struct rig){ .fixture = { .query = query,
					  .catalog = "CREATE STREAM s (k INT, v INT)",
					  .standing = true,
					  .limit = MEMORY,
					  .start = START,
					  .on_answer = add_up } };
	fixture_open(&rig->fixture);
	for (int second = 0, key = 0; second < TICKS; second++) {
		for (int i = 0; second >= TICKS - 10 && i < 100; i++)
			feed(rig, second, HEAVY, i);
		for (int i = 0; second && i < light_a_tick && key < LIGHT; i++, key++)
			feed(rig, second, key, key);
		fixture_advance(&rig->fixture, START + (second + 1) * SECOND);
	}
	assert_int_equal(rig->fixture.answer_count, TICKS);
	assert_int_equal(rig->fixture.notice_count, 0);
	assert_int_equal(rig->fixture.tick.quality, QUALITY_PARTIAL);
	assert_true(executor_was_inexact(rig->fixture.executor));
	fixture_close(&rig->fixture);
}

static void test_other_keeps_the_totals_of_the_groups_that_leave(void **state)
{
	const int rates[] = { 2 * LIGHT_A_TICK, LIGHT };
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(rates); i++) {
		run(&rig, "SELECT k, COUNT(*), SUM(v), SUM(v * 0.5), MIN(v), STDDEV(v % 2) FROM s GROUP BY k",
		    rates[i]);

		int64_t left = (int64_t)LIGHT * (LIGHT - 1) / 2 - (rig.key_sum - HEAVY);

		assert_int_equal(rig.total, LIGHT + 1000);
		assert_int_equal(rig.heavy[1].integer, 1000);
		assert_int_equal(rig.heavy[2].integer, 10 * 4950);
		assert_int_equal(rig.other[0].type, TYPE_NULL);
		assert_int_equal(rig.other[2].integer, left);
		assert_true(rig.other[3].real == (double)left / 2);
		assert_int_equal(rig.other[4].type, TYPE_INT);
		assert_int_equal(rig.other[4].integer, 0);
		assert_true(fabs(rig.other[5].real - 0.5) < 1e-3);
	}
}

static void test_what_needs_its_values_is_null_in_other(void **state)
{
	struct rig rig;

	(void)state;
	run(&rig, "SELECT k, COUNT(*), COUNT(DISTINCT v), PERCENTILE(v, 0.5) FROM s GROUP BY k", 2 * LIGHT_A_TICK);
	assert_int_equal(rig.total, LIGHT + 1000);
	assert_int_equal(rig.heavy[2].integer, 100);
	assert_int_equal(rig.heavy[3].integer, 49);
	assert_int_equal(rig.other[2].type, TYPE_NULL);
	assert_int_equal(rig.other[3].type, TYPE_NULL);
}

static void test_the_steps_above_lose_those_groups_too(void **state)
{
	const char *queries[] = {
		"SELECT k, COUNT(*) AS n FROM s GROUP BY k FILL ORDER BY n DESC LIMIT 5",
		"SELECT MIN(k), MAX(n) FROM (SELECT k, COUNT(*) AS n FROM s GROUP BY k)",
		"SELECT DISTINCT k, 1000 FROM s",
	};
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(queries); i++) {
		run(&rig, queries[i], 2 * LIGHT_A_TICK);
		assert_int_equal(rig.heavy[1].integer, 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_other_keeps_the_totals_of_the_groups_that_leave),
		cmocka_unit_test(test_what_needs_its_values_is_null_in_other),
		cmocka_unit_test(test_the_steps_above_lose_those_groups_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
