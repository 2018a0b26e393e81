/* Sessions as a program with threads uses them: several at once, and stopped or cancelled from outside. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "userspace/control/message_frame.h"
#include "userspace/control/socket_path.h"
#include "userspace/session/session.h"

#define SUM_QUERY "CREATE STREAM s (n INT); SELECT SUM(n) FROM s"

/* One session on its own thread. Its input is a pipe, which the test writes to. */
struct job {
	struct session_client client;
	struct sink sink;
	struct notices notices;
	struct named_path input;
	char path[32];
	int pipe[2];
	struct session *session;
	pthread_t thread;
	sem_t waiting; /* posted each time that the session is about to wait for input */
	bool good;
	struct error error;
	size_t rows;
	int64_t last; /* the first column of the last row */
};

static char folder[] = "/tmp/pktql-session-XXXXXX";

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct job *job = CONTAINER_OF(sink, struct job, sink);

	(void)grade, (void)error;
	job->rows++;
	job->last = values[0].integer;
	return true;
}

static bool note_waiting(struct sink *sink, struct error *error)
{
	(void)error;
	sem_post(&CONTAINER_OF(sink, struct job, sink)->waiting);
	return true;
}

static struct sink *open_sink(struct session_client *client, const struct heading *heading, struct error *error)
{
	(void)heading, (void)error;
	return &CONTAINER_OF(client, struct job, client)->sink;
}

static void ignore_notice(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

static void *run(void *argument)
{
	struct job *job = argument;

	job->good = session_run(job->session, &job->error);
	return NULL;
}

/* With no rows, the query has no input and so goes to the daemon. */
static void start(struct job *job, const char *query, const char *rows)
{
	*job = (struct job){
		.client = { .open = open_sink, .flush = note_waiting, .notices = &job->notices },
		.sink = { .begin = sink_skip_begin, .row = take_row, .end = sink_skip_end },
		.notices = { .say = ignore_notice },
		.input = { .name = "s", .path = job->path },
	};
	sem_init(&job->waiting, 0, 0);
	assert_int_equal(pipe(job->pipe), 0);
	snprintf(job->path, sizeof job->path, "/dev/fd/%d", job->pipe[0]);
	if (rows)
		assert_int_equal(write(job->pipe[1], rows, strlen(rows)), strlen(rows));

	struct session_options options = { .text = query,
					   .length = strlen(query),
					   .run = { .max_memory = 16 << 20, .threads = 1 },
					   .named_paths = &job->input,
					   .named_path_count = rows != NULL,
					   .state_dir = folder,
					   .runtime_dir = folder };

	job->session = session_open(&options, &job->client, &job->error);
	assert_non_null(job->session);
	assert_int_equal(pthread_create(&job->thread, NULL, run, job), 0);
}

static void end_input(struct job *job)
{
	close(job->pipe[1]);
	job->pipe[1] = -1;
}

/* Returns whether it answered. */
static bool finish(struct job *job)
{
	pthread_join(job->thread, NULL);
	if (!job->good)
		fail_msg("%s", job->error.message);

	bool answered = session_outcome(job->session)->answered;

	session_close(job->session);
	end_input(job);
	close(job->pipe[0]);
	return answered;
}

static void stopping_one_session_leaves_another_running(void **state)
{
	struct job stopped, other;

	(void)state;
	start(&stopped, "CREATE STREAM s (n INT); SELECT COUNT(*) FROM s WHERE n < 0", "n\n1\n2\n");
	start(&other, SUM_QUERY, "n\n10\n20\n");
	sem_wait(&stopped.waiting);
	sem_wait(&other.waiting);
	session_stop(stopped.session);
	assert_true(finish(&stopped));
	assert_int_equal(stopped.rows, 1);

	assert_int_equal(write(other.pipe[1], "30\n", 3), 3);
	end_input(&other);
	assert_true(finish(&other));
	assert_int_equal(other.rows, 1);
	assert_int_equal(other.last, 60);
}

static struct session *signalled;

static void cancel_signalled(int number)
{
	(void)number;
	session_cancel(signalled); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe there, which this tests
}

static void a_signal_handler_can_cancel(void **state)
{
	struct job job;

	(void)state;
	start(&job, SUM_QUERY, "n\n1\n2\n");
	sem_wait(&job.waiting);
	signalled = job.session;
	signal(SIGUSR1, cancel_signalled);
	raise(SIGUSR1);
	assert_false(finish(&job));
	assert_int_equal(job.rows, 0);
}

/* Plays a daemon that has taken the query, and then sends these bytes and nothing more. */
static void cancel_in_daemon_after(const uint8_t *bytes, size_t size)
{
	struct sockaddr_un address;
	int directory = socket_path_find(folder, &address), listener = socket(AF_UNIX, SOCK_STREAM, 0);
	struct job job;
	char request[256];

	assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
	assert_int_equal(listen(listener, 1), 0);
	start(&job, "SELECT COUNT(*) FROM packets", NULL);

	int client = accept(listener, NULL, NULL);

	assert_true(read(client, request, sizeof request) > 0);
	assert_int_equal(write(client, bytes, size), size);
	session_cancel(job.session);
	assert_true(read(client, request, sizeof request) <= 0); /* hung up, before the session is closed */
	assert_false(finish(&job));
	unlink(address.sun_path);
	close(client);
	close(listener);
	close(directory);
}

static void cancelling_hangs_up_on_a_silent_daemon(void **state)
{
	static const char notice[] = "listening";
	uint8_t frame[FRAME_HEADER_SIZE + sizeof notice - 1];

	(void)state;
	frame_write_header((struct frame_header){ .kind = FRAME_NOTICE, .size = sizeof notice - 1 }, frame);
	memcpy(frame + FRAME_HEADER_SIZE, notice, sizeof notice - 1);
	cancel_in_daemon_after(frame, 0);
	cancel_in_daemon_after(frame, sizeof frame - 1);
	cancel_in_daemon_after(frame, sizeof frame);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stopping_one_session_leaves_another_running),
		cmocka_unit_test(a_signal_handler_can_cancel),
		cmocka_unit_test(cancelling_hangs_up_on_a_silent_daemon),
	};

	if (!mkdtemp(folder))
		return 1;
	alarm(30); /* a session that does not end must fail the test, and before the daemon's timeout would end it */

	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	rmdir(folder);
	return failures;
}
