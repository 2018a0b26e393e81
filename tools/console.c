#include "tools/console.h"

#include <unistd.h>

#include "cql/types/arena.h"
#include "userspace/output/message.h"

static void clear(struct console *console)
{
	progress_clear(&console->progress.progress);
	if (console->output)
		output_withdraw(console->output);
}

static void say(struct notices *notices, const char *message)
{
	clear(CONTAINER_OF(notices, struct console, notices));
	message_print(stderr, message);
}

static struct sink *open_output(struct session_client *client, const struct heading *heading, struct error *error)
{
	struct console *console = CONTAINER_OF(client, struct console, client);

	if (heading->streamed && isatty(STDOUT_FILENO)) /* the rows would scroll over the progress line */
		client->progress = NULL;
	console->output = output_open(console->format, stdout, heading, error);
	return console->output;
}

void console_start(struct console *console, const struct output_format *format)
{
	*console = (struct console){
		.client = { .open = open_output,
			    .flush = output_flush,
			    .notices = &console->notices,
			    .progress = &console->progress.progress,
			    .previews = output_redraws(format, stdout) },
		.notices = { .say = say },
		.format = format,
		.progress = progress_line_make(),
	};
}

bool console_close(struct console *console, bool good, bool answered, struct error *error)
{
	struct error later;

	clear(console);
	good = (!console->output || output_close(console->output, answered, good ? error : &later)) && good;
	console->output = NULL; /* notices may still come, as when the session's files are closed */
	return good;
}

/* A failure to write stays on the stream, and the next write finds it. */
void console_say(struct notices *notices, const char *message)
{
	(void)notices;
	fflush(stdout);
	message_print(stderr, message);
}
