/* Both ends of the control socket in one thread: the test plays the daemon, and turns the event loop by hand. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/control/connection.h"
#include "userspace/control/server.h"

enum { ROW_BYTES = 1 << 10, MIB = 1 << 20 };

static const struct heading heading = { (const struct heading_column[]){ { "text", .type = TYPE_TEXT } }, .count = 1 };

struct rig {
	struct server_handler handler;
	struct notices notices;
	char folder[256];
	sd_event *event;
	struct server *server;
	struct budget budget;
	struct client *client; /* of the last request */
	const struct request *request;
	size_t gone, gone_with_reason;
};

struct hash_table {
	struct sink sink;
	struct reply_handler reply_handler;
	size_t bytes;
};

static void on_request(struct server_handler *handler, struct client *client, const struct request *request)
{
	((struct rig *)handler)->client = client;
	((struct rig *)handler)->request = request;
}

static void on_gone(struct server_handler *handler, struct client *client, const char *why)
{
	(void)client;
	((struct rig *)handler)->gone++;
	((struct rig *)handler)->gone_with_reason += why != NULL;
}

static void ignore_notice(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

/* The folder's path is longer than a socket's address can be. */
static int open_rig(void **state)
{
	struct rig *rig = *state = malloc(sizeof *rig);
	struct error error;

	*rig = (struct rig){ { on_request, on_gone }, { ignore_notice }, .budget.limit = SIZE_MAX };
	snprintf(rig->folder, sizeof rig->folder, "/tmp/pktql-%0150dXXXXXX", 0);
	assert_non_null(mkdtemp(rig->folder));
	assert_true(sd_event_new(&rig->event) >= 0);
	rig->server = server_open(rig->event, rig->folder, &rig->handler, &rig->notices, &error);
	assert_non_null(rig->server);
	return 0;
}

static int close_rig(void **state)
{
	struct rig *rig = *state;

	server_close(rig->server);
	sd_event_unref(rig->event);
	assert_int_equal(rig->budget.used, 0);
	assert_int_equal(rmdir(rig->folder), 0);
	free(rig);
	return 0;
}

static void settle(struct rig *rig)
{
	while (rig->server && sd_event_run(rig->event, 0) > 0)
		continue;
}

static struct connection *ask(struct rig *rig, struct request request)
{
	struct error error;
	struct connection *connection = connection_open(rig->folder, &request, 60 * SECOND, &error);

	assert_non_null(connection);
	settle(rig);
	return connection;
}

static struct connection *follow(struct rig *rig)
{
	struct connection *connection = ask(rig, (struct request){ REQUEST_TAIL, .name = "x" });

	client_send_heading(rig->client, &heading);
	return connection;
}

static void send_rows(struct rig *rig, struct client *client, size_t bytes)
{
	static const char text[ROW_BYTES] = { [0 ... ROW_BYTES - 1] = 'x' };
	struct value value = value_text(text, sizeof text);
	struct recorder recorder;
	struct block *block = NULL;
	struct error error;

	recorder_start(&recorder, 1, &rig->budget);
	assert_true(recorder.sink.begin(&recorder.sink, &(struct tick){ 0 }, &error));
	for (size_t i = 0; i < bytes / ROW_BYTES; i++)
		assert_true(recorder.sink.row(&recorder.sink, &value, GRADE(QUALITY_EXACT), &error));
	assert_true(recorder.sink.end(&recorder.sink, &error) && recorder_take(&recorder, &block, &error));
	recorder_free(&recorder);
	client_send_block(client, block);
	block_release(block);
}

static bool tally_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	(void)grade, (void)error;
	((struct hash_table *)sink)->bytes += values[0].text.length;
	return true;
}

static struct sink *open_tally(struct reply_handler *reply_handler, const struct heading *given, struct error *error)
{
	(void)error;
	assert_string_equal(given->columns[0].name, "text");
	return (struct sink *)((char *)reply_handler - offsetof(struct hash_table, reply_handler));
}

