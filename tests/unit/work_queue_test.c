#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "userspace/system/work_queue.h"

enum { TASKS = 20000 };

struct squares {
	uint64_t numbers[THREAD_LIMIT * SLOTS_PER_THREAD]; /* by slot */
	uint64_t tasks_run[THREAD_LIMIT];                  /* by thread */
};

static void square(void *context, size_t slot, size_t thread)
{
	struct squares *squares = context;

	if (squares->numbers[slot] % 61 == 0)
		sched_yield();
	squares->numbers[slot] *= squares->numbers[slot];
	squares->tasks_run[thread]++;
}

/* Submits, collects and cancels at random. Returns how many tasks the workers ran. */
static uint64_t check_order(size_t threads)
{
	struct squares squares = { 0 };
	struct error error;
	struct work_queue *queue = work_queue_open(
		&(struct work_queue_options){ .threads = threads, .run = square, .context = &squares }, &error);
	uint64_t submitted = 0, collected = 0, by_workers = 0;

	assert_non_null(queue);
	srand48((long)threads);
	while (collected < TASKS) {
		double draw = drand48();

		assert_int_equal(work_queue_length(queue), submitted - collected);
		if (draw < 0.002) {
			work_queue_cancel(queue);
			submitted = collected;
		} else if (work_queue_is_full(queue) || (work_queue_length(queue) && draw < 0.3)) {
			assert_int_equal(squares.numbers[work_queue_collect(queue)], collected * collected);
			collected++;
		} else {
			assert_true(work_queue_free_slot(queue) < work_queue_slots(threads));
			squares.numbers[work_queue_free_slot(queue)] = submitted++;
			work_queue_submit(queue);
		}
	}
	work_queue_close(queue);
	for (size_t thread = 1; thread < THREAD_LIMIT; thread++) {
		assert_true(thread < threads || !squares.tasks_run[thread]);
		by_workers += squares.tasks_run[thread];
	}
	return by_workers;
}

static void results_come_in_order(void **state)
{
	(void)state;
	assert_int_equal(check_order(1), 0);
	check_order(2);
	check_order(5);
	check_order(THREAD_LIMIT);
}

#ifndef __has_feature
#define __has_feature(name) 0
#endif
/* Sanitizers take a thread that cannot start badly, or choose its stack themselves. The plain build runs this test. */
#if !__has_feature(thread_sanitizer) && !__has_feature(address_sanitizer)
#define PLAIN_BUILD
/* No thread can have a stack larger than the address space. */
static void threads_that_cannot_start_are_done_without(void **state)
{
	pthread_attr_t usual, impossible;

	(void)state;
	assert_int_equal(pthread_getattr_default_np(&usual), 0);
	pthread_attr_init(&impossible);
	pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
	assert_int_equal(pthread_setattr_default_np(&impossible), 0);
	assert_int_equal(check_order(4), 0);
	pthread_setattr_default_np(&usual);
}
#endif

static void meet(void *context, size_t slot, size_t thread)
{
	(void)slot, (void)thread;
	pthread_barrier_wait(context);
}

/* It would hang if they ran one after another. */
static void tasks_run_side_by_side(void **state)
{
	enum { THREADS = 3 };
	pthread_barrier_t all_running;
	struct error error;

	(void)state;
	pthread_barrier_init(&all_running, NULL, THREADS);

	struct work_queue *queue = work_queue_open(
		&(struct work_queue_options){
			.threads = THREADS, .starts_at_once = true, .run = meet, .context = &all_running },
		&error);

	assert_non_null(queue);
	for (size_t round = 0; round < 200; round++) {
		for (size_t i = 0; i < THREADS; i++)
			work_queue_submit(queue);
		for (size_t i = 0; i < THREADS; i++)
			work_queue_collect(queue);
	}
	assert_int_equal(work_queue_length(queue), 0);
	work_queue_close(queue);
	pthread_barrier_destroy(&all_running);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(results_come_in_order),
#ifdef PLAIN_BUILD
		cmocka_unit_test(threads_that_cannot_start_are_done_without),
#endif
		cmocka_unit_test(tasks_run_side_by_side),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
