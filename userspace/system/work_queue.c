#include "userspace/system/work_queue.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
	DEFAULT_THREAD_LIMIT = 8,
	TASKS_BEFORE_WORKERS = 4,
};

struct worker {
	struct work_queue *queue;
	pthread_t thread;
};

/* Tasks are numbered from 0, and collected <= begun <= submitted. Task n has slot n % capacity. */
struct work_queue {
	struct work_queue_options options;
	struct worker workers[THREAD_LIMIT - 1];
	size_t worker_count, collected;

	pthread_mutex_t lock; /* guards what follows. The owner, who alone changes the first two, reads them freely. */
	size_t capacity, submitted;
	size_t begun, running;
	bool done[THREAD_LIMIT * SLOTS_PER_THREAD]; /* by slot */
	bool closing;
	pthread_cond_t task_submitted, task_done;
};

size_t threads_default(void)
{
	cpu_set_t allowed;

	/* It fails only on a machine with more CPUs than a cpu_set_t holds. */
	if (sched_getaffinity(0, sizeof allowed, &allowed))
		return DEFAULT_THREAD_LIMIT;
	return MIN(CPU_COUNT(&allowed), DEFAULT_THREAD_LIMIT);
}

size_t threads_within(size_t wanted, size_t memory, size_t size)
{
	return MAX(MIN(wanted, memory / size), 1);
}

static bool can_begin(const struct work_queue *queue)
{
	return queue->begun < queue->submitted;
}

/* The lock is held before and after, but not while the task runs. */
static void run_next(struct work_queue *queue, size_t thread)
{
	size_t slot = queue->begun++ % queue->capacity;

	queue->running++;
	pthread_mutex_unlock(&queue->lock);
	queue->options.run(queue->options.context, slot, thread);
	pthread_mutex_lock(&queue->lock);
	queue->running--;
	queue->done[slot] = true;
	pthread_cond_signal(&queue->task_done);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct work_queue *queue = worker->queue;

	pthread_mutex_lock(&queue->lock);
	while (!queue->closing)
		if (can_begin(queue))
			run_next(queue, 1 + (size_t)(worker - queue->workers));
		else
			pthread_cond_wait(&queue->task_submitted, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

/* The queue is empty, so its capacity can change. Workers block all signals, which are for the owner. */
static void start_workers(struct work_queue *queue)
{
	sigset_t all, usual;

	if (queue->options.threads == 1)
		return;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &usual);
	for (; queue->worker_count + 1 < queue->options.threads; queue->worker_count++) {
		struct worker *worker = &queue->workers[queue->worker_count];

		worker->queue = queue;
		if (pthread_create(&worker->thread, NULL, work, worker))
			break;
	}
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	pthread_mutex_lock(&queue->lock);
	queue->capacity = work_queue_slots(1 + queue->worker_count);
	pthread_mutex_unlock(&queue->lock);
}

struct work_queue *work_queue_open(const struct work_queue_options *options, struct error *error)
{
	struct work_queue *queue = malloc(sizeof *queue);

	assert(options->threads >= 1 && options->threads <= THREAD_LIMIT);
	if (!queue) {
		error_no_memory(error);
		return NULL;
	}
	*queue = (struct work_queue){ .options = *options,
				      .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
				      .capacity = 1,
				      .task_submitted = PTHREAD_COND_INITIALIZER,
				      .task_done = PTHREAD_COND_INITIALIZER };
	if (options->starts_at_once)
		start_workers(queue);
	return queue;
}

size_t work_queue_length(const struct work_queue *queue)
{
	return queue->submitted - queue->collected;
}

bool work_queue_is_full(const struct work_queue *queue)
{
	return work_queue_length(queue) == queue->capacity;
}

size_t work_queue_slot(const struct work_queue *queue, size_t place)
{
	assert(place < queue->capacity);
	return (queue->collected + place) % queue->capacity;
}

void work_queue_submit(struct work_queue *queue)
{
	size_t slot = work_queue_free_slot(queue);

	pthread_mutex_lock(&queue->lock);
	queue->done[slot] = false;
	queue->submitted++;

	/* Waking a worker is a system call, so it waits until there is more than one task to wake for. */
	bool wakes = queue->submitted - queue->begun > 1;

	pthread_mutex_unlock(&queue->lock);
	if (wakes)
		pthread_cond_signal(&queue->task_submitted);
}

size_t work_queue_collect(struct work_queue *queue)
{
	size_t slot = work_queue_slot(queue, 0);

	assert(work_queue_length(queue));
	pthread_mutex_lock(&queue->lock);
	while (!queue->done[slot])
		if (can_begin(queue))
			run_next(queue, 0);
		else
			pthread_cond_wait(&queue->task_done, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
	if (++queue->collected == TASKS_BEFORE_WORKERS && !queue->options.starts_at_once)
		start_workers(queue);
	return slot;
}

void work_queue_cancel(struct work_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->begun = queue->submitted = queue->collected;
	while (queue->running)
		pthread_cond_wait(&queue->task_done, &queue->lock);
	pthread_mutex_unlock(&queue->lock);
}

void work_queue_close(struct work_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_cond_broadcast(&queue->task_submitted);
	pthread_mutex_unlock(&queue->lock);
	for (size_t i = 0; i < queue->worker_count; i++)
		pthread_join(queue->workers[i].thread, NULL);
	free(queue);
}
