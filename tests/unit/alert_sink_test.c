/* A live alert's groups and events, when memory is short. */
#include "cql/exec/sink/alert.h"
#include "cql/types/time_parse.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

enum { GROUPS = 5000 };

static struct error error;
static struct budget query, output;
static struct recorder events;
static struct coverage coverage;
static struct arena arena;
static struct plan *plan;
static struct alert_sink alert;

static void ignore(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

static int set_up(void **state)
{
	static const char text[] =
		"CREATE ALERT a AS SELECT dst_port, COUNT(*) AS n FROM packets [TUMBLE 10s] GROUP BY 1";
	static struct notices notices = { .say = ignore };
	static const int64_t lead = 0;

	(void)state;
	plan = plan_compile(text, sizeof text - 1, (struct plan_options){ .live = true }, &error);
	assert_non_null(plan);
	query = output = (struct budget){ .limit = 64 << 20 };
	coverage = (struct coverage){ .from = 5 * SECOND, .to = INT64_MAX };
	recorder_start(&events, plan->heading.count, &output);
	alert = (struct alert_sink){ .plan = plan,
				     .next = &events.sink,
				     .notices = &notices,
				     .coverage = &coverage,
				     .lead = &lead,
				     .output = &output };
	alert_sink_start(&alert, &arena, &query, 1);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	alert_sink_free(&alert);
	arena_free(&arena);
	plan_free(plan);
	return 0;
}

/* Gives the window that ends at that second, and returns how many events it made. */
static uint64_t answer(int end, int groups, enum quality quality)
{
	struct sink *sink = &alert.sink;
	struct tick tick = { .start = (end - 10) * SECOND, .end = end * SECOND, .quality = quality };

	assert_true(sink->begin(sink, &tick, &error));
	for (int port = 0; port < groups; port++)
		assert_true(sink->row(sink,
				      (struct value[]){ value_integer(TYPE_INT, port), value_integer(TYPE_INT, 1) },
				      GRADE(quality), &error));
	assert_true(sink->end(sink, &error));

	uint64_t count = events.pending.rows;

	recorder_free(&events);
	return count;
}

static void test_a_lowered_limit_only_turns_new_groups_away(void **state)
{
	(void)state;
	assert_int_equal(answer(20, GROUPS, QUALITY_EXACT), GROUPS);
	query.limit = 4096;
	assert_int_equal(answer(30, 2 * GROUPS, QUALITY_EXACT), 0);
	assert_true(alert.report.crowded);
	assert_int_equal(answer(40, 0, QUALITY_EXACT), GROUPS);
}

static void test_events_wait_for_room(void **state)
{
	int end = 20;

	(void)state;
	output.limit = 64 << 10;
	for (int groups = GROUPS; groups >= 0; groups -= GROUPS) {
		uint64_t count = answer(end += 10, groups, QUALITY_EXACT);

		assert_in_range(count, 1, GROUPS - 1);
		while (alert.report.crowded && end < 10000)
			count += answer(end += 10, groups, QUALITY_EXACT);
		assert_int_equal(count, GROUPS);
	}
}

static void test_start_and_downtime_are_no_trouble(void **state)
{
	(void)state;
	answer(10, 0, QUALITY_SHORT);
	assert_int_equal(alert.report.unsound_for, 0);
	answer(20, 0, QUALITY_PARTIAL);
	alert.running_since = 95 * SECOND;
	for (int end = 30; end <= 100; end += 10)
		answer(end, 0, QUALITY_SHORT);
	assert_int_equal(alert.report.unsound_for, 20 * SECOND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_a_lowered_limit_only_turns_new_groups_away, set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_events_wait_for_room, set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_start_and_downtime_are_no_trouble, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
