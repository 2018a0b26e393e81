/* The terminal of a command that prints answers as they come, with notices and progress between them. */
#pragma once

#include <signal.h>

#include "userspace/output/output.h"
#include "userspace/output/progress.h"

struct console {
	struct notices notices;
	struct sink *output; /* from output_open, or NULL so far */
	struct progress progress;
};

struct console console_make(void);
/* Closes the output. Returns `good`, unless that fails; an error that is already set stays. */
bool console_close(struct console *console, bool good, bool answered, struct error *error);
/* From now on SIGINT and SIGTERM set the flag that it returns. A second signal of a kind kills, for when the output is
 * blocked and what is pending cannot be printed. */
const volatile sig_atomic_t *console_catch_signals(void);
