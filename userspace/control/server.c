#include "userspace/control/server.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "userspace/control/send_queue.h"
#include "userspace/control/socket_path.h"

/* In microseconds, as sd-event counts. */
enum {
	REQUEST_TIME = SERVER_REQUEST_SECONDS * 1000000,
	STALL_TIME = 2000000, /* a client that reads nothing for this long is stalled: see backlog */
	CLOSING_TIME = 1000000,
	ACCEPT_PAUSE = 100000,
};

/* The socket's send buffer is kept small, so that enlarging it always makes room for one last message, which says why a
 * client is dropped. The client can still read that after the socket is closed. Both sizes are within the default
 * net.core.wmem_max. */
enum { SEND_BUFFER = 64 << 10, LAST_SEND_BUFFER = 200 << 10 };

struct client {
	LIST_ENTRY(client) link;
	struct server *server;
	int socket; /* -1 once it has ended: its timer then frees it */
	sd_event_source *io, *timer;

	uint8_t header[FRAME_HEADER_SIZE];
	struct frame_header frame;
	uint8_t *body;
	size_t received; /* of the header and the body */

	uint8_t *request_bytes; /* NULL until the request has come */
	struct request request;
	bool held; /* the handler has its request, and has not finished it */
	bool stopped, finished;
	char why[256]; /* it was dropped; or "" */

	uint64_t last_progress; /* when it last read, or had nothing to read */
	struct send_queue queue;
};

struct server {
	sd_event *event;
	struct server_handler *handler;
	struct notices *notices;
	int folder, socket;
	bool bound;
	bool refusing; /* clients are being refused, which has been logged once */
	sd_event_source *io, *pause;
	LIST_HEAD(, client) clients;
	size_t client_count; /* of those that have not ended */
};

