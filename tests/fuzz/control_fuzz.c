/* Any bytes, as frames from a client or from the daemon, are refused with a message or written back the same. As all
 * that a client, the daemon or the reader of a table sends, they are taken to an end or to a message. */
#include "userspace/control/message_frame.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cql/types/arena.h"
#include "userspace/control/connection.h"
#include "userspace/control/server.h"
#include "userspace/control/socket_path.h"
#include "userspace/daemon/tables/loaded_table.h"
#include "userspace/daemon/tables/table_parser.h"
#include "userspace/engine/packed_rows.h"

enum { MOST = 64 << 10 }; /* which a socket takes without waiting */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_request(const uint8_t *body, size_t size)
{
	struct error error = { 0 };
	struct request request;
	size_t written;

	if (!frame_read_request(body, size, &request, &error)) {
		assert(error.kind && error.message[0]);
		return;
	}

	uint8_t *again = frame_write_request(&request, &written, &error);

	assert(again ? written == FRAME_HEADER_SIZE + size && !memcmp(again + FRAME_HEADER_SIZE, body, size)
		     : size > FRAME_REQUEST_LIMIT);
	free(again);
}

/* The first byte gives the types of two columns. Rows that are taken can be packed and taken again. */
static void check_fed_rows(const uint8_t *bytes, size_t size)
{
	static const enum type types[] = { TYPE_INT,  TYPE_TEXT, TYPE_FLOAT,  TYPE_BOOL,
					   TYPE_TIME, TYPE_IP,   TYPE_PREFIX, TYPE_MAC };
	struct vector columns[] = { { .type = types[*bytes % LENGTH(types)] },
				    { .type = types[*bytes / LENGTH(types) % LENGTH(types)] } };
	struct row_batch rows = { .columns = columns, .width = LENGTH(columns) };
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer memory = { 0 }, packed = { 0 };
	struct error error = { 0 };
	struct packer packer;

	if (packed_rows_read((struct slice){ .at = bytes + 1, .end = bytes + size }, &rows, &memory, &budget, &error)) {
		size_t count = rows.count;

		packer_open(&packer, &error);
		packed_rows_write(&packer, &packed, columns, rows.width, 0, count);
		packer_close(&packer);
		assert(packed_rows_read((struct slice){ .at = packed.bytes, .end = packed.bytes + packed.size }, &rows,
					&memory, &budget, &error) &&
		       rows.count == count);
	} else {
		assert(error.kind && error.message[0]);
	}
	free(packed.bytes);
	free(memory.bytes);
}

static void check_outcome(const uint8_t *body, size_t size)
{
	struct error outcome = { 0 }, again = { 0 };
	uint8_t bytes[FRAME_OUTCOME_LIMIT];
	bool good = frame_read_outcome(body, size, &outcome);

	assert(good == !outcome.kind && outcome.kind <= ERROR_INCOMPLETE);
	assert(frame_read_outcome(bytes, frame_write_outcome(&outcome, bytes), &again) == good);
	assert(again.kind == outcome.kind && again.located == outcome.located &&
	       !strcmp(again.message, outcome.message));
	assert(!outcome.located || !memcmp(&again.span, &outcome.span, sizeof again.span));
}

static void check_header(const uint8_t *bytes, bool from_client)
{
	struct error error = { 0 };
	uint8_t again[FRAME_HEADER_SIZE];
	struct frame_header frame;

	if (!frame_read_header(bytes, from_client, &frame, &error)) {
		assert(error.kind && error.message[0]);
		return;
	}
	assert(frame.size <= (from_client ? FRAME_REQUEST_LIMIT : FRAME_REPLY_LIMIT));
	frame_write_header(frame, again);
	assert(frame.kind == FRAME_OUTCOME || !memcmp(again, bytes, sizeof again));
}

/* One socket has the daemon's server behind it, and the other is answered here. */
static struct {
	char folders[2][32];
	struct sockaddr_un addresses[2];
	sd_event *event;
	struct server *server;
	int listener;
	const uint8_t *bytes; /* that the reader of a table has yet to send */
	size_t size;
} ends = { .folders = { "/tmp/pktql-fuzz-XXXXXX", "/tmp/pktql-fuzz-XXXXXX" } };

static void hear(struct notices *notices, const char *message)
{
	(void)notices;
	assert(strlen(message) <= FRAME_REPLY_LIMIT);
}

static void take_request(struct server_handler *handler, struct client *client, const struct request *request)
{
	(void)handler;
	assert(strlen(request->name) + strlen(request->text) + request->size <= MOST);
	client_send_notice(client, request->name);
	if (request->kind != REQUEST_QUERY)
		client_finish(client, NULL);
}