/* Reads up to the outcome, and closes. Returns the bytes of text in the rows. */
static size_t read_all(struct rig *rig, struct connection *connection, struct error *outcome)
{
	struct hash_table hash_table = { { sink_skip_begin, tally_row, sink_skip_end },
					 .reply_handler.heading = open_tally };
	bool done = false;

	*outcome = (struct error){ 0 };
	do
		settle(rig);
	while (connection_receive(connection, &hash_table.reply_handler, &done, outcome) && !done);
	connection_close(connection);
	settle(rig);
	return hash_table.bytes;
}

static void expect_failure(struct rig *rig, struct connection *connection, enum error_kind kind, const char *words)
{
	struct error outcome;

	read_all(rig, connection, &outcome);
	if (outcome.kind != kind || !strstr(outcome.message, words))
		fail_msg("wanted '%s', and got %d: %s", words, outcome.kind, outcome.message);
}

static void fed_rows_arrive_whole(void **state)
{
	static uint8_t rows[40000];
	struct rig *rig = *state;
	struct error error;

	for (size_t i = 0; i < sizeof rows; i++)
		rows[i] = (uint8_t)(i * 7);

	struct connection *connection =
		ask(rig, (struct request){ REQUEST_FEED, "ids", .rows = rows, .size = sizeof rows, .last = true });

	assert_true(rig->request->kind == REQUEST_FEED && rig->request->last && rig->request->size == sizeof rows);
	assert_string_equal(rig->request->name, "ids");
	assert_memory_equal(rig->request->rows, rows, sizeof rows);
	client_finish(rig->client, NULL);
	read_all(rig, connection, &error);
}

static void a_request_and_a_located_error_arrive_whole(void **state)
{
	struct rig *rig = *state;
	struct connection *connection = ask(rig, (struct request){ REQUEST_ADD, "name", "SELECT", .per_cpu = true });
	struct error error;

	assert_true(rig->request->kind == REQUEST_ADD && rig->request->per_cpu && !rig->request->previews);
	assert_string_equal(rig->request->name, "name");
	assert_string_equal(rig->request->text, "SELECT");
	error_at(&error, (struct span){ 70000, 3 }, "wrong");
	client_finish(rig->client, &error);
	read_all(rig, connection, &error);
	assert_true(error.kind == ERROR_USAGE && error.located && error.span.start == 70000 && error.span.length == 3);
	assert_string_equal(error.message, "wrong");
	assert_int_equal(rig->gone + server_client_count(rig->server), 0);
}

static void a_query_is_stopped_or_left(void **state)
{
	struct rig *rig = *state;
	struct connection *connection = ask(rig, (struct request){ REQUEST_QUERY, .text = "SELECT" });
	const struct request *first = rig->request;

	connection_stop(connection);
	settle(rig);
	assert_int_equal(rig->request->kind, REQUEST_STOP);
	assert_string_equal(first->text, "SELECT");
	connection_close(connection);
	settle(rig);
	assert_true(rig->gone == 1 && rig->gone_with_reason == 0);
}

static void a_block_beyond_every_limit_still_goes(void **state)
{
	struct rig *rig = *state;
	struct connection *connection = follow(rig);
	struct error outcome;

	send_rows(rig, rig->client, MIB);
	send_rows(rig, rig->client, SERVER_QUEUE_LIMIT + MIB);
	client_finish(rig->client, NULL);
	assert_int_equal(read_all(rig, connection, &outcome), SERVER_QUEUE_LIMIT + 2 * MIB);
	assert_int_equal(outcome.kind, ERROR_NONE);
}

static void a_client_that_stops_reading_is_dropped_and_told_later(void **state)
{
	struct rig *rig = *state;
	struct connection *connection = follow(rig);

	for (size_t sent = 0; sent < 2 * SERVER_CLIENT_QUEUE_LIMIT; sent += MIB) {
		send_rows(rig, rig->client, MIB);
		assert_in_range(rig->budget.used, 0, SERVER_CLIENT_QUEUE_LIMIT + 3 * MIB);
	}
	assert_int_equal(rig->gone + rig->budget.used, 0);
	settle(rig);
	assert_int_equal(rig->gone_with_reason, 1);
	server_close(rig->server);
	rig->server = NULL;
	expect_failure(rig, connection, ERROR_RUNTIME, "not reading fast enough");
}