static uint64_t monotonic(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void wake_at(sd_event_source *timer, uint64_t time)
{
	sd_event_source_set_time(timer, time);
	sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static void end_client(struct client *client)
{
	if (client->socket < 0)
		return;
	client->io = sd_event_source_disable_unref(client->io);
	close(client->socket);
	client->socket = -1;
	assert(client->server->client_count);
	client->server->client_count--;
	send_queue_clear(&client->queue);
	if (client->timer)
		wake_at(client->timer, 0);
}

static void free_client(struct client *client)
{
	end_client(client);
	LIST_REMOVE(client, link);
	sd_event_source_disable_unref(client->timer);
	free(client->body);
	free(client->request_bytes);
	free(client);
}

static bool add_outcome(struct client *client, const struct error *outcome)
{
	uint8_t bytes[FRAME_OUTCOME_LIMIT];

	return send_queue_add(&client->queue, FRAME_OUTCOME, bytes, frame_write_outcome(outcome, bytes));
}

/* Discards what is queued for the client, sends it the reason, and disconnects it. */
static void drop_client(struct client *client, enum error_kind kind, const char *why)
{
	struct error outcome;

	if (client->socket < 0)
		return;
	snprintf(client->why, sizeof client->why, "%.*s", (int)sizeof client->why - 1, why);
	error_set(&outcome, kind, "%s", why);
	send_queue_clear(&client->queue);
	setsockopt(client->socket, SOL_SOCKET, SO_SNDBUF, &(int){ LAST_SEND_BUFFER }, sizeof(int));
	add_outcome(client, &outcome);
	send_queue_send(&client->queue, client->socket);
	end_client(client);
}

/* A client that has only hung up is sent no reason. */
static void handle_socket_error(struct client *client, int code)
{
	struct error why;

	error_system(&why, code, "the daemon's end of the connection has failed");
	if (code == EPIPE || code == ECONNRESET)
		end_client(client);
	else
		drop_client(client, why.kind, why.message);
}

static void flush(struct client *client)
{
	uint64_t sent = client->queue.sent;

	if (!send_queue_send(&client->queue, client->socket)) {
		handle_socket_error(client, errno);
		return;
	}

	bool empty = send_queue_is_empty(&client->queue);

	if (client->queue.sent != sent)
		client->last_progress = monotonic();
	if (empty && client->finished)
		end_client(client);
	else
		sd_event_source_set_io_events(client->io, empty ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

/* The queued bytes that count towards the limits. One answer may be larger than they are, so the largest message is
 * not counted unless the client has stalled. */
static size_t backlog(const struct client *client)
{
	bool stalled = monotonic() - client->last_progress > STALL_TIME;

	return client->queue.bytes - (stalled ? 0 : send_queue_largest(&client->queue));
}

static void drop_slow_client(struct client *client)
{
	drop_client(client, ERROR_RUNTIME,
		    "the client was not reading fast enough, so the daemon dropped it; later answers are missing");
}

/* The client that is furthest behind, if all together are beyond the limit. */
static struct client *find_slowest(const struct server *server)
{
	struct client *client, *slowest = NULL;
	size_t queued = 0, total = 0, most = 0;

	for (client = LIST_FIRST(&server->clients); client; client = LIST_NEXT(client, link))
		queued += client->queue.bytes;
	if (queued <= SERVER_QUEUE_LIMIT)
		return NULL;
	for (client = LIST_FIRST(&server->clients); client; client = LIST_NEXT(client, link)) {
		size_t own = backlog(client);

		total += own;
		if (own > most) {
			most = own;
			slowest = client;
		}
	}
	return total > SERVER_QUEUE_LIMIT ? slowest : NULL;
}

/* Drops the clients that are too far behind. Returns whether this one is still connected. */
static bool enforce_queue_limits(struct client *client)
{
	if (client->queue.bytes > SERVER_CLIENT_QUEUE_LIMIT && backlog(client) > SERVER_CLIENT_QUEUE_LIMIT)
		drop_slow_client(client);
	for (struct client *slowest; (slowest = find_slowest(client->server));)
		drop_slow_client(slowest);
	if (send_queue_is_empty(&client->queue))
		client->last_progress = monotonic();
	return client->socket >= 0;
}

static void send_added(struct client *client, bool added)
{
	if (added)
		flush(client);
	else
		drop_client(client, ERROR_RUNTIME, "the daemon is out of memory");
}

void client_send_heading(struct client *client, const struct heading *heading)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer bytes = { 0 };
	struct error error;

	if (enforce_queue_limits(client))
		send_added(client, heading_encode(heading, &bytes, &budget, &error) &&
					   send_queue_add(&client->queue, FRAME_HEADING, bytes.bytes, bytes.size));
	buffer_free(&bytes, &budget);
}

void client_send_block(struct client *client, struct block *block)
{
	if (enforce_queue_limits(client))
		send_added(client, send_queue_add_block(&client->queue, block));
}

void client_send_notice(struct client *client, const char *message)
{
	if (enforce_queue_limits(client))
		send_added(client,
			   send_queue_add(&client->queue, FRAME_NOTICE, (const uint8_t *)message, strlen(message)));
}

void client_finish(struct client *client, const struct error *error)
{
	client->held = false;
	client->finished = true;
	if (client->socket >= 0)
		send_added(client, add_outcome(client, error));
}

static bool take_request(struct client *client, struct error *error)
{
	static const struct request stop = { .kind = REQUEST_STOP, .name = "", .text = "" };
	struct server_handler *handler = client->server->handler;
	struct request request;

	if (!frame_read_request(client->body, client->frame.size, &request, error))
		return false;
	if (!client->request_bytes && request.kind != REQUEST_STOP) {
		client->request_bytes = client->body;
		client->body = NULL;
		client->received = 0;
		client->request = request;
		client->held = true;
		sd_event_source_set_enabled(client->timer, SD_EVENT_OFF);
		handler->request(handler, client, &client->request);
		return true;
	}
	if (request.kind != REQUEST_STOP || client->request.kind != REQUEST_QUERY || client->stopped)
		return error_set(error, ERROR_RUNTIME,
				 "a client may send one request, and stop it once if it is a query");
	free(client->body);
	client->body = NULL;
	client->received = 0;
	client->stopped = true;
	if (client->held)
		handler->request(handler, client, &stop);
	return true;
}

static bool take_header(struct client *client, struct error *error)
{
	if (!frame_read_header(client->header, true, &client->frame, error))
		return false;
	client->body = malloc(client->frame.size + 1);
	return client->body || error_no_memory(error);
}

/* Reads up to the end of one request. */
static bool receive(struct client *client, struct error *error)
{
	while (!client->body || client->received < FRAME_HEADER_SIZE + client->frame.size) {
		size_t at = client->received, end = FRAME_HEADER_SIZE + (client->body ? client->frame.size : 0);
		uint8_t *place = client->body ? client->body + (at - FRAME_HEADER_SIZE) : client->header + at;
		ssize_t got = recv(client->socket, place, end - at, MSG_DONTWAIT);

		if (got < 0 && errno == EAGAIN)
			return true;
		if (got < 0 && errno != ECONNRESET) {
			handle_socket_error(client, errno);
			return true;
		}
		if (got <= 0 && at)
			return error_set(error, ERROR_RUNTIME, "the client sent only part of a request");
		if (got <= 0) {
			end_client(client);
			return true;
		}
		client->received += got;
		if (client->received == FRAME_HEADER_SIZE && !take_header(client, error))
			return false;
	}
	return take_request(client, error);
}

static int on_client(sd_event_source *source, int socket, uint32_t events, void *context)
{
	struct client *client = context;
	struct error error;

	(void)source, (void)socket;
	if (events & ~EPOLLOUT && !receive(client, &error))
		drop_client(client, error.kind, error.message);
	if (events & EPOLLOUT && client->socket >= 0)
		flush(client);
	return 0;
}

/* The client has ended, or its time to send a request is up. */
static int on_client_timer(sd_event_source *source, uint64_t time, void *context)
{
	struct client *client = context;
	struct server *server = client->server;
	struct error error;

	(void)source, (void)time;
	if (client->socket >= 0) {
		/* The request may have come in time, while the daemon itself was busy. */
		if (receive(client, &error)) {
			if (client->request_bytes)
				return 0;
			error_set(&error, ERROR_RUNTIME, "the client sent no whole request within %d seconds",
				  SERVER_REQUEST_SECONDS);
		}
		drop_client(client, error.kind, error.message);
	}
	if (client->held)
		server->handler->gone(server->handler, client, client->why[0] ? client->why : NULL);
	else if (client->why[0])
		notices_say(server->notices, "dropped a client: %s", client->why);
	free_client(client);
	return 0;
}

static void begin_refusing(struct server *server, const char *why)
{
	if (!server->refusing)
		notices_say(server->notices, "refusing clients: %s", why);
	server->refusing = true;
}

static void refuse_client(struct client *client, const char *why)
{
	begin_refusing(client->server, why);
	drop_client(client, ERROR_RUNTIME, why);
	free_client(client);
}

static void add_client(struct server *server, int socket)
{
	struct client *client = calloc(1, sizeof *client);
	char why[128];

	if (!client) {
		begin_refusing(server, "the daemon is out of memory");
		close(socket);
		return;
	}
	client->server = server;
	client->socket = socket;
	LIST_INSERT_HEAD(&server->clients, client, link);
	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER }, sizeof(int));
	if (++server->client_count > SERVER_CLIENT_LIMIT) {
		snprintf(why, sizeof why, "the daemon has %d clients, which is its limit", SERVER_CLIENT_LIMIT);
		refuse_client(client, why);
	} else if (sd_event_add_io(server->event, &client->io, socket, EPOLLIN, on_client, client) < 0 ||
		   sd_event_add_time(server->event, &client->timer, CLOCK_MONOTONIC, monotonic() + REQUEST_TIME, 1,
				     on_client_timer, client) < 0) {
		refuse_client(client, "the daemon is out of memory");
	} else {
		server->refusing = false;
	}
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *context)
{
	struct server *server = context;
	int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)events;
	if (socket >= 0) {
		add_client(server, socket);
	} else if (errno != EAGAIN) {
		/* Without a free descriptor the listener stays readable, and the loop would spin. */
		if (!server->refusing)
			notices_say(server->notices, "cannot accept a client: %s", strerror(errno));
		server->refusing = true;
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
		wake_at(server->pause, monotonic() + ACCEPT_PAUSE);
	}
	return 0;
}