static void lose_client(struct server_handler *handler, struct client *client, const char *why)
{
	(void)handler, (void)client;
	assert(!why || *why);
}

static void close_ends(void)
{
	for (size_t i = 0; i < LENGTH(ends.folders); i++) {
		unlink(ends.addresses[i].sun_path);
		rmdir(ends.folders[i]);
	}
}

static void open_ends(void)
{
	static struct server_handler handler = { take_request, lose_client };
	static struct notices notices = { hear };
	bool good = sd_event_new(&ends.event) >= 0;

	for (size_t i = 0; i < LENGTH(ends.folders); i++)
		good = good && mkdtemp(ends.folders[i]) && socket_path_find(ends.folders[i], &ends.addresses[i]) >= 0;
	atexit(close_ends);
	ends.server = server_open(ends.event, ends.folders[0], &handler, &notices, &(struct error){ 0 });
	ends.listener = socket(AF_UNIX, SOCK_STREAM, 0);
	good = good && ends.server &&
	       !bind(ends.listener, (struct sockaddr *)&ends.addresses[1], sizeof *ends.addresses) &&
	       !listen(ends.listener, 1);
	assert(good);
}

static void send_all(int socket, const uint8_t *bytes, size_t size)
{
	ssize_t sent = send(socket, bytes, size, MSG_NOSIGNAL);

	assert(sent == (ssize_t)size);
	shutdown(socket, SHUT_WR);
}

static void check_as_client(const uint8_t *bytes, size_t size)
{
	int client = socket(AF_UNIX, SOCK_STREAM, 0);
	int refused = connect(client, (struct sockaddr *)ends.addresses, sizeof *ends.addresses);

	assert(!refused);
	send_all(client, bytes, size);
	while (sd_event_run(ends.event, 0) > 0)
		continue;
	assert(!server_client_count(ends.server));
	close(client);
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	(void)sink, (void)error;
	assert(values->type <= TYPE_MAC && grade.quality <= QUALITY_OTHER);
	return true;
}

static struct sink *take_heading(struct reply_handler *reply_handler, const struct heading *heading,
				 struct error *error)
{
	static struct sink sink = { sink_skip_begin, take_row, sink_skip_end };

	(void)reply_handler, (void)error;
	assert(heading->count);
	return &sink;
}

static void check_as_daemon(const uint8_t *bytes, size_t size)
{
	struct reply_handler reply_handler = { &(struct notices){ hear }, take_heading };
	struct error error = { 0 };
	struct connection *connection = connection_open(ends.folders[1], &(struct request){ 0 }, 0, &error);
	int daemon = accept(ends.listener, NULL, NULL);
	bool good = true, done = false;

	send_all(daemon, bytes, size);
	while (good && !done)
		good = connection_receive(connection, &reply_handler, &done, &error);
	assert(good == !error.kind);
	connection_close(connection);
	close(daemon);
}

static bool read_table(struct table_transfer_source *source, uint8_t *bytes, size_t size, struct error *error)
{
	(void)source;
	if (size > ends.size)
		return error_set(error, ERROR_RUNTIME, "it ended early");
	memcpy(bytes, ends.bytes, size);
	ends.bytes += size;
	ends.size -= size;
	return true;
}

/* tests.mk puts these in the place of the child process. */
__typeof__(table_parser_start) __wrap_table_parser_start;
__typeof__(table_parser_end) __wrap_table_parser_end;

bool __wrap_table_parser_start(struct table_parser *table_parser, int file, const char *name, const char *path,
			       struct error *error)
{
	(void)file, (void)name, (void)path, (void)error;
	table_parser->source.read = read_table;
	return true;
}

void __wrap_table_parser_end(struct table_parser *table_parser)
{
	(void)table_parser;
}

static void check_as_table(const uint8_t *bytes, size_t size)
{
	struct loaded_table *table = loaded_table_new("t", "/proc/self/exe");
	struct loading_budget room = { .limit = 1 << 20 };

	ends.bytes = bytes;
	ends.size = size;
	if (loaded_table_read(table, &(struct table_reading){ .room = &room }))
		assert(loaded_table_equals(table, table) && room.used == prefix_table_memory(table->prefix_table));
	else
		assert(table->failure.kind && !room.used);
	loaded_table_free(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size > MOST)
		return 0;
	if (!ends.event)
		open_ends();
	check_as_client(data, size);
	check_as_daemon(data, size);
	check_as_table(data, size);
	if (size >= FRAME_HEADER_SIZE) {
		check_header(data, true);
		check_header(data, false);
	}
	if (size)
		check_fed_rows(data, size);
	check_request(data, size);
	check_outcome(data, size);
	return 0;
}
