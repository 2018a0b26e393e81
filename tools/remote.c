#include "tools/remote.h"

#include <poll.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "tools/console.h"
#include "userspace/control/connection.h"
#include "userspace/engine/signals.h"
#include "userspace/output/query_summary.h"

/* How long the daemon may be silent when it owes an answer. `status` is what health checks run. */
#define TIMEOUT (60 * SECOND)
#define STATUS_TIMEOUT (10 * SECOND)

struct remote {
	struct sink sink; /* in front of the console's output, to note the answers' quality */
	struct reply_handler reply_handler;
	struct notices notices;
	struct console console;
	struct options *options;
	enum request_kind kind;
	bool counting;
	bool abandoned;   /* nobody reads the output */
	int64_t deadline; /* on the boot clock, once it is counting */
};

#define REMOTE_OF(member) CONTAINER_OF(member, struct remote, member)

static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct remote *remote = REMOTE_OF(sink);

	remote->options->run.inexact |= !tick->provisional && tick->quality >= QUALITY_ESTIMATED;
	return remote->console.output->begin(remote->console.output, tick, error);
}

static bool print_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct sink *output = REMOTE_OF(sink)->console.output;

	return output->row(output, values, grade, error);
}

/* A row of `ls`, for people. */
static bool print_listed(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct value row[LIST_COLUMNS];
	const struct value *query = &values[LIST_COLUMNS - 1];
	char *line = condense_query(query->text.bytes, query->text.length);

	memcpy(row, values, sizeof row);
	row[LIST_COLUMNS - 1] = value_string(line);

	bool good = line ? print_row(sink, row, grade, error) : error_no_memory(error);

	free(line);
	return good;
}

static bool end_answer(struct sink *sink, struct error *error)
{
	struct sink *output = REMOTE_OF(sink)->console.output;

	return output->end(output, error);
}

static struct sink *open_output(struct reply_handler *reply_handler, const struct heading *heading, struct error *error)
{
	struct remote *remote = REMOTE_OF(reply_handler);

	if (remote->kind == REQUEST_LIST && !remote->options->format->flat && heading->count == LIST_COLUMNS)
		remote->sink.row = print_listed;
	remote->console.output = output_open(remote->options->format, stdout, heading, error);
	return remote->console.output ? &remote->sink : NULL;
}

static void start_clock(struct remote *remote)
{
	remote->counting = true;
	remote->deadline = run_deadline(&remote->options->run);
}

static void say(struct notices *notices, const char *message)
{
	struct remote *remote = REMOTE_OF(notices);

	remote->console.notices.say(&remote->console.notices, message);
	if (!remote->counting && strstr(message, "listening"))
		start_clock(remote);
}

static struct connection *open_remote(struct remote *remote, struct options *options, struct request request,
				      struct error *error)
{
	*remote = (struct remote){
		.sink = { begin_answer, print_row, end_answer },
		.reply_handler = { &remote->notices, open_output },
		.notices = { say },
		.console = console_make(),
		.options = options,
		.kind = request.kind,
	};
	request.text = request.text ? request.text : options->inquiry.text;
	if (request.text && strlen(request.text) < options->inquiry.length) {
		error_at(error, (struct span){ strlen(request.text), 1 },
			 "the daemon takes no query that holds a NUL byte");
		return NULL;
	}
	return connection_open(options->runtime_dir, &request,
			       request.kind == REQUEST_STATUS ? STATUS_TIMEOUT : TIMEOUT, error);
}

static bool close_remote(struct remote *remote, struct connection *connection, bool good, struct error *error)
{
	good = console_close(&remote->console, good, good && !remote->abandoned, error);
	connection_close(connection); /* it holds the output's heading */
	return good;
}

static bool receive_rest(struct remote *remote, struct connection *connection, struct error *error)
{
	for (bool done = false; !done;)
		if (!connection_receive(connection, &remote->reply_handler, &done, error))
			return false;
	return true;
}

bool remote_ask(struct options *options, struct request request, struct error *error)
{
	struct remote remote;
	struct connection *connection = open_remote(&remote, options, request, error);

	return connection && close_remote(&remote, connection, receive_rest(&remote, connection, error), error);
}

enum wake { WAKE_FRAME, WAKE_STOP, WAKE_ABANDONED };

/* Signals are held from the test of `stop` until the wait begins, so that none is missed. */
static enum wake wait_for_frame(const struct connection *connection, int64_t deadline,
				const volatile sig_atomic_t *stop)
{
	struct pollfd waits[] = { { .fd = STDOUT_FILENO },
				  { .fd = connection_descriptor(connection), .events = POLLIN } };
	sigset_t all, usual;
	int ready = 0;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual);
	for (int64_t left; ready <= 0 && !*stop && (left = deadline - clock_boot()) > 0;)
		ready = ppoll(waits, LENGTH(waits), &(struct timespec){ left / SECOND, left % SECOND }, &usual);
	sigprocmask(SIG_SETMASK, &usual, NULL);
	return ready <= 0 ? WAKE_STOP : waits[0].revents ? WAKE_ABANDONED : WAKE_FRAME;
}

static bool follow(struct remote *remote, struct connection *connection, struct error *error)
{
	const volatile sig_atomic_t *stop = signals_catch();

	if (remote->kind == REQUEST_TAIL)
		start_clock(remote);
	for (bool done = false; !done;) {
		if (remote->console.output && !output_flush(remote->console.output, error))
			return false;

		enum wake wake = remote->counting ? wait_for_frame(connection, remote->deadline, stop) : WAKE_FRAME;

		if (wake == WAKE_STOP && remote->kind == REQUEST_QUERY) {
			connection_stop(connection);
			return receive_rest(remote, connection, error);
		}
		remote->abandoned = wake == WAKE_ABANDONED;
		if (wake != WAKE_FRAME)
			return true;
		if (!connection_receive(connection, &remote->reply_handler, &done, error))
			return false;
	}
	return true;
}

bool remote_follow(struct options *options, struct request request, struct error *error)
{
	struct remote remote;
	struct connection *connection = open_remote(&remote, options, request, error);

	if (connection)
		return close_remote(&remote, connection, follow(&remote, connection, error), error);
	if (request.kind == REQUEST_QUERY && error->kind == ERROR_NO_DAEMON) {
		struct error cause = *error;

		error_set(error, cause.kind, "without -i IFACE or -r FILE a query runs in the daemon, but %s",
			  cause.message);
	}
	return false;
}
