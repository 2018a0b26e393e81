/* Live counts of packets whose groups outgrow their memory, in states that real traffic reaches only by luck.
 * Expected values are counts of what was put in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/executor_fixture.h"

#define START (1000 * SECOND)

enum { TICKS = 64, HEAVY = 1 << 30 };

struct seen {
	enum quality quality;
	int64_t total, other, heavy;
};

/* For queries of the form SELECT len, COUNT(*) ... GROUP BY len. */
struct rig {
	struct fixture fixture;
	struct seen ticks[TICKS];
};

static void add_up(struct fixture *fixture)
{
	struct rig *rig = CONTAINER_OF(fixture, struct rig, fixture);
	struct seen *tick = &rig->ticks[fixture->tick.end ? (fixture->tick.end - START) / SECOND - 1 : 0];

	*tick = (struct seen){ .quality = fixture->tick.quality };
	for (const struct answer_row *row = fixture->rows; row < fixture->rows + fixture->row_count; row++) {
		bool is_other = row->grade.quality == QUALITY_OTHER;

		assert_int_equal(tick->other, 0); /* it is the last row */
		assert_true(is_other ? row->values[0].type == TYPE_NULL : row->grade.quality == tick->quality);
		tick->total += row->values[1].integer;
		tick->other += is_other ? row->values[1].integer : 0;
		tick->heavy += row->values[0].integer == HEAVY ? row->values[1].integer : 0;
	}
}

static void rig_open_as(struct rig *rig, const char *query, size_t memory, bool standing)
{
	*rig = (struct rig){ .fixture = { .query = query,
					  .standing = standing,
					  .limit = memory,
					  .start = START,
					  .on_answer = add_up } };
	fixture_open(&rig->fixture);
}

static void rig_open(struct rig *rig, const char *query, size_t memory)
{
	rig_open_as(rig, query, memory, false);
}

static void put(struct rig *rig, int second, int64_t len, uint32_t count)
{
	fixture_take(&rig->fixture, START + second * SECOND, len, count);
}

static void lose(struct rig *rig, int first, int last, int64_t count)
{
	struct loss loss = { .first = START + first * SECOND, .last = START + last * SECOND, .totals = { count } };

	fixture_work(&rig->fixture, executor_lose(rig->fixture.executor, 0, &loss, &rig->fixture.error));
}

static void advance(struct rig *rig, int second)
{
	fixture_advance(&rig->fixture, START + second * SECOND);
}

static void set_limit(struct rig *rig, size_t limit)
{
	fixture_set_limit(&rig->fixture, limit);
	fixture_work(&rig->fixture, true);
}

static void test_a_heavy_group_that_comes_late_keeps_its_row(void **state)
{
	struct rig rig;

	(void)state;
	rig_open(&rig, "SELECT len, COUNT(*) FROM packets GROUP BY len", 1 << 20);
	for (int len = 0; len < 200000; len++) {
		put(&rig, 0, len, 3);
		if (len >= 100000 && len % 100 == 0)
			put(&rig, 0, HEAVY, 50);
	}
	fixture_finish(&rig.fixture, START);
	assert_int_equal(rig.ticks[0].quality, QUALITY_PARTIAL);
	assert_int_equal(rig.ticks[0].total, 3 * 200000 + 50 * 1000);
	assert_int_equal(rig.ticks[0].heavy, 50 * 1000);
	assert_true(executor_was_inexact(rig.fixture.executor));
	fixture_close(&rig.fixture);
}

static void test_a_full_pane_goes_into_a_total(void **state)
{
	struct rig rig;

	(void)state;
	rig_open_as(&rig, "SELECT len, COUNT(*) FROM packets GROUP BY len ORDER BY 2 DESC LIMIT 3", 1 << 20, true);
	for (int second = 0, len = 0; second < 20; second++) {
		put(&rig, second, HEAVY, 50);
		for (int i = 0; i < 20000 + 1000 * second; i++)
			put(&rig, second, len++, 1);
		advance(&rig, second + 1);
		assert_int_equal(rig.ticks[second].heavy, 50 * (second + 1));
	}
	fixture_close(&rig.fixture);
}

