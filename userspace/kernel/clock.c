#include "userspace/kernel/clock.h"

#include <time.h>

#include "cql/types/time_parse.h"

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_boot(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

int64_t clock_real(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t clock_thread_cpu(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* Preemption between the readings would look like a step of the clock, so this retries until they are close
 * together. */
int64_t clock_epoch(void)
{
	for (int64_t tolerance = 20 * MICROSECOND;; tolerance += MICROSECOND) {
		int64_t before = clock_boot(), real = clock_real(), after = clock_boot();

		if (after - before < tolerance)
			return real - (before + (after - before) / 2);
	}
}