static void slow_clients_share_one_limit(void **state)
{
	enum { EACH = SERVER_CLIENT_QUEUE_LIMIT / 2, PIECE = 64 << 10, COUNT = 2 * SERVER_QUEUE_LIMIT / EACH };
	struct connection *connections[COUNT];
	struct rig *rig = *state;

	for (size_t i = 0; i < COUNT; i++) {
		connections[i] = follow(rig);
		for (size_t sent = 0; sent < EACH; sent += PIECE)
			send_rows(rig, rig->client, PIECE);
		assert_in_range(rig->budget.used, 0, SERVER_QUEUE_LIMIT * 5 / 4 + 2 * MIB);
	}
	settle(rig);
	assert_in_range(rig->gone_with_reason, COUNT / 2 - 1, COUNT / 2 + 1);
	for (size_t i = 0; i < COUNT; i++)
		connection_close(connections[i]);
}

static void what_follows_a_request_must_be_its_stop(void **state)
{
	static const struct {
		const char *bytes, *words;
		size_t size;
	} cases[] = {
		{ "GET / HTTP/1.1\r\n", "not in pktql's control protocol", 16 },
		{ "PQ\x63\1\4\0\0\0", "version 99", 8 },
		{ "PQ\1\1\xff\xff\xff\xff", "too long", 8 },
		{ "PQ\1\1\0\0\0\0", "not in pktql's control protocol", 8 },
		{ "PQ\1\1\4\0\0\0\0\0a\0", "not in pktql's control protocol", 12 },
		{ "PQ\1\1\4\0\0\0\0\0\0\0", "one request", 12 },
	};
	struct rig *rig = *state;

	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		struct connection *connection = follow(rig);

		assert_int_equal(write(connection_descriptor(connection), cases[i].bytes, cases[i].size),
				 cases[i].size);
		expect_failure(rig, connection, ERROR_RUNTIME, cases[i].words);
		assert_int_equal(rig->gone_with_reason, i + 1);
	}
}

static void one_client_too_many_is_told(void **state)
{
	struct connection *connections[SERVER_CLIENT_LIMIT];
	struct rig *rig = *state;

	for (size_t i = 0; i < SERVER_CLIENT_LIMIT; i++)
		connections[i] = follow(rig);
	expect_failure(rig, ask(rig, (struct request){ .kind = REQUEST_STATUS }), ERROR_RUNTIME, "its limit");
	assert_int_equal(server_client_count(rig->server), SERVER_CLIENT_LIMIT);
	server_close(rig->server);
	rig->server = NULL;
	for (size_t i = 0; i < SERVER_CLIENT_LIMIT; i++)
		expect_failure(rig, connections[i], ERROR_NO_DAEMON, "has stopped");
	assert_int_equal(rig->gone, 0);
}

static void a_silent_or_absent_daemon_is_unreachable(void **state)
{
	const struct request request = { .kind = REQUEST_STATUS };
	struct rig *rig = *state;
	struct error error;

	assert_false(connection_ask(rig->folder, &request, 10 * MILLISECOND, NULL, &error));
	assert_true(error.kind == ERROR_NO_DAEMON && strstr(error.message, "not answered for 10ms"));
	server_close(rig->server);
	rig->server = NULL;
	assert_false(connection_ask(rig->folder, &request, SECOND, NULL, &error));
	assert_true(error.kind == ERROR_NO_DAEMON && strstr(error.message, "systemctl start pktqld"));
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(a_request_and_a_located_error_arrive_whole),
		RIGGED(fed_rows_arrive_whole),
		RIGGED(a_query_is_stopped_or_left),
		RIGGED(a_block_beyond_every_limit_still_goes),
		RIGGED(a_client_that_stops_reading_is_dropped_and_told_later),
		RIGGED(slow_clients_share_one_limit),
		RIGGED(what_follows_a_request_must_be_its_stop),
		RIGGED(one_client_too_many_is_told),
		RIGGED(a_silent_or_absent_daemon_is_unreachable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
