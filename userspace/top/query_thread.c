#include "userspace/top/query_thread.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define THREAD_OF(member) CONTAINER_OF(member, struct top_thread, member)

/* Fails only once the receiver is closed, and by then the session has been cancelled. */
static bool send_event(const struct top_thread *thread, const struct top_event *event, struct error *error)
{
	return TEMP_FAILURE_RETRY(send(thread->sender, event, sizeof *event, MSG_NOSIGNAL)) >= 0 ||
	       error_system(error, errno, "cannot pass an answer to the screen");
}

static bool send_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	return send_event(THREAD_OF(sink), &(struct top_event){ .kind = TOP_BEGIN, .tick = *tick }, error);
}

static bool send_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	const struct top_thread *thread = THREAD_OF(sink);
	struct top_event event = { .kind = TOP_ROW, .row.grade = grade };

	/* top selects no TEXT, whose bytes last only for this call. */
	for (size_t i = 0; i < MIN(thread->column_count, LENGTH(event.row.values)); i++)
		if (values[i].type != TYPE_TEXT)
			event.row.values[i] = values[i];
	return send_event(thread, &event, error);
}

static bool send_end(struct sink *sink, struct error *error)
{
	return send_event(THREAD_OF(sink), &(struct top_event){ .kind = TOP_END }, error);
}

static void send_notice(struct notices *notices, const char *message)
{
	struct top_event event = { .kind = TOP_NOTICE };
	struct error ignored;

	snprintf(event.error.message, sizeof event.error.message, "%s", message);
	send_event(THREAD_OF(notices), &event, &ignored);
}

static struct sink *open_sink(struct session_client *client, const struct heading *heading, struct error *error)
{
	struct top_thread *thread = THREAD_OF(client);

	(void)error;
	thread->column_count = heading->count;
	return &thread->sink;
}

/* These queries have no end of their own, so any end is a failure. */
static void *run_query(void *argument)
{
	struct top_thread *thread = argument;
	struct top_event event = { .kind = TOP_FAILED };
	struct error cause;

	if (session_run(thread->session, &cause))
		error_set(&event.error, ERROR_RUNTIME, "the query was stopped from outside");
	else if (session_outcome(thread->session)->daemon_missing)
		error_set(&event.error, cause.kind, "without -i IFACE top asks the daemon, but %s", cause.message);
	else
		event.error = cause;
	send_event(thread, &event, &cause);
	return NULL;
}

/* With all signals blocked: the handlers of ncurses must run on the thread that draws. */
static bool create_thread(struct top_thread *thread, struct error *error)
{
	pthread_attr_t attributes;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);

	int code = pthread_attr_setsigmask_np(&attributes, &all);

	code = code ? code : pthread_create(&thread->thread, &attributes, run_query, thread);
	pthread_attr_destroy(&attributes);
	return !code || error_system(error, code, "cannot start a thread for the query");
}

bool top_thread_start(struct top_thread *thread, const struct session_options *source, const char *query,
		      struct error *error)
{
	struct session_options options = *source;
	int ends[2];

	top_thread_stop(thread);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(error, errno, "cannot make a socket");
	*thread = (struct top_thread){
		.receiver = ends[0],
		.sender = ends[1],
		.client = { .open = open_sink, .notices = &thread->notices },
		.notices = { .say = send_notice },
		.sink = { .begin = send_begin, .row = send_row, .end = send_end },
	};
	options.text = query;
	options.length = strlen(query);
	options.run.max_memory /= TOP_PART_COUNT;
	options.run.duration = 0;
	thread->session = session_open(&options, &thread->client, error);
	if (thread->session && create_thread(thread, error))
		return true;
	session_close(thread->session);
	thread->session = NULL;
	close(ends[0]);
	close(ends[1]);
	return false;
}

void top_thread_stop(struct top_thread *thread)
{
	if (!thread->session)
		return;
	session_cancel(thread->session);
	close(thread->receiver); /* the thread may be waiting for room to send */
	pthread_join(thread->thread, NULL);
	close(thread->sender);
	session_close(thread->session);
	thread->session = NULL;
}

int top_thread_descriptor(const struct top_thread *thread)
{
	return thread->session ? thread->receiver : -1;
}

bool top_thread_receive(struct top_thread *thread, struct top_event *event)
{
	if (!thread->session || recv(thread->receiver, event, sizeof *event, MSG_DONTWAIT) != sizeof *event)
		return false;
	if (event->kind == TOP_FAILED)
		top_thread_stop(thread);
	return true;
}
