/* Slices of work and a client take turns on the event loop. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "userspace/daemon/work_source.h"

static int count_turn(sd_event_source *source, int descriptor, uint32_t events, void *turns)
{
	(void)source, (void)descriptor, (void)events;
	++*(int *)turns;
	return 0;
}

static void run(sd_event *event, int turns)
{
	while (turns--)
		assert_true(sd_event_run(event, 0) >= 0);
}

static void test_neither_starves_the_other(void **state)
{
	int client = eventfd(0, 0), slices = 0, requests = 0;
	sd_event_source *worker;
	sd_event *event;

	(void)state;
	assert_true(sd_event_new(&event) >= 0);
	assert_true(worker_add(event, &worker, count_turn, &slices) >= 0);
	assert_true(sd_event_add_io(event, NULL, client, EPOLLIN, count_turn, &requests) >= 0);
	run(event, 10);
	assert_int_equal(slices, 0);
	sd_event_source_set_enabled(worker, SD_EVENT_ON);
	run(event, 10);
	assert_int_equal(slices, 10);
	eventfd_write(client, 1);
	run(event, 100);
	assert_in_range(requests, 49, 51);
	assert_int_equal(slices, 110 - requests);
	sd_event_source_unref(worker);
	sd_event_unref(event);
	close(client);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_neither_starves_the_other) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
