#include "userspace/control/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/control/message_frame.h"
#include "userspace/control/socket_path.h"

struct connection {
	int socket;
	int64_t timeout;
	const struct stop_flag *cancel; /* or NULL */
	struct budget budget;           /* has no limit: the daemon's own budget bounds the size of a block */
	struct buffer message;          /* its parts so far */
	struct heading *heading;
	struct sink *sink;
};

static bool report_timeout(const struct connection *connection, struct error *error)
{
	char text[DURATION_TEXT_SIZE];

	return error_set(error, ERROR_NO_DAEMON, "the daemon has not answered for %s; try 'systemctl status pktqld'",
			 duration_format(connection->timeout, text));
}

static bool report_connect_error(const struct connection *connection, const char *runtime_dir, int code,
				 struct error *error)
{
	if (code == EAGAIN)
		return report_timeout(connection, error);
	if (code == EACCES || code == EPERM)
		return error_set(error, ERROR_UNAVAILABLE,
				 "no permission to use %s/" SOCKET_NAME "; use sudo, or join the group " SOCKET_GROUP
				 " and log in again",
				 runtime_dir);
	if (code == ENOENT || code == ECONNREFUSED)
		return error_set(error, ERROR_NO_DAEMON,
				 "no daemon is running in %s; start it with 'sudo systemctl start pktqld', or name its "
				 "folder with --runtime-dir",
				 runtime_dir);
	return error_set(error, ERROR_NO_DAEMON, "cannot reach a daemon in %s: %s", runtime_dir, strerror(code));
}

static bool connect_to_daemon(struct connection *connection, const char *runtime_dir, struct error *error)
{
	struct timeval limit = { .tv_sec = connection->timeout / SECOND,
				 .tv_usec = connection->timeout % SECOND / MICROSECOND };
	struct sockaddr_un address;

	connection->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connection->socket < 0 || setsockopt(connection->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit))
		return error_system(error, errno, "cannot make a socket");

	int folder = socket_path_find(runtime_dir, &address);
	bool reached = folder >= 0 &&
		       !TEMP_FAILURE_RETRY(connect(connection->socket, (struct sockaddr *)&address, sizeof address));

	if (!reached)
		report_connect_error(connection, runtime_dir, errno, error);
	if (folder >= 0)
		close(folder);
	return reached;
}

/* If the daemon hangs up first, that is no error here: its reason can still be read from the socket. */
static bool send_request(struct connection *connection, const struct request *request, struct error *error)
{
	size_t size;
	uint8_t *bytes = frame_write_request(request, &size, error);
	ssize_t sent = 0;

	if (!bytes)
		return false;
	for (size_t at = 0; at < size && sent >= 0; at += sent)
		sent = TEMP_FAILURE_RETRY(send(connection->socket, bytes + at, size - at, MSG_NOSIGNAL));

	bool silent = sent < 0 && errno == EAGAIN;

	free(bytes);
	return !silent || report_timeout(connection, error);
}

struct connection *connection_open(const char *runtime_dir, const struct request *request, int64_t timeout,
				   struct error *error)
{
	struct connection *connection = malloc(sizeof *connection);

	if (!connection) {
		error_no_memory(error);
		return NULL;
	}
	*connection = (struct connection){ .timeout = timeout, .budget.limit = SIZE_MAX };
	if (connect_to_daemon(connection, runtime_dir, error) && send_request(connection, request, error))
		return connection;
	connection_close(connection);
	return NULL;
}

void connection_hang_up(struct connection *connection)
{
	if (connection->socket >= 0)
		close(connection->socket);
	connection->socket = -1;
}

void connection_cancel_on(struct connection *connection, const struct stop_flag *cancel)
{
	connection->cancel = cancel;
}

void connection_close(struct connection *connection)
{
	if (!connection)
		return;
	connection_hang_up(connection);
	buffer_free(&connection->message, &connection->budget);
	free(connection->heading);
	free(connection);
}

int connection_descriptor(const struct connection *connection)
{
	return connection->socket;
}

void connection_stop(struct connection *connection)
{
	struct error ignored;

	send_request(connection, &(struct request){ .kind = REQUEST_STOP }, &ignored);
}

static bool wait_for_bytes(const struct connection *connection, struct error *error)
{
	struct pollfd waits[] = { { .fd = connection->socket, .events = POLLIN },
				  { .fd = connection->cancel ? connection->cancel->descriptor : -1,
				    .events = POLLIN } };
	int timeout = connection->timeout ? (int)(connection->timeout / MILLISECOND) : -1;
	long ready = TEMP_FAILURE_RETRY(poll(waits, LENGTH(waits), timeout));

	if (ready < 0)
		return error_system(error, errno, "cannot wait for the daemon");
	if (waits[1].revents)
		return error_set(error, ERROR_INCOMPLETE, "the request was cancelled");
	return ready || report_timeout(connection, error);
}

static bool receive_bytes(struct connection *connection, uint8_t *bytes, size_t size, struct error *error)
{
	for (size_t at = 0; at < size;) {
		if (!wait_for_bytes(connection, error))
			return false;

		ssize_t got = recv(connection->socket, bytes + at, size - at, MSG_DONTWAIT);

		if (got <= 0)
			return error_set(error, ERROR_NO_DAEMON, "the daemon went away; try 'systemctl status pktqld'");
		at += got;
	}
	return true;
}

static bool deliver_message(struct connection *connection, enum frame_kind kind, struct reply_handler *reply_handler,
			    struct error *error)
{
	const uint8_t *bytes = connection->message.bytes;
	size_t size = connection->message.size;

	connection->message.size = 0;
	if (kind == FRAME_NOTICE) {
		if (reply_handler && reply_handler->notices)
			notices_say(reply_handler->notices, "%.*s", (int)MIN(size, FRAME_REPLY_LIMIT),
				    (const char *)bytes);
		return true;
	}
	if ((kind == FRAME_HEADING) == (connection->heading != NULL))
		return error_set(error, ERROR_RUNTIME, "the daemon sent rows with no heading, or with two");
	if (kind == FRAME_BLOCK)
		return !connection->sink || block_play(bytes, size, connection->heading, connection->sink, error);
	connection->heading = heading_decode(bytes, size, error);
	if (!connection->heading || !reply_handler || !reply_handler->heading)
		return connection->heading;
	connection->sink = reply_handler->heading(reply_handler, connection->heading, error);
	return connection->sink;
}

bool connection_receive(struct connection *connection, struct reply_handler *reply_handler, bool *done,
			struct error *error)
{
	uint8_t header[FRAME_HEADER_SIZE];
	struct frame_header frame;

	if (!receive_bytes(connection, header, sizeof header, error) ||
	    !frame_read_header(header, false, &frame, error))
		return false;

	uint8_t *bytes = buffer_extend(&connection->message, frame.size, &connection->budget, error);

	if (!bytes || !receive_bytes(connection, bytes, frame.size, error))
		return false;
	*done = frame.kind == FRAME_OUTCOME;
	if (*done)
		return frame_read_outcome(bytes, frame.size, error);
	return frame.kind == FRAME_PART || deliver_message(connection, frame.kind, reply_handler, error);
}

bool connection_ask(const char *runtime_dir, const struct request *request, int64_t timeout,
		    struct reply_handler *reply_handler, struct error *error)
{
	struct connection *connection = connection_open(runtime_dir, request, timeout, error);
	bool good = connection, done = false;

	while (good && !done)
		good = connection_receive(connection, reply_handler, &done, error);
	connection_close(connection);
	return good;
}
