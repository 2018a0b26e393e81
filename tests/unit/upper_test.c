/* The upper half as a live query drives it, in states that real traffic reaches only by luck. Expected values are
 * counts of what was put in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#include "cql/exec/upper.h"
#include "cql/types/time_parse.h"

#define START (1000 * SECOND)

enum { TICKS = 64, HEAVY = 1 << 30 };

struct seen {
	enum quality quality;
	int64_t total, other, heavy, rows;
};

/* For queries of the form SELECT len, COUNT(*) ... GROUP BY len. */
struct rig {
	struct sink sink;
	struct notices notices;
	struct budget budget;
	struct plan *plan;
	struct upper *upper;
	struct error error;
	struct seen ticks[TICKS], *tick;
	int notice_count;
};

static bool begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct rig *rig = (struct rig *)sink;

	(void)error;
	rig->tick = &rig->ticks[tick->end ? (tick->end - START) / SECOND - 1 : 0];
	*rig->tick = (struct seen){ .quality = tick->quality };
	return true;
}

static bool row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct seen *tick = ((struct rig *)sink)->tick;

	(void)error;
	assert_int_equal(tick->other, 0);
	assert_true(grade.quality == QUALITY_OTHER ? values[0].type == TYPE_NULL : grade.quality == tick->quality);
	tick->total += values[1].integer;
	tick->other += grade.quality == QUALITY_OTHER ? values[1].integer : 0;
	tick->heavy += values[0].integer == HEAVY ? values[1].integer : 0;
	tick->rows++;
	return true;
}

static void say(struct notices *notices, const char *message)
{
	(void)message;
	((struct rig *)((char *)notices - offsetof(struct rig, notices)))->notice_count++;
}

static void rig_open_as(struct rig *rig, const char *query, size_t memory, bool standing)
{
	*rig = (struct rig){ { begin, row, sink_skip_end }, { say }, .budget.limit = memory };
	rig->plan = plan_compile(query, strlen(query), (struct plan_options){ .live = true, .standing = standing },
				 &rig->error);
	assert_non_null(rig->plan);
	rig->upper = upper_open(rig->plan, 0,
				&(struct executor_options){ &rig->budget, 1, &rig->sink, .notices = &rig->notices },
				&rig->error);
	assert_non_null(rig->upper);
	upper_coverage(rig->upper)->from = START;
}

static void rig_open(struct rig *rig, const char *query, size_t memory)
{
	rig_open_as(rig, query, memory, false);
}

static void rig_close(struct rig *rig)
{
	upper_close(rig->upper);
	plan_free(rig->plan);
	assert_int_equal(rig->budget.used, 0);
}

static void put(struct rig *rig, int second, int64_t len, int64_t count)
{
	const struct scan_key *key = &rig->plan->scans[0].keys[0];
	const struct layout *layout = rig->plan->scans->layouts.items;
	const struct packed_part *part = &layout->parts[key->words[0]];
	uint64_t slot[4] = { (uint64_t)len << part->shift };
	struct partials partials = { layout, 1, { slot }, .times = { START + second * SECOND } };

	memcpy((uint8_t *)slot + layout->cells[0].offset, &(uint32_t){ (uint32_t)count }, 4);
	if (!upper_take(rig->upper, 0, &partials, &rig->error))
		fail_msg("%s", rig->error.message);
}

static void lose(struct rig *rig, int first, int last, int64_t count)
{
	struct loss loss = { START + first * SECOND, START + last * SECOND, .totals = { count } };

	assert_true(upper_lose(rig->upper, 0, &loss, &rig->error));
}

static void advance(struct rig *rig, int second)
{
	if (!upper_advance(rig->upper, START + second * SECOND, &rig->error))
		fail_msg("%s", rig->error.message);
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
	assert_true(upper_finish(rig.upper, START, &rig.error));
	assert_int_equal(rig.ticks[0].quality, QUALITY_PARTIAL);
	assert_int_equal(rig.ticks[0].total, 3 * 200000 + 50 * 1000);
	assert_int_equal(rig.ticks[0].heavy, 50 * 1000);
	assert_true(upper_was_inexact(rig.upper));
	rig_close(&rig);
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
	rig_close(&rig);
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
	rig_close(&rig);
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
	assert_int_equal(rig.notice_count, 2); /* seconds 1 and 3 have no row to say it */
	rig_close(&rig);
}

static void test_more_open_panes_than_fit_keep_the_total(void **state)
{
	struct rig rig;
	int64_t total = 0;

	(void)state;
	rig_open(&rig, "SELECT len, COUNT(*) FROM packets [TUMBLE 1s] GROUP BY len", 16 << 10);
	for (int second = 0; second < TICKS; second++)
		put(&rig, second * 37 % TICKS, 60, 5);
	advance(&rig, TICKS);
	for (int second = 0; second < TICKS; second++) {
		total += rig.ticks[second].total;
		assert_true(rig.ticks[second].total == 5 || rig.ticks[second].quality == QUALITY_PARTIAL);
	}
	assert_int_equal(total, 5 * TICKS);
	assert_true(upper_was_inexact(rig.upper));
	rig_close(&rig);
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
			int pane = second + (tight && i % 2); /* as when a half spans two */

			upper_set_memory(rig.upper, tight ? MAX(upper_memory(rig.upper), (size_t)RESERVE) : LOAN);
			put(&rig, pane, second * FLOOD + i, 1);
			sent[pane]++;
		}
		advance(&rig, second + 1);

		int64_t expected = 0;

		for (int64_t pane = MAX(second + 1 - panes, 0); pane <= second; pane++)
			expected += sent[pane];
		assert_int_equal(rig.ticks[second].total, expected);
	}
	rig_close(&rig);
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
