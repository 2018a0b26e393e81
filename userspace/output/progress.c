#include "userspace/output/progress.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cql/types/arena.h"
#include "cql/types/byte_size.h"
#include "cql/types/time_parse.h"
#include "userspace/output/safe_text.h"
#include "userspace/output/terminal.h"

#define FIRST_AFTER (500 * MILLISECOND)
#define EVERY (200 * MILLISECOND)

enum { LINE_SIZE = 128 };

static int64_t monotonic_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* A job in the background must not draw over what the user is typing. */
static bool may_draw(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return terminal_can_redraw(stderr) && (foreground <= 0 || foreground == getpgrp());
}

static void describe(char line[LINE_SIZE], uint64_t done, uint64_t total, uint64_t rows, int64_t elapsed)
{
	char size[SIZE_TEXT_SIZE];

	if (!total || !done || done > total) {
		snprintf(line, LINE_SIZE, "%s, %" PRIu64 " rows", size_format(done, size), rows);
		return;
	}

	double share = (double)done / (double)total;
	double seconds_left = (double)elapsed / SECOND * (1 - share) / share;

	snprintf(line, LINE_SIZE, "%d%% of %s, %" PRIu64 " rows, %.0f s left", (int)(100 * share),
		 size_format(total, size), rows, seconds_left);
}

/* The line must not wrap, or it could not be erased. The name loses its start first. */
static void draw(const char *name, const char *line)
{
	size_t room = terminal_size(stderr).columns - 1, taken = strlen(line) + strlen(": ");
	size_t length = strlen(name);

	while (length && text_width(name, length) + taken > room) {
		size_t size = text_next(name, length).size;

		name += size;
		length -= size;
	}
	terminal_erase_row(stderr);
	text_write(stderr, name, length);
	fprintf(stderr, "%s%.*s", length ? ": " : "", (int)room, line);
	fflush(stderr);
}

static void update_line(struct progress *progress, const char *name, uint64_t done, uint64_t total, uint64_t rows)
{
	struct progress_line *line = CONTAINER_OF(progress, struct progress_line, progress);
	int64_t now = monotonic_now();
	char text[LINE_SIZE];

	if (!line->started)
		line->started = now;
	if (now - line->started < FIRST_AFTER || now - line->drawn < EVERY)
		return;
	line->drawn = now;
	if (!may_draw())
		return;
	describe(text, done, total, rows, now - line->started);
	draw(name, text);
	line->visible = true;
}

static void clear_line(struct progress *progress)
{
	struct progress_line *line = CONTAINER_OF(progress, struct progress_line, progress);

	if (!line->visible)
		return;
	terminal_erase_row(stderr);
	fflush(stderr);
	line->visible = false;
}

struct progress_line progress_line_make(void)
{
	return (struct progress_line){ .progress = { .update = update_line, .clear = clear_line } };
}
