/* A query that is slow with fed rows does not give way, unless it stalls. Time is the daemon's work clock, which the
 * tests move by hand. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "userspace/daemon/queries/query_work.h"

static struct standing_context context;
static struct standing *query;

static int start(void **state)
{
	struct error error;

	(void)state;
	context = (struct standing_context){ .input.limit = SIZE_MAX, .answers.limit = SIZE_MAX };
	query = standing_new(&context, &(struct stored_query){ .name = "", .text = "SELECT COUNT(*) FROM s [ROWS 10]" },
			     "CREATE STREAM s (v INT);", &(struct plan_hints){ 0 }, &error);
	assert_non_null(query);
	assert_true(standing_open(query, &error));
	return 0;
}

static int stop(void **state)
{
	(void)state;
	standing_free(query, NULL);
	return 0;
}

static void queue_call(void)
{
	work_queue_call(query, (struct executor_call){ .kind = CALL_HALF });
}

/* Its first call takes that long. */
static void make_call(int64_t time)
{
	uint64_t made = query->progress.made;

	work_slice(query, SIZE_MAX, 0);
	context.work_clock += time;
	query->progress.step_work += time;
	assert_false(work_is_overdue(query));
	while (query->progress.made == made)
		work_slice(query, SIZE_MAX, 0);
}

static void other_input_makes_it_give_way(void **state)
{
	(void)state;
	queue_call();
	context.work_clock += 9 * SECOND;
	assert_false(work_is_overdue(query));
	context.work_clock += 2 * SECOND;
	assert_true(work_is_overdue(query));
}

static void it_may_be_minutes_behind_a_feed_and_then_has_time_to_catch_up(void **state)
{
	(void)state;
	work_pace(query);
	for (int i = 0; i < 10; i++)
		queue_call();
	query->progress.paced_until = 0;
	queue_call();
	for (int i = 0; i < 10; i++)
		make_call(50 * SECOND);
	assert_true(work_is_behind(query));
	context.work_clock += 9 * SECOND;
	assert_false(work_is_overdue(query));
	context.work_clock += 2 * SECOND;
	assert_true(work_is_overdue(query));
}

static void only_its_own_time_makes_it_stall(void **state)
{
	(void)state;
	work_pace(query);
	queue_call();
	context.work_clock += 1000 * SECOND;
	assert_false(work_is_overdue(query));
	query->progress.step_work += 61 * SECOND;
	assert_true(work_is_overdue(query));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(other_input_makes_it_give_way, start, stop),
		cmocka_unit_test_setup_teardown(it_may_be_minutes_behind_a_feed_and_then_has_time_to_catch_up, start,
						stop),
		cmocka_unit_test_setup_teardown(only_its_own_time_makes_it_stall, start, stop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
