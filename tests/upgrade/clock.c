/* Preloaded, this adds PKTQL_TEST_CLOCK_SHIFT seconds to the time of day, so that a test chooses its own date. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	const char *shift = getenv("PKTQL_TEST_CLOCK_SHIFT");

	if (syscall(SYS_clock_gettime, clock, now))
		return -1;
	if (shift && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
		now->tv_sec += strtoll(shift, NULL, 10);
	return 0;
}

time_t time(time_t *copy)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME, &now);
	if (copy)
		*copy = now.tv_sec;
	return now.tv_sec;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
