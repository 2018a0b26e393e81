#include "userspace/top/top.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/engine/run.h"
#include "userspace/top/draw.h"
#include "userspace/top/keys.h"
#include "userspace/top/screen.h"

struct top {
	const struct session_options *source;
	struct top_screen screen;
	struct top_thread threads[TOP_PART_COUNT];
	int signals;      /* a signalfd, readable when a signal asks top to end */
	int64_t deadline; /* on the boot clock */
	bool answered;    /* some query has given an answer */
	struct top_model model;
};

static bool start_queries(struct top *top, struct error *error)
{
	char query[TOP_QUERY_SIZE];

	for (int part = 0; part < TOP_PART_COUNT; part++) {
		if (!top->model.stale[part])
			continue;
		top_model_begin_query(&top->model, part, query);
		if (!top_thread_start(&top->threads[part], top->source, query, error))
			return false;
	}
	return true;
}

/* Once top has had an answer, a refused query only shows a message. Any other failure ends top. */
static bool take_events(struct top *top, struct error *error)
{
	struct top_event event;

	for (int part = 0; part < TOP_PART_COUNT; part++) {
		while (top_thread_receive(&top->threads[part], &event)) {
			if (event.kind == TOP_FAILED && !(top->answered && event.error.kind == ERROR_USAGE))
				return error_set(error, event.error.kind, "%s", event.error.message);
			top->answered |= event.kind == TOP_END;
			top_model_take_event(&top->model, part, &event);
		}
	}
	return true;
}

static bool draw(struct top *top, struct error *error)
{
	struct canvas canvas;
	int cursor;

	top_model_advance(&top->model, clock_real());

	bool good = top_screen_canvas(&top->screen, &canvas) && top_draw(&top->model, &canvas, &cursor);

	if (good)
		top_screen_show(&canvas, cursor);
	canvas_close(&canvas);
	return good || error_no_memory(error);
}

/* Until something happens, or the clock on the screen has to move. A resize interrupts it. */
static bool wait_for_change(struct top *top, struct error *error)
{
	struct pollfd waits[2 + TOP_PART_COUNT] = { { .fd = STDIN_FILENO, .events = POLLIN },
						    { .fd = top->signals, .events = POLLIN } };
	int64_t to_second = SECOND - clock_real() % SECOND, to_deadline = top->deadline - clock_boot();
	int64_t left = MAX(MIN(to_second, to_deadline), 0);

	for (int part = 0; part < TOP_PART_COUNT; part++)
		waits[2 + part] = (struct pollfd){ .fd = top_thread_descriptor(&top->threads[part]), .events = POLLIN };
	if (poll(waits, LENGTH(waits), (int)(left / MILLISECOND) + 1) < 0 && errno != EINTR)
		return error_system(error, errno, "cannot wait");
	top->model.done = (waits[0].revents & ~POLLIN) || waits[1].revents || clock_boot() >= top->deadline;
	return true;
}

/* Keys come before answers, so that they act on the rows that the user saw. */
static bool loop(struct top *top, struct error *error)
{
	while (!top->model.done) {
		if (!take_events(top, error) || !draw(top, error) || !start_queries(top, error) ||
		    !wait_for_change(top, error))
			return false;
		for (int key; !top->model.done && top_screen_key(&key);)
			top_keys_press(&top->model, key);
	}
	return true;
}

static bool catch_signals(struct top *top, struct error *error)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < LENGTH(endings); i++)
		sigaddset(&set, endings[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	top->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return top->signals >= 0 || error_system(error, errno, "cannot catch signals");
}

bool top_show(const struct session_options *source, const struct top_settings *settings, struct error *error)
{
	struct top *top = calloc(1, sizeof *top);

	if (!top)
		return error_no_memory(error);
	top->source = source;
	top->deadline = deadline_after(source->run.duration);
	top_model_start(&top->model, settings);

	bool good = catch_signals(top, error) && top_screen_open(&top->screen, error);

	if (good) {
		good = loop(top, error);
		top_screen_close(&top->screen);
	}
	for (int part = 0; part < TOP_PART_COUNT; part++)
		top_thread_stop(&top->threads[part]);
	close(top->signals);
	free(top);
	return good;
}
