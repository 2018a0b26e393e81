#include "userspace/session/daemon_exchange.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "userspace/engine/run.h"

/* How long the daemon may be silent when it owes an answer. Health checks run `status`, so that gives up sooner. */
#define TIMEOUT (60 * SECOND)
#define STATUS_TIMEOUT (10 * SECOND)

#define EXCHANGE_OF(member) CONTAINER_OF(member, struct daemon_exchange, member)

static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct daemon_exchange *exchange = EXCHANGE_OF(sink);

	exchange->outcome->inexact |= !tick->provisional && tick->quality >= QUALITY_ESTIMATED;
	return exchange->output->begin(exchange->output, tick, error);
}

static bool pass_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct sink *output = EXCHANGE_OF(sink)->output;

	return output->row(output, values, grade, error);
}

static bool end_answer(struct sink *sink, struct error *error)
{
	struct sink *output = EXCHANGE_OF(sink)->output;

	return output->end(output, error);
}

static struct sink *open_output(struct reply_handler *handler, const struct heading *heading, struct error *error)
{
	struct daemon_exchange *exchange = EXCHANGE_OF(handler);

	exchange->output = exchange->client->open(exchange->client, heading, error);
	return exchange->output ? &exchange->sink : NULL;
}

static void start_following(struct daemon_exchange *exchange)
{
	exchange->following = true;
	exchange->deadline = deadline_after(exchange->duration);
}

/* A query's duration runs from the notice that says it is counting. */
static void pass_notice(struct notices *notices, const char *message)
{
	struct daemon_exchange *exchange = EXCHANGE_OF(notices);

	exchange->client->notices->say(exchange->client->notices, message);
	if (!exchange->following && strstr(message, "listening"))
		start_following(exchange);
}

static bool receive_rest(struct daemon_exchange *exchange, struct error *error)
{
	for (bool done = false; !done;)
		if (!connection_receive(exchange->connection, &exchange->handler, &done, error))
			return false;
	return true;
}

/* Sets `over` if the deadline or a stop came before the daemon's next frame. */
static bool wait_for_frame(const struct daemon_exchange *exchange, bool *over, struct error *error)
{
	struct pollfd waits[] = { { .fd = connection_descriptor(exchange->connection), .events = POLLIN },
				  { .fd = exchange->stop->descriptor, .events = POLLIN } };

	for (;;) {
		int64_t left = exchange->deadline - clock_boot();
		struct timespec timeout = { .tv_sec = left / SECOND, .tv_nsec = left % SECOND };

		*over = left <= 0 || stop_flag_is_raised(exchange->stop);
		if (*over || waits[0].revents)
			return true;
		if (ppoll(waits, LENGTH(waits), &timeout, NULL) < 0 && errno != EINTR)
			return error_system(error, errno, "cannot wait");
	}
}

/* A query that is stopped has answers pending, which the daemon sends when it is told. A tail has none. */
static bool follow(struct daemon_exchange *exchange, enum request_kind kind, struct error *error)
{
	const struct session_client *client = exchange->client;

	if (kind == REQUEST_TAIL)
		start_following(exchange);
	for (bool done = false, over = false; !done;) {
		if (exchange->output && client->flush && !client->flush(exchange->output, error))
			return false;
		if (exchange->following && !wait_for_frame(exchange, &over, error))
			return false;
		if (over && (kind == REQUEST_TAIL || stop_flag_is_raised(exchange->cancel)))
			return true;
		if (over) {
			connection_stop(exchange->connection);
			return receive_rest(exchange, error);
		}
		if (!connection_receive(exchange->connection, &exchange->handler, &done, error))
			return false;
	}
	return true;
}

bool daemon_exchange_run(struct daemon_exchange *exchange, const struct request *request, struct error *error)
{
	exchange->sink = (struct sink){ .begin = begin_answer, .row = pass_row, .end = end_answer };
	exchange->notices = (struct notices){ .say = pass_notice };
	exchange->handler = (struct reply_handler){ .notices = &exchange->notices, .heading = open_output };
	exchange->connection = connection_open(exchange->runtime_dir, request,
					       request->kind == REQUEST_STATUS ? STATUS_TIMEOUT : TIMEOUT, error);
	if (!exchange->connection) {
		exchange->outcome->daemon_missing = error->kind == ERROR_NO_DAEMON;
		return false;
	}
	connection_cancel_on(exchange->connection, exchange->cancel);

	bool good = request->kind == REQUEST_QUERY || request->kind == REQUEST_TAIL
			    ? follow(exchange, request->kind, error)
			    : receive_rest(exchange, error);

	connection_hang_up(exchange->connection);
	exchange->outcome->answered = good && !stop_flag_is_raised(exchange->cancel);
	return good;
}

void daemon_exchange_free(struct daemon_exchange *exchange)
{
	connection_close(exchange->connection);
}
