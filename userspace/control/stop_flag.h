/* A request to end a run, which may come from another thread or from a signal handler. */
#pragma once

#include <signal.h>

#include "cql/types/error.h"

/* It is raised once and stays so. Code that works tests `raised`, and code that waits polls `descriptor`. */
struct stop_flag {
	volatile sig_atomic_t raised;
	int descriptor; /* readable once it is raised */
};

bool stop_flag_open(struct stop_flag *flag, struct error *error);
/* Also after stop_flag_open has failed. */
void stop_flag_close(struct stop_flag *flag);
/* Async-signal-safe, and keeps errno. */
void stop_flag_raise(struct stop_flag *flag);

static inline bool stop_flag_is_raised(const struct stop_flag *flag)
{
	return __atomic_load_n(&flag->raised, __ATOMIC_SEQ_CST);
}
