#include "userspace/input/rows/row_queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

enum { LOADS = 4, LOAD_VALUES = 16384 };

struct row_queue {
	size_t width;
	int event; /* readable while rows wait, and at the end */
	struct load loads[LOADS];
	size_t given; /* rows of the oldest load that the receiver has had */

	pthread_mutex_t lock;
	pthread_cond_t freed;
	size_t sent, released; /* loads so far; the sender alone changes the first, and the receiver the second */
	bool finished, stopped;
};

struct row_queue *row_queue_open(size_t width, struct error *error)
{
	struct row_queue *row_queue = malloc(sizeof *row_queue);

	if (!row_queue) {
		error_no_memory(error);
		return NULL;
	}
	*row_queue = (struct row_queue){ .width = width,
					 .event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
					 .lock = PTHREAD_MUTEX_INITIALIZER,
					 .freed = PTHREAD_COND_INITIALIZER };

	bool good = row_queue->event >= 0 || error_system(error, errno, "cannot make an eventfd");

	for (struct load *load = row_queue->loads; good && load < row_queue->loads + LOADS; load++) {
		load->room = LOAD_VALUES / width;
		load->values = malloc(LOAD_VALUES * sizeof *load->values);
		load->text = malloc(ROW_QUEUE_TEXT_ROOM);
		good = (load->values && load->text) || error_no_memory(error);
	}
	if (good)
		return row_queue;
	row_queue_close(row_queue);
	return NULL;
}

void row_queue_close(struct row_queue *row_queue)
{
	if (!row_queue)
		return;
	for (size_t i = 0; i < LOADS; i++) {
		free(row_queue->loads[i].values);
		free(row_queue->loads[i].text);
	}
	if (row_queue->event >= 0)
		close(row_queue->event);
	free(row_queue);
}

struct load *row_queue_load(struct row_queue *row_queue)
{
	return &row_queue->loads[row_queue->sent % LOADS];
}

void row_queue_wake(struct row_queue *row_queue)
{
	eventfd_write(row_queue->event, 1);
}

bool row_queue_send(struct row_queue *row_queue)
{
	pthread_mutex_lock(&row_queue->lock);
	if (!row_queue->stopped && row_queue_load(row_queue)->count) {
		row_queue->sent++;
		row_queue_wake(row_queue);
	}
	while (row_queue->sent - row_queue->released == LOADS && !row_queue->stopped)
		pthread_cond_wait(&row_queue->freed, &row_queue->lock);

	bool going = !row_queue->stopped;

	pthread_mutex_unlock(&row_queue->lock);
	return going;
}

void row_queue_finish(struct row_queue *row_queue)
{
	row_queue_send(row_queue);
	pthread_mutex_lock(&row_queue->lock);
	row_queue->finished = true;
	row_queue_wake(row_queue);
	pthread_mutex_unlock(&row_queue->lock);
}

bool row_queue_receive(struct row_queue *row_queue, struct value *values, size_t room, size_t *count)
{
	struct load *load = &row_queue->loads[row_queue->released % LOADS];
	eventfd_t wakes;

	pthread_mutex_lock(&row_queue->lock);
	if (row_queue->given && row_queue->given == load->count) {
		row_queue->given = load->count = load->text_size = 0;
		load = &row_queue->loads[++row_queue->released % LOADS];
		pthread_cond_signal(&row_queue->freed);
	}

	bool waiting = row_queue->sent != row_queue->released, finished = row_queue->finished;

	if (!waiting && !finished)
		eventfd_read(row_queue->event, &wakes);
	pthread_mutex_unlock(&row_queue->lock);
	*count = waiting ? MIN(room, load->count - row_queue->given) : 0;
	memcpy(values, load->values + row_queue->given * row_queue->width, *count * row_queue->width * sizeof *values);
	row_queue->given += *count;
	return waiting || !finished;
}

int row_queue_descriptor(const struct row_queue *row_queue)
{
	return row_queue->event;
}

void row_queue_stop(struct row_queue *row_queue)
{
	pthread_mutex_lock(&row_queue->lock);
	row_queue->stopped = true;
	pthread_cond_signal(&row_queue->freed);
	pthread_mutex_unlock(&row_queue->lock);
}
