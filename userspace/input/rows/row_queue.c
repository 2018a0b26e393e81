#include "userspace/input/rows/row_queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

enum { BUFFERS = 4, BUFFER_BYTES = 256 << 10 };

struct row_queue {
	int event; /* readable while rows wait, and at the end */
	struct row_buffer buffers[BUFFERS];
	bool lent; /* the receiver has the oldest buffer */

	pthread_mutex_t lock;
	pthread_cond_t freed;
	size_t sent, released; /* buffers so far; the sender alone changes the first, and the receiver the second */
	bool finished, stopped;
};

struct row_queue *row_queue_open(struct error *error)
{
	struct row_queue *queue = malloc(sizeof *queue);

	if (!queue) {
		error_no_memory(error);
		return NULL;
	}
	*queue = (struct row_queue){ .event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .freed = PTHREAD_COND_INITIALIZER };
	if (queue->event >= 0)
		return queue;
	error_system(error, errno, "cannot make an eventfd");
	free(queue);
	return NULL;
}

bool row_queue_set_columns(struct row_queue *queue, const struct schema *schema, const bool *wanted,
			   struct error *error)
{
	size_t capacity = howmany(BUFFER_BYTES, row_buffer_row_size(schema, wanted));

	for (size_t i = 0; i < BUFFERS; i++)
		if (!row_buffer_open(&queue->buffers[i], schema, wanted, capacity, error))
			return false;
	return true;
}

void row_queue_close(struct row_queue *queue)
{
	if (!queue)
		return;
	for (size_t i = 0; i < BUFFERS; i++)
		row_buffer_close(&queue->buffers[i]);
	close(queue->event);
	free(queue);
}

struct row_buffer *row_queue_buffer(struct row_queue *queue)
{
	return &queue->buffers[queue->sent % BUFFERS];
}

void row_queue_wake(struct row_queue *queue)
{
	eventfd_write(queue->event, 1);
}

bool row_queue_send(struct row_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	if (!queue->stopped && row_queue_buffer(queue)->count) {
		queue->sent++;
		row_queue_wake(queue);
	}
	while (queue->sent - queue->released == BUFFERS && !queue->stopped)
		pthread_cond_wait(&queue->freed, &queue->lock);

	bool going = !queue->stopped;

	pthread_mutex_unlock(&queue->lock);
	return going;
}

void row_queue_finish(struct row_queue *queue)
{
	row_queue_send(queue);
	pthread_mutex_lock(&queue->lock);
	queue->finished = true;
	row_queue_wake(queue);
	pthread_mutex_unlock(&queue->lock);
}

bool row_queue_receive(struct row_queue *queue, struct row_buffer **rows)
{
	eventfd_t wakes;

	pthread_mutex_lock(&queue->lock);
	if (queue->lent) {
		row_buffer_clear(&queue->buffers[queue->released++ % BUFFERS]);
		pthread_cond_signal(&queue->freed);
	}

	bool waiting = queue->sent != queue->released, finished = queue->finished;

	if (!waiting && !finished)
		eventfd_read(queue->event, &wakes);
	pthread_mutex_unlock(&queue->lock);
	queue->lent = waiting;
	*rows = waiting ? &queue->buffers[queue->released % BUFFERS] : NULL;
	return waiting || !finished;
}

int row_queue_descriptor(const struct row_queue *queue)
{
	return queue->event;
}

void row_queue_stop(struct row_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->stopped = true;
	pthread_cond_signal(&queue->freed);
	pthread_mutex_unlock(&queue->lock);
}
