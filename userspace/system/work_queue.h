/* An ordered work queue: one thread submits tasks, any thread runs them, and the first collects them in the order that
 * it submitted them. Only the `run` function is ever called on another thread.
 *
 * The owner keeps a task's input and output in an array, by slot, and what a thread keeps between tasks in another, by
 * thread. From work_queue_submit until it is collected, a slot belongs to `run`. While the queue is empty, all slots
 * and the state of all threads belong to the owner.
 *
 * Workers are started only after the first few tasks, so a small input pays nothing for them. Any that cannot be
 * started are done without: the owner's thread runs tasks too. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

enum {
	THREAD_LIMIT = 64,
	SLOTS_PER_THREAD = 3,
};

/* One for each CPU that the process may use, up to the number that one reader can keep busy. */
size_t threads_default(void);
/* How many of `wanted` threads fit in `memory` if each needs `size` bytes. At least one. */
size_t threads_within(size_t wanted, size_t memory, size_t size);
/* The part of a query's memory that is set aside for reading its input, whatever the number of threads. */
static inline size_t threads_memory(size_t max_memory)
{
	return max_memory / 8;
}

struct work_queue_options {
	size_t threads;      /* from 1 to THREAD_LIMIT, with the owner's, which is thread 0 */
	bool starts_at_once; /* its workers, because even the first task is long */
	void (*run)(void *context, size_t slot, size_t thread);
	void *context;
};

/* How many slots a queue uses. */
static inline size_t work_queue_slots(size_t threads)
{
	return threads > 1 ? threads * SLOTS_PER_THREAD : 1;
}

struct work_queue;

struct work_queue *work_queue_open(const struct work_queue_options *options, struct error *error);
/* Waits for the tasks that are running, and drops those that have not begun. Takes NULL too. */
void work_queue_close(struct work_queue *queue);

/* Tasks that have been submitted and not collected. */
size_t work_queue_length(const struct work_queue *queue);
bool work_queue_is_full(const struct work_queue *queue);
/* The slot of the task at this place in the queue, from 0 for the oldest. */
size_t work_queue_slot(const struct work_queue *queue, size_t place);

/* Unless it is full: the slot to fill in for the next task. */
static inline size_t work_queue_free_slot(const struct work_queue *queue)
{
	return work_queue_slot(queue, work_queue_length(queue));
}

void work_queue_submit(struct work_queue *queue);
/* Waits until the oldest task has been run, and returns its slot. It runs tasks rather than wait, if it can. */
size_t work_queue_collect(struct work_queue *queue);
/* Empties the queue, without running the tasks that have not begun. */
void work_queue_cancel(struct work_queue *queue);
