/* Exponential backoff between tries, and sleeping that a request to stop cuts short. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Says when to stop work that could otherwise go on for ever. */
struct cancel {
	const volatile sig_atomic_t *stop; /* set by a signal */
	int64_t deadline;                  /* on the boot clock; INT64_MAX for none */
};

bool cancel_has_come(const struct cancel *cancel);
/* Sleeps for `duration` ns. Returns false if it is cancelled first. */
bool cancel_sleep(const struct cancel *cancel, int64_t duration);

/* How long to wait after that many failures in a row: 250 ms, doubling up to a minute. Up to a quarter is taken off at
 * random, so that hosts that failed together do not come back together. */
int64_t backoff_delay(uint64_t failures);
