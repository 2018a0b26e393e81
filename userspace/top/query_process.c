#include "userspace/top/query_process.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/control/connection.h"
#include "userspace/engine/signals.h"

#define TIMEOUT (60 * SECOND)

/* The child's stdout is the socket, which the engine watches to learn that nobody reads. */
static void tell(const struct top_news *news)
{
	TEMP_FAILURE_RETRY(send(STDOUT_FILENO, news, sizeof *news, MSG_NOSIGNAL));
}

struct teller {
	struct sink sink;
	size_t column_count;
};

static bool tell_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	(void)sink, (void)error;
	tell(&(struct top_news){ TOP_BEGIN, .tick = *tick });
	return true;
}

static bool tell_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct top_news news = { TOP_ROW, .row.grade = grade };

	(void)error;
	/* top selects no TEXT, whose bytes would stay behind. */
	for (size_t i = 0; i < MIN(((struct teller *)sink)->column_count, LENGTH(news.row.values)); i++)
		if (values[i].type != TYPE_TEXT)
			news.row.values[i] = values[i];
	tell(&news);
	return true;
}

static bool tell_end(struct sink *sink, struct error *error)
{
	(void)sink, (void)error;
	tell(&(struct top_news){ .kind = TOP_END });
	return true;
}

static struct teller teller_of(const struct heading *heading)
{
	return (struct teller){ { tell_begin, tell_row, tell_end }, heading->count };
}

static void tell_notice(struct notices *notices, const char *message)
{
	struct top_news news = { .kind = TOP_NOTICE };

	(void)notices;
	snprintf(news.error.message, sizeof news.error.message, "%s", message);
	tell(&news);
}

static void watch_interfaces(const struct top_source *source, const char *query, struct error *error)
{
	struct plan_options given = { clock_real(), .live = true, .shed_above = source->shed_above };
	struct plan *plan = plan_compile(query, strlen(query), given, error);
	struct notices notices = { tell_notice };
	struct run run = *source->run;

	if (!plan)
		return;

	struct teller teller = teller_of(&plan->heading);

	run.plan = plan;
	run.output = &teller.sink;
	run.notices = &notices;
	run.stop = signals_catch();
	run.max_memory /= TOP_PART_COUNT;
	run.duration = 0;
	run_live(&run, error);
}

struct listener {
	struct reply_handler reply_handler;
	struct teller teller;
};

static struct sink *open_news(struct reply_handler *reply_handler, const struct heading *heading, struct error *error)
{
	struct teller *teller = &((struct listener *)reply_handler)->teller;

	(void)error;
	*teller = teller_of(heading);
	return &teller->sink;
}

static void follow_daemon(const struct top_source *source, const char *query, struct error *error)
{
	struct connection *connection =
		connection_open(source->runtime_dir, &(struct request){ REQUEST_QUERY, .text = query }, TIMEOUT, error);
	struct notices notices = { tell_notice };
	struct listener listener = { .reply_handler = { &notices, open_news } };

	if (!connection && error->kind == ERROR_NO_DAEMON) {
		struct error cause = *error;

		error_set(error, cause.kind, "without -i IFACE top asks the daemon, but %s", cause.message);
	}
	for (bool done = !connection; !done;) {
		struct pollfd waits[] = { { .fd = STDOUT_FILENO },
					  { .fd = connection_descriptor(connection), .events = POLLIN } };

		if (TEMP_FAILURE_RETRY(poll(waits, LENGTH(waits), -1)) < 0 || waits[0].revents ||
		    !connection_receive(connection, &listener.reply_handler, &done, error))
			return;
	}
}

static _Noreturn void serve(int socket, const struct top_source *source, const char *query)
{
	struct top_news news = { .kind = TOP_FAILED };
	sigset_t none;

	/* Away from the terminal, whose signals would run the handlers of ncurses here too. */
	setsid();
	dup2(socket, STDOUT_FILENO);
	dup2(socket, STDIN_FILENO);
	closefrom(STDERR_FILENO + 1);
	signal(SIGTERM, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	signal(SIGTSTP, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	(source->run->iface_count ? watch_interfaces : follow_daemon)(source, query, &news.error);
	if (news.error.kind)
		tell(&news);
	_exit(0);
}

bool top_feed_start(struct top_feed *feed, const struct top_source *source, const char *query, struct error *error)
{
	int ends[2];

	top_feed_stop(feed);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(error, errno, "cannot make a socket");

	pid_t child = fork();

	if (!child)
		serve(ends[1], source, query);
	if (child < 0) {
		error_system(error, errno, "cannot start a process for the query");
		close(ends[0]);
	} else {
		*feed = (struct top_feed){ child, ends[0] };
	}
	close(ends[1]);
	return child > 0;
}

void top_feed_stop(struct top_feed *feed)
{
	if (!feed->child)
		return;
	close(feed->socket);
	kill(feed->child, SIGTERM);
	kill(feed->child, SIGCONT);
	TEMP_FAILURE_RETRY(waitpid(feed->child, NULL, 0));
	feed->child = 0;
}

bool top_feed_receive(struct top_feed *feed, struct top_news *news)
{
	if (!feed->child)
		return false;

	ssize_t size = recv(feed->socket, news, sizeof *news, MSG_DONTWAIT);

	if (size < 0 && errno == EAGAIN)
		return false;
	if (size != sizeof *news) {
		news->kind = TOP_FAILED;
		error_set(&news->error, ERROR_RUNTIME, "the query was stopped from outside");
	}
	if (news->kind == TOP_FAILED)
		top_feed_stop(feed);
	return true;
}