static int on_pause_over(sd_event_source *source, uint64_t time, void *context)
{
	(void)source, (void)time;
	return sd_event_source_set_enabled(((struct server *)context)->io, SD_EVENT_ON);
}

/* Gives the socket to the group, if that exists, and returns the mode that the socket should have. */
static mode_t share_with_group(const struct server *server)
{
	const struct group *group = getgrnam(SOCKET_GROUP);

	if (!group)
		return 0600;
	if (!fchownat(server->folder, SOCKET_NAME, -1, group->gr_gid, AT_SYMLINK_NOFOLLOW))
		return 0660;
	notices_say(server->notices, "the group " SOCKET_GROUP " cannot be given the control socket: %s",
		    strerror(errno));
	return 0600;
}

/* Nobody can connect before listen(), so the socket is never open to the wrong users. */
static bool start_listening(struct server *server, const char *runtime_dir, struct error *error)
{
	struct sockaddr_un address;

	server->folder = socket_path_find(runtime_dir, &address);
	if (server->folder < 0)
		return error_system(error, errno, "cannot open %s", runtime_dir);
	if (unlinkat(server->folder, SOCKET_NAME, 0) && errno != ENOENT)
		return error_system(error, errno, "cannot replace %s/" SOCKET_NAME, runtime_dir);
	server->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	server->bound = server->socket >= 0 && !bind(server->socket, (struct sockaddr *)&address, sizeof address);
	if (!server->bound || fchmodat(server->folder, SOCKET_NAME, share_with_group(server), 0) ||
	    listen(server->socket, SERVER_CLIENT_LIMIT))
		return error_system(error, errno, "cannot listen on %s/" SOCKET_NAME, runtime_dir);

	int result = sd_event_add_io(server->event, &server->io, server->socket, EPOLLIN, on_connection, server);

	if (result >= 0)
		result = sd_event_add_time(server->event, &server->pause, CLOCK_MONOTONIC, UINT64_MAX, 0, on_pause_over,
					   server);
	return result >= 0 || error_system(error, -result, "cannot wait for clients");
}

