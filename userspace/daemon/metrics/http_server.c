#include "userspace/daemon/metrics/http_server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "userspace/daemon/journal.h"
#include "userspace/daemon/metrics/exposition.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/memstream.h"

/* Further connections wait in the socket's queue. */
enum { CONNECTION_LIMIT = 16, IDLE_SECONDS = 5, REQUEST_MEMORY = 16 << 10 };

struct metrics {
	const struct config *config;
	struct metrics_source *source;
	struct exposition *exposition;
	struct MHD_Daemon *server;
	sd_event_source *ready, *timer;
};

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status, struct MHD_Response *response,
				     const char *type)
{
	if (!response)
		return MHD_NO;

	bool good = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type) &&
		    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD") &&
		    MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return good ? MHD_YES : MHD_NO;
}

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status, const char *text)
{
	return send_response(connection, status,
			     MHD_create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_MUST_COPY),
			     "text/plain; charset=utf-8");
}

static enum MHD_Result send_metrics(struct metrics *metrics, struct MHD_Connection *connection)
{
	struct MHD_Response *response = NULL;
	struct error error;
	char *text = NULL;
	size_t size = 0;
	FILE *file = memstream_open(&text, &size);

	error_no_memory(&error);
	if (file) {
		bool good = exposition_write(metrics->exposition, file, metrics->source->health(metrics->source),
					     metrics->config, clock_boot(), &error);

		if (!fclose(file) && good)
			response = MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE);
	}
	if (response)
		return send_response(connection, MHD_HTTP_OK, response, EXPOSITION_TYPE);
	free(text);
	return send_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, error.message);
}

/* Answering at the first call, before any body, makes the library close the connection afterwards. So a scraper holds
 * no place between scrapes. */
static enum MHD_Result answer(void *metrics, struct MHD_Connection *connection, const char *url, const char *method,
			      const char *version, const char *body,
			      size_t *body_size, /* NOLINT(readability-non-const-parameter): the library's signature */
			      void **request)
{
	(void)version;
	(void)body;
	(void)body_size;
	(void)request;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return send_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are served.\n");
	if (strcmp(url, "/metrics") != 0)
		return send_text(connection, MHD_HTTP_NOT_FOUND, "pktqld serves only /metrics.\n");
	return send_metrics(metrics, connection);
}

static unsigned connection_count(const struct metrics *metrics)
{
	return MHD_get_daemon_info(metrics->server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
}

static int serve(struct metrics *metrics)
{
	bool was_full = connection_count(metrics) == CONNECTION_LIMIT;
	MHD_UNSIGNED_LONG_LONG milliseconds = 0;

	MHD_run(metrics->server);
	/* At its limit the library stops listening, and starts again only in the run after one that made room. */
	if ((was_full && connection_count(metrics) < CONNECTION_LIMIT) ||
	    MHD_get_timeout(metrics->server, &milliseconds)) {
		sd_event_source_set_time_relative(metrics->timer, milliseconds * 1000);
		sd_event_source_set_enabled(metrics->timer, SD_EVENT_ONESHOT);
	}
	return 0;
}

static int on_ready(sd_event_source *source, int descriptor, uint32_t events, void *metrics)
{
	(void)source;
	(void)descriptor;
	(void)events;
	return serve(metrics);
}

static int on_timer(sd_event_source *source, uint64_t time, void *metrics)
{
	(void)source;
	(void)time;
	return serve(metrics);
}

/* No name is looked up, as that could block. NULL if it is not valid, or with errno ENOMEM. */
static struct addrinfo *parse_address(const char *address)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM }, *found;
	const char *colon = strrchr(address, ':');
	char host[128];

	if (!colon || colon == address || colon[1 + strspn(colon + 1, "0123456789")])
		return NULL;

	bool bracketed = *address == '[' && colon[-1] == ']';
	long port = strtol(colon + 1, NULL, 10);
	int length = snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * bracketed, address + bracketed);

	hints.ai_family = bracketed ? AF_INET6 : AF_INET;
	if (port < 1 || port > UINT16_MAX || length >= (int)sizeof host ||
	    getaddrinfo(strcmp(host, "localhost") ? host : "127.0.0.1", colon + 1, &hints, &found))
		return NULL;
	return found;
}

/* At boot the daemon can start before the address is on its interface. The socket then waits for it. */
static int bind_early(int listener, const struct addrinfo *place, const char *address)
{
	int on = 1;

	if (!bind(listener, place->ai_addr, place->ai_addrlen))
		return 0;
	if (errno != EADDRNOTAVAIL || setsockopt(listener, IPPROTO_IP, IP_FREEBIND, &on, sizeof on) ||
	    bind(listener, place->ai_addr, place->ai_addrlen))
		return -1;
	journal_say(LOG_WARNING, "metrics", NULL,
		    "this host lacks the address of %s; metrics are served once it has it", address);
	return 0;
}

static int listen_on(const char *address, struct error *error)
{
	errno = 0;

	struct addrinfo *place = parse_address(address);
	int on = 1;

	if (!place && errno == ENOMEM) {
		error_no_memory(error);
		return -1;
	}
	if (!place) {
		error_set(error, ERROR_USAGE, "the metrics address must be like 127.0.0.1:9464 or [::1]:9464, not '%s'",
			  address);
		return -1;
	}

	int listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
	    bind_early(listener, place, address) || listen(listener, 4 * CONNECTION_LIMIT)) {
		error_system(error, errno, "cannot serve metrics on %s", address);
		if (listener >= 0)
			close(listener);
		listener = -1;
	}
	freeaddrinfo(place);
	return listener;
}

static bool start(struct metrics *metrics, sd_event *event, const char *address, struct error *error)
{
	int listener = listen_on(address, error);

	if (listener < 0)
		return false;
	metrics->server = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, metrics, MHD_OPTION_LISTEN_SOCKET,
					   listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTION_LIMIT,
					   MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
					   MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_MEMORY, MHD_OPTION_END);
	if (!metrics->server) {
		error_system(error, errno, "cannot serve metrics on %s", address);
		close(listener);
		return false;
	}

	int descriptor = MHD_get_daemon_info(metrics->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	int result = sd_event_add_io(event, &metrics->ready, descriptor, EPOLLIN, on_ready, metrics);

	if (result >= 0)
		result = sd_event_add_time(event, &metrics->timer, CLOCK_MONOTONIC, 0, 1000, on_timer, metrics);
	return result >= 0 || error_system(error, -result, "cannot serve metrics on %s", address);
}

struct metrics *metrics_open(sd_event *event, const char *address, const struct config *config,
			     struct metrics_source *source, struct error *error)
{
	struct metrics *metrics = malloc(sizeof *metrics);

	if (!metrics) {
		error_no_memory(error);
		return NULL;
	}
	*metrics = (struct metrics){ .config = config, .source = source, .exposition = exposition_open(error) };
	if (metrics->exposition && start(metrics, event, address, error))
		return metrics;
	metrics_close(metrics);
	return NULL;
}

void metrics_close(struct metrics *metrics)
{
	if (!metrics)
		return;
	sd_event_source_disable_unref(metrics->ready);
	sd_event_source_disable_unref(metrics->timer);
	if (metrics->server)
		MHD_stop_daemon(metrics->server);
	exposition_close(metrics->exposition);
	free(metrics);
}
