#include "userspace/export/backoff.h"

#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"

enum { FIRST_MILLISECONDS = 250, MOST_MILLISECONDS = 60000 };

bool cancel_has_come(const struct cancel *cancel)
{
	return *cancel->stop || clock_boot() >= cancel->deadline;
}

/* Sleeps in short slices, because a signal can arrive between the test and the sleep. */
bool cancel_sleep(const struct cancel *cancel, int64_t duration)
{
	int64_t end = clock_boot() + duration;

	while (!cancel_has_come(cancel)) {
		int64_t left = end - clock_boot();

		if (left <= 0)
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = MIN(left, 100 * MILLISECOND) }, NULL);
	}
	return false;
}

int64_t backoff_delay(uint64_t failures)
{
	uint32_t delay = FIRST_MILLISECONDS;

	for (; failures > 1 && delay < MOST_MILLISECONDS; failures--)
		delay = MIN(2 * delay, MOST_MILLISECONDS);
	return (delay - (int64_t)(random_u64() % (delay / 4))) * MILLISECOND;
}
