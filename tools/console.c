#include "tools/console.h"

#include "userspace/output/message.h"

static volatile sig_atomic_t stop;

static void request_stop(int signal)
{
	(void)signal;
	stop = true;
}

const volatile sig_atomic_t *console_catch_signals(void)
{
	struct sigaction action = { .sa_handler = request_stop, .sa_flags = SA_RESTART | (int)SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	return &stop;
}

static void clear(struct console *console)
{
	progress_clear(&console->progress);
	if (console->output)
		output_withdraw(console->output);
}

static void say(struct notices *notices, const char *message)
{
	clear((struct console *)notices);
	message_print(stderr, message);
}

struct console console_make(void)
{
	return (struct console){ .notices = { say } };
}

bool console_close(struct console *console, bool good, bool answered, struct error *error)
{
	struct error later;

	clear(console);
	return (!console->output || output_close(console->output, answered, good ? error : &later)) && good;
}
