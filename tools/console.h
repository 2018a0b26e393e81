/* The terminal of a command: a session's client that prints answers as they come, with notices and progress between
 * them. */
#pragma once

#include "userspace/output/output.h"
#include "userspace/session/client.h"

struct console {
	struct session_client client;
	struct notices notices;
	const struct output_format *format;
	struct sink *output; /* from output_open, or NULL so far */
	struct progress_line progress;
};

/* The console must not move afterwards. */
void console_start(struct console *console, const struct output_format *format);
/* Closes the output. Returns `good`, unless that fails; an error that is already set stays. */
bool console_close(struct console *console, bool good, bool answered, struct error *error);
/* For the notices of a command that redraws nothing: they follow all that it has printed. */
void console_say(struct notices *notices, const char *message);