struct server *server_open(sd_event *event, const char *runtime_dir, struct server_handler *handler,
			   struct notices *notices, struct error *error)
{
	struct server *server = malloc(sizeof *server);

	if (!server) {
		error_no_memory(error);
		return NULL;
	}
	*server = (struct server){ .event = event, .handler = handler, .notices = notices, .folder = -1, .socket = -1 };
	if (start_listening(server, runtime_dir, error))
		return server;
	server_close(server);
	return NULL;
}

static void flush_all(struct server *server)
{
	struct pollfd waits[SERVER_CLIENT_LIMIT];
	struct client *client;

	for (uint64_t now = monotonic(), deadline = now + CLOSING_TIME; now < deadline; now = monotonic()) {
		nfds_t count = 0;

		for (client = LIST_FIRST(&server->clients); client; client = LIST_NEXT(client, link)) {
			if (client->socket >= 0 && !send_queue_send(&client->queue, client->socket))
				end_client(client);
			if (client->socket >= 0 && !send_queue_is_empty(&client->queue))
				waits[count++] = (struct pollfd){ .fd = client->socket, .events = POLLOUT };
		}
		if (!count)
			return;
		poll(waits, count, (int)((deadline - now) / 1000 + 1));
	}
}

void server_close(struct server *server)
{
	if (!server)
		return;
	sd_event_source_disable_unref(server->io);
	sd_event_source_disable_unref(server->pause);
	if (server->bound)
		unlinkat(server->folder, SOCKET_NAME, 0);
	if (server->socket >= 0)
		close(server->socket);
	if (server->folder >= 0)
		close(server->folder);
	flush_all(server);
	for (struct client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
		next = LIST_NEXT(client, link);
		if (!client->finished || !send_queue_is_empty(&client->queue))
			drop_client(client, ERROR_NO_DAEMON, "the daemon has stopped");
		free_client(client);
	}
	free(server);
}

size_t server_client_count(const struct server *server)
{
	return server->client_count;
}
