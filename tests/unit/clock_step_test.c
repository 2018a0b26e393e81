/* Live circuits under a clock that is stepped. One row is fed in each second, so the right counts are seconds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "cql/exec/executor.h"

#define START (1700000000 * SECOND)
#define YEAR (SECOND * 86400 * 365)

enum { MEMORY = 1 << 20, SLICE_TICKS = 256 };

static const int64_t steps[] = { -YEAR, -3600 * SECOND, -63 * SECOND - 250 * MILLISECOND, 3600 * SECOND, YEAR };

struct rig {
	struct sink sink;
	struct notices notices;
	struct budget budget;
	struct plan *plan;
	struct executor *executor;
	struct error error;
	int64_t clock;
	struct tick tick;              /* the latest */
	int64_t answers, last, summed; /* the last column of the latest row, and its sum over all rows */
};

static bool begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct rig *rig = (struct rig *)sink;

	(void)error;
	rig->tick = *tick;
	rig->answers++;
	return true;
}

static bool row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct rig *rig = (struct rig *)sink;

	(void)grade, (void)error;
	rig->last = values[rig->plan->heading.count - 1].integer;
	rig->summed += rig->last % YEAR;
	return true;
}

static void say(struct notices *notices, const char *message)
{
	(void)notices;
	fail_msg("%s", message);
}

/* A packet, if the query reads those. Its key is all zeros. */
static bool feed(struct rig *rig)
{
	if (!rig->plan->scan_count)
		return executor_feed(rig->executor, 0, rig->clock, (struct value[]){ value_integer(TYPE_INT, 1) },
				     &rig->error);

	const struct layout *layout = rig->plan->scans->layouts.items;
	uint64_t slot[KEY_WORD_LIMIT + CELL_LIMIT] = { 0 };

	memcpy((uint8_t *)slot + layout->cells->offset, &(uint32_t){ 1 }, 4);
	return executor_take(rig->executor, 0,
			     &(struct partials){ layout, 1, { slot }, .times = { rig->clock - rig->clock % SECOND } },
			     &rig->error);
}

/* In slices, as the daemon does it. */
static void live(struct rig *rig, int seconds)
{
	for (int second = 0; second < seconds; second++) {
		assert_true(feed(rig));
		rig->clock += SECOND;
		for (int64_t until = 0, slices = 0; until < rig->clock; slices++) {
			until = executor_horizon(rig->executor, SLICE_TICKS);
			until = until < rig->clock ? until : rig->clock;
			assert_true(executor_advance(rig->executor, until, &rig->error));
			assert_in_range(slices, 0, 3);
		}
	}
}

static void start(struct rig *rig, const char *query)
{
	*rig = (struct rig){ { begin, row, sink_skip_end }, { say }, .budget.limit = MEMORY, .clock = START };
	rig->plan = plan_compile(
		query, strlen(query),
		(struct plan_options){ .live = true, .standing = true, .catalog = "CREATE STREAM s (v INT)" },
		&rig->error);
	if (!rig->plan)
		fail_msg("%s", rig->error.message);
	rig->executor = executor_open(
		rig->plan, &(struct executor_options){ &rig->budget, 1, &rig->sink, .notices = &rig->notices },
		&rig->error);
	assert_non_null(rig->executor);
	executor_set_start(rig->executor, START);
}

static void step_clock(struct rig *rig, int64_t step)
{
	assert_true(executor_step(rig->executor, rig->clock, step, &rig->error));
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
	assert_in_range(rig->answers, 1, 200);
	executor_close(rig->executor);
	plan_free(rig->plan);
}

static void test_a_total_goes_on_and_is_dated_by_the_clock(void **state)
{
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(steps); i++) {
		run(&rig, "SELECT COUNT(*) FROM s", steps[i]);
		assert_int_equal(rig.tick.end, rig.clock - rig.clock % SECOND);
		assert_int_equal(rig.last, 125);
		assert_int_equal(rig.tick.quality, QUALITY_SHORT);
		end(&rig);
	}
}

static void test_windows_keep_their_boundaries_and_lose_no_row(void **state)
{
	struct rig rig;

	(void)state;
	for (size_t i = 0; i < LENGTH(steps); i++) {
		run(&rig, "SELECT COUNT(*) FROM s [TUMBLE 10s]", steps[i]);
		assert_int_equal(rig.tick.end, rig.clock - rig.clock % (10 * SECOND));
		assert_int_equal(rig.tick.start, rig.tick.end - 10 * SECOND);
		assert_int_equal(rig.last, 10);
		assert_int_equal(rig.tick.quality,
				 rig.tick.start < START + 25 * SECOND ? QUALITY_SHORT : QUALITY_EXACT);
		assert_true(executor_finish(rig.executor, rig.clock - 1, &rig.error));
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
		executor_set_end(rig.executor, rig.clock);
		assert_true(executor_finish(rig.executor, rig.clock, &rig.error));

		int64_t counted = strstr(query, "TUMBLE") ? rig.summed : rig.last;

		if (counted != fed)
			fail_msg("seed %u: %s has %ld of %ld rows", seed, query, (long)counted, (long)fed);
		end(&rig);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_total_goes_on_and_is_dated_by_the_clock),
		cmocka_unit_test(test_windows_keep_their_boundaries_and_lose_no_row),
		cmocka_unit_test(test_a_subquery_dates_its_rows_by_the_clock),
		cmocka_unit_test(test_no_run_of_steps_loses_a_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
