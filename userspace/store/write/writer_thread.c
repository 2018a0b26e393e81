#include "userspace/store/write/writer_thread.h"

#include "cql/types/arena.h"
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* `submitted` hands the fields below it to the thread, and `committed` hands them back. */
struct writer {
	struct pause pause;
	struct store *store;
	pthread_t thread;
	int event;
	bool busy;          /* a commit has not been collected; only the caller's thread uses this */
	bool cancel, fresh; /* only the writer's thread uses these; `fresh` is a commit since tidying last looked */
	sem_t submitted, committed;

	struct batch *batch; /* NULL ends the thread */
	struct retention retention;
	size_t size_limit, size;
	bool good;
	struct error error;

	atomic_bool deleting; /* the two below are the thread's while this is set */
	char deleted[QUERY_NAME_LIMIT + 1];
	struct error deletion;
};

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore) && errno == EINTR)
		continue;
}

/* Takes what was submitted. Returns whether it was a batch, and has been stored. */
static bool commit(struct writer *writer)
{
	writer->cancel = !writer->batch;
	if (writer->cancel)
		return false;
	store_retain(writer->store, &writer->retention);

	bool good = store_commit(writer->store, writer->batch, writer->size_limit, &writer->size, &writer->error);

	writer->good = writer->fresh = good;
	eventfd_write(writer->event, 1);
	sem_post(&writer->committed);
	return good;
}

static bool take_pause(struct pause *pause, struct error *error)
{
	struct writer *writer = CONTAINER_OF(pause, struct writer, pause);

	return (!writer->cancel && (sem_trywait(&writer->submitted) || commit(writer))) ||
	       error_set(error, ERROR_RUNTIME, "the store is closing, or cannot be written");
}

static void delete_if_asked(struct writer *writer)
{
	if (!writer->deleting || writer->cancel)
		return;
	if (store_delete(writer->store, writer->deleted, &writer->deletion))
		writer->deletion.kind = ERROR_NONE;
	writer->deleting = false;
}

static void *commit_batches(void *argument)
{
	struct writer *writer = argument;
	struct error ignored;

	while (!writer->cancel) {
		wait_for(&writer->submitted);

		bool due = commit(writer);

		for (delete_if_asked(writer); due; delete_if_asked(writer)) {
			writer->fresh = false;
			due = (store_tidy(writer->store, &writer->pause) || writer->fresh) &&
			      take_pause(&writer->pause, &ignored);
		}
	}
	return NULL;
}

/* Returns an errno. */
static int start_thread(struct writer *writer)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int code = pthread_create(&writer->thread, NULL, commit_batches, writer);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code;
}

struct writer *writer_open(struct store *store, struct error *error)
{
	struct writer *writer = calloc(1, sizeof *writer);

	if (!writer) {
		error_no_memory(error);
		return NULL;
	}
	writer->pause.take = take_pause;
	writer->store = store;
	writer->retention = RETENTION_DEFAULT;
	sem_init(&writer->submitted, 0, 0);
	sem_init(&writer->committed, 0, 0);
	writer->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int code = writer->event < 0 ? errno : start_thread(writer);

	if (!code)
		return writer;
	error_system(error, code, "cannot start the thread that writes the store");
	if (writer->event >= 0)
		close(writer->event);
	free(writer);
	return NULL;
}

void writer_close(struct writer *writer)
{
	if (!writer)
		return;
	if (writer->busy)
		wait_for(&writer->committed);
	writer_submit(writer, NULL, 0);
	pthread_join(writer->thread, NULL);
	sem_destroy(&writer->submitted);
	sem_destroy(&writer->committed);
	close(writer->event);
	free(writer);
}

void writer_retain(struct writer *writer, const struct retention *retention)
{
	writer->retention = *retention;
}

void writer_submit(struct writer *writer, struct batch *batch, size_t size_limit)
{
	writer->batch = batch;
	writer->size_limit = size_limit;
	writer->busy = true;
	sem_post(&writer->submitted);
}

bool writer_delete(struct writer *writer, const char *name)
{
	if (writer->deleting)
		return false;
	snprintf(writer->deleted, sizeof writer->deleted, "%s", name);
	writer->deleting = true;
	return true;
}

bool writer_has_deleted(const struct writer *writer, struct error *outcome)
{
	if (writer->deleting)
		return false;
	*outcome = writer->deletion;
	return true;
}

int writer_descriptor(const struct writer *writer)
{
	return writer->event;
}

bool writer_collect(struct writer *writer, size_t *size, struct error *error)
{
	eventfd_t count;

	wait_for(&writer->committed);
	eventfd_read(writer->event, &count);
	writer->busy = false;
	*size = writer->size;
	if (!writer->good)
		*error = writer->error;
	return writer->good;
}
