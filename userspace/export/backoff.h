/* Waiting: between tries, ever longer, and never past a request to stop. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* When work that could go on for ever ends. */
struct cancel {
	const volatile sig_atomic_t *stop; /* set by a signal */
	int64_t deadline;                  /* on the boot clock; INT64_MAX for none */
};

bool cancel_has_come(const struct cancel *cancel);
/* False if the ending came first. */
bool cancel_sleep(const struct cancel *cancel, int64_t duration);

/* How long to wait after that many failures in a row: 250 ms, doubling up to a minute. Up to a quarter is taken off at
 * random, so that hosts that failed together do not come back together. */
int64_t backoff_delay(uint64_t failures);
