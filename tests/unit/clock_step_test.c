/* Live queries under a clock that is stepped. One row is fed in each second, so the right counts are seconds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/executor_fixture.h"

#define START (1700000000 * SECOND)
#define YEAR (SECOND * 86400 * 365)

enum { MEMORY = 1 << 20, MOST_SLICES = 4 };

static const int64_t steps[] = { -YEAR, -3600 * SECOND, -63 * SECOND - 250 * MILLISECOND, 3600 * SECOND, YEAR };

struct rig {
	struct fixture fixture;
	int64_t clock;
	int slices;           /* of work, in this second */
	int64_t last, summed; /* the last column of the latest row, and its sum over all rows */
};

static void add_up(struct fixture *fixture)
{
	struct rig *rig = CONTAINER_OF(fixture, struct rig, fixture);

	for (size_t i = 0; i < fixture->row_count; i++) {
		rig->last = fixture->rows[i].values[fixture->plan->heading.count - 1].integer;
		rig->summed += rig->last % YEAR;
	}
}

/* A step of a year must not cost a tick for each second of it. */
static size_t count_slice(struct fixture *fixture)
{
	assert_in_range(++CONTAINER_OF(fixture, struct rig, fixture)->slices, 1, MOST_SLICES);
	return (size_t)16 * USUAL_SLICE;
}

static void live(struct rig *rig, int seconds)
{
	for (int second = 0; second < seconds; second++) {
		rig->slices = 0;
		if (rig->fixture.plan->scan_count)
			fixture_take(&rig->fixture, rig->clock - rig->clock % SECOND, 0, 1);
		else
			fixture_push(&rig->fixture, 0, &(struct event){ .time = rig->clock }, 1);
		rig->clock += SECOND;
		fixture_advance(&rig->fixture, rig->clock);
	}
}

static void start(struct rig *rig, const char *query)
{
	*rig = (struct rig){ .fixture = { .query = query,
					  .catalog = "CREATE STREAM s (k INT, v INT)",
					  .standing = true,
					  .limit = MEMORY,
					  .start = START,
					  .on_answer = add_up,
					  .next_slice = count_slice },
			     .clock = START };
	fixture_open(&rig->fixture);
}

static void step_clock(struct rig *rig, int64_t step)
{
	fixture_work(&rig->fixture, executor_step(rig->fixture.executor, rig->clock, step, &rig->fixture.error));
	rig->clock += step;
}

/* 25 seconds, the step, and 100 more. */
static void run(struct rig *rig, const char *query, int64_t step)
{
	start(rig, query);
	live(rig, 25);
	step_clock(rig, step);
	live(rig, 100);
}

static void end(struct rig *rig)
{
	assert_in_range(rig->fixture.answer_count, 1, 200);
	assert_int_equal(rig->fixture.notice_count, 0);
	fixture_close(&rig->fixture);
}

static void test_a_total_goes_on_and_is_dated_by_the_clock(void **state)
{
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(steps); i++) {
		run(&rig, "SELECT COUNT(*) FROM s", steps[i]);
		assert_int_equal(rig.fixture.tick.end, rig.clock - rig.clock % SECOND);
		assert_int_equal(rig.last, 125);
		assert_int_equal(rig.fixture.tick.quality, QUALITY_EXACT); /* it lacks no row */
		end(&rig);
	}
}

static void test_windows_keep_their_boundaries_and_lose_no_row(void **state)
{
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(steps); i++) {
		run(&rig, "SELECT COUNT(*) FROM s [TUMBLE 10s]", steps[i]);
		assert_int_equal(rig.fixture.tick.end, rig.clock - rig.clock % (10 * SECOND));
		assert_int_equal(rig.fixture.tick.start, rig.fixture.tick.end - 10 * SECOND);
		assert_int_equal(rig.last, 10);
		assert_int_equal(rig.fixture.tick.quality,
				 rig.fixture.tick.start < START + 25 * SECOND ? QUALITY_SHORT : QUALITY_EXACT);
		fixture_finish(&rig.fixture, rig.clock - 1);
		assert_int_equal(rig.summed, 125);
		end(&rig);
	}
}

static void test_a_subquery_dates_its_rows_by_the_clock(void **state)
{
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(steps); i++) {
		run(&rig, "SELECT MAX(ts) FROM (RSTREAM(SELECT COUNT(*) AS n FROM s)) [RANGE 5s]", steps[i]);
		assert_in_range(rig.last, rig.clock - 2 * SECOND, rig.clock);
		end(&rig);
	}
}

/* Steps of less than a window are the hard ones: they can take the clock back over a boundary, or into a gap. */
static void test_no_run_of_steps_loses_a_row(void **state)
{
	static const char *const queries[] = {
		"SELECT COUNT(*) FROM s [TUMBLE 10s]",
		"SELECT COUNT(*) FROM s [TUMBLE 1h]",
		"SELECT COUNT(*) FROM packets [TUMBLE 10s]",
		"SELECT ttl, COUNT(*) FROM packets [TUMBLE 1h] GROUP BY ttl",
		"SELECT COUNT(DISTINCT ttl), COUNT(*) FROM packets [TUMBLE 10s]",
		"SELECT COUNT(DISTINCT ttl), COUNT(*) FROM packets [TUMBLE 1h]",
		"SELECT COUNT(*) FROM packets",
		"SELECT COUNT(DISTINCT ttl), COUNT(*) FROM packets",
	};
	static const int64_t sizes[] = { 50, 1500, 4000, 9000, 25000, 2790000, 3600000, 86400000 }; /* ms */
	struct rig rig;

	(void)state;
	for (unsigned seed = 0; seed < 6000; seed++) {
		const char *query = queries[seed % LENGTH(queries)];
		int64_t fed = 0;

		srandom(seed);
		start(&rig, query);
		for (long left = 1 + random() % 4; left >= 0; left--) {
			int seconds = 1 + (int)(random() % 6);

			live(&rig, seconds);
			fed += seconds;
			if (left)
				step_clock(&rig,
					   sizes[random() % LENGTH(sizes)] * MILLISECOND * (random() % 2 ? 1 : -1));
		}
		executor_set_end(rig.fixture.executor, rig.clock);
		fixture_finish(&rig.fixture, rig.clock);

		int64_t counted = strstr(query, "TUMBLE") ? rig.summed : rig.last;

		if (counted != fed)
			fail_msg("seed %u: %s has %ld of %ld rows", seed, query, (long)counted, (long)fed);
		end(&rig);
	}
}

static void test_a_gap_with_no_end_keeps_none(void **state)
{
	struct coverage coverage = { .to = INT64_MAX };

	(void)state;
	coverage_add(&coverage, (struct gap){ .from = 10, .to = INT64_MAX, .quality = QUALITY_PARTIAL });
	coverage_shift(&coverage, 100);
	assert_int_equal(coverage_of_window(&coverage, 100, 110).quality, QUALITY_EXACT);
	assert_int_equal(coverage_of_window(&coverage, 200, 210).quality, QUALITY_PARTIAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_gap_with_no_end_keeps_none),
		cmocka_unit_test(test_a_total_goes_on_and_is_dated_by_the_clock),
		cmocka_unit_test(test_windows_keep_their_boundaries_and_lose_no_row),
		cmocka_unit_test(test_a_subquery_dates_its_rows_by_the_clock),
		cmocka_unit_test(test_no_run_of_steps_loses_a_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
