#include "userspace/input/rows/row_queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

enum { LOADS = 4, LOAD_VALUES = 16384 };

struct conveyor {
	size_t width;
	int event; /* readable while rows wait, and at the end */
	struct load loads[LOADS];
	size_t given; /* rows of the oldest load that the receiver has had */

	pthread_mutex_t lock;
	pthread_cond_t freed;
	size_t sent, released; /* loads so far; the sender alone changes the first, and the receiver the second */
	bool finished, stopped;
};

struct conveyor *conveyor_open(size_t width, struct error *error)
{
	struct conveyor *conveyor = malloc(sizeof *conveyor);

	if (!conveyor) {
		error_no_memory(error);
		return NULL;
	}
	*conveyor = (struct conveyor){ .width = width,
				       .event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .freed = PTHREAD_COND_INITIALIZER };

	bool good = conveyor->event >= 0 || error_system(error, errno, "cannot make an eventfd");

	for (struct load *load = conveyor->loads; good && load < conveyor->loads + LOADS; load++) {
		load->room = LOAD_VALUES / width;
		load->values = malloc(LOAD_VALUES * sizeof *load->values);
		load->text = malloc(CONVEYOR_TEXT_ROOM);
		good = (load->values && load->text) || error_no_memory(error);
	}
	if (good)
		return conveyor;
	conveyor_close(conveyor);
	return NULL;
}

void conveyor_close(struct conveyor *conveyor)
{
	if (!conveyor)
		return;
	for (size_t i = 0; i < LOADS; i++) {
		free(conveyor->loads[i].values);
		free(conveyor->loads[i].text);
	}
	if (conveyor->event >= 0)
		close(conveyor->event);
	free(conveyor);
}

struct load *conveyor_load(struct conveyor *conveyor)
{
	return &conveyor->loads[conveyor->sent % LOADS];
}

void conveyor_wake(struct conveyor *conveyor)
{
	eventfd_write(conveyor->event, 1);
}

bool conveyor_send(struct conveyor *conveyor)
{
	pthread_mutex_lock(&conveyor->lock);
	if (!conveyor->stopped && conveyor_load(conveyor)->count) {
		conveyor->sent++;
		conveyor_wake(conveyor);
	}
	while (conveyor->sent - conveyor->released == LOADS && !conveyor->stopped)
		pthread_cond_wait(&conveyor->freed, &conveyor->lock);

	bool going = !conveyor->stopped;

	pthread_mutex_unlock(&conveyor->lock);
	return going;
}

void conveyor_finish(struct conveyor *conveyor)
{
	conveyor_send(conveyor);
	pthread_mutex_lock(&conveyor->lock);
	conveyor->finished = true;
	conveyor_wake(conveyor);
	pthread_mutex_unlock(&conveyor->lock);
}

bool conveyor_receive(struct conveyor *conveyor, struct value *values, size_t room, size_t *count)
{
	struct load *load = &conveyor->loads[conveyor->released % LOADS];
	eventfd_t wakes;

	pthread_mutex_lock(&conveyor->lock);
	if (conveyor->given && conveyor->given == load->count) {
		conveyor->given = load->count = load->text_size = 0;
		load = &conveyor->loads[++conveyor->released % LOADS];
		pthread_cond_signal(&conveyor->freed);
	}

	bool waiting = conveyor->sent != conveyor->released, finished = conveyor->finished;

	if (!waiting && !finished)
		eventfd_read(conveyor->event, &wakes);
	pthread_mutex_unlock(&conveyor->lock);
	*count = waiting ? MIN(room, load->count - conveyor->given) : 0;
	memcpy(values, load->values + conveyor->given * conveyor->width, *count * conveyor->width * sizeof *values);
	conveyor->given += *count;
	return waiting || !finished;
}

int conveyor_descriptor(const struct conveyor *conveyor)
{
	return conveyor->event;
}

void conveyor_stop(struct conveyor *conveyor)
{
	pthread_mutex_lock(&conveyor->lock);
	conveyor->stopped = true;
	pthread_cond_signal(&conveyor->freed);
	pthread_mutex_unlock(&conveyor->lock);
}