static void test_a_flood_spoils_only_the_windows_that_hold_it(void **state)
{
	enum { RANGE = 5, FLOOD = 10, CALM = 20 };
	int64_t sent[TICKS] = { 0 };
	struct rig rig;

	(void)state;
	rig_open(&rig, "SELECT len, COUNT(*) FROM packets [RANGE 5s SLIDE 1s] GROUP BY len", 1 << 20);
	for (int second = 0; second < 40; second++) {
		int groups = second >= FLOOD && second < CALM ? 30000 : 20;
		int64_t expected = 0;

		for (int i = 0; i < groups; i++)
			put(&rig, second, second * 100000 + i, 1);
		put(&rig, second, HEAVY, 1000);
		sent[second] = groups + 1000;
		advance(&rig, second + 1);
		for (int i = second; i >= 0 && i > second - RANGE; i--)
			expected += sent[i];
		assert_int_equal(rig.ticks[second].total, expected);
		assert_int_equal(rig.ticks[second].heavy, 1000 * (second < RANGE ? second + 1 : RANGE));
		assert_int_equal(rig.ticks[second].quality, second < RANGE - 1 ? QUALITY_SHORT
							    : second >= FLOOD && second < CALM + RANGE - 1
								    ? QUALITY_PARTIAL
								    : QUALITY_EXACT);
	}
	fixture_close(&rig.fixture);
}

static void test_a_catch_all_makes_every_window_it_spans_partial(void **state)
{
	struct rig rig;

	(void)state;
	rig_open(&rig, "SELECT len, COUNT(*) FROM packets [TUMBLE 1s] GROUP BY len", 1 << 20);
	put(&rig, 0, 60, 1);
	put(&rig, 2, 60, 1);
	put(&rig, 5, 60, 1);
	lose(&rig, 1, 4, 70);
	advance(&rig, 6);
	for (int second = 0; second < 6; second++)
		assert_int_equal(rig.ticks[second].quality,
				 second >= 1 && second <= 4 ? QUALITY_PARTIAL : QUALITY_EXACT);
	assert_int_equal(rig.ticks[4].other, 70);
	assert_int_equal(rig.fixture.notice_count, 2); /* seconds 1 and 3 have no row to say it */
	fixture_close(&rig.fixture);
}

static void test_more_open_panes_than_fit_keep_the_total(void **state)
{
	enum { GROUPS = 500 };
	struct rig rig;

	(void)state;
	rig_open(&rig, "SELECT len, COUNT(*) FROM packets [TUMBLE 1s] GROUP BY len", 1 << 20);
	set_limit(&rig, executor_least_memory(rig.fixture.plan));
	for (int second = 0; second < TICKS; second++)
		for (int len = 0; len < GROUPS; len++)
			put(&rig, second * 37 % TICKS, len, 5);
	advance(&rig, TICKS);
	for (int second = 0; second < TICKS; second++) {
		assert_int_equal(rig.ticks[second].total, 5 * GROUPS);
		assert_int_equal(rig.ticks[second].quality, rig.ticks[second].other ? QUALITY_PARTIAL : QUALITY_EXACT);
	}
	assert_true(executor_was_inexact(rig.fixture.executor));
	fixture_close(&rig.fixture);
}

/* The daemon lends much, and then, once other queries have taken the pool, only what it is told is in use. */
static void take_back_a_loan(const char *query, int lent_groups, int64_t panes)
{
	enum { RESERVE = 512 << 10, LOAN = 64 << 20, SECONDS = 6, FLOOD = 30000 };
	int64_t sent[SECONDS + 1] = { 0 };
	struct rig rig;

	rig_open(&rig, query, RESERVE);
	for (int second = 0; second < SECONDS; second++) {
		bool tight = second % 2;

		for (int i = 0; i < (tight ? FLOOD : lent_groups); i++) {
			int pane = second + (tight && i % 2); /* as when one read of a kernel table spans two */

			set_limit(&rig, tight ? MAX(executor_memory(rig.fixture.executor), (size_t)RESERVE) : LOAN);
			put(&rig, pane, second * FLOOD + i, 1);
			sent[pane]++;
		}
		advance(&rig, second + 1);

		int64_t expected = 0;

		for (int64_t pane = MAX(second + 1 - panes, 0); pane <= second; pane++)
			expected += sent[pane];
		assert_int_equal(rig.ticks[second].total, expected);
	}
	fixture_close(&rig.fixture);
}

static void test_memory_can_shrink_to_what_is_in_use(void **state)
{
	(void)state;
	for (int groups = 4000; groups < 30000; groups += groups / 2) {
		take_back_a_loan("SELECT len, COUNT(*) FROM packets [TUMBLE 1s] GROUP BY len", groups, 1);
		take_back_a_loan("SELECT len, COUNT(*) FROM packets [RANGE 2s SLIDE 1s] GROUP BY len", groups, 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_heavy_group_that_comes_late_keeps_its_row),
		cmocka_unit_test(test_a_full_pane_goes_into_a_total),
		cmocka_unit_test(test_a_flood_spoils_only_the_windows_that_hold_it),
		cmocka_unit_test(test_a_catch_all_makes_every_window_it_spans_partial),
		cmocka_unit_test(test_more_open_panes_than_fit_keep_the_total),
		cmocka_unit_test(test_memory_can_shrink_to_what_is_in_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
