#include "tools/signals.h"

#include <stdatomic.h>
#include <time.h>

#include "userspace/session/session.h"

static volatile sig_atomic_t stop; /* 0, or when the first signal came, in tenths of a second */
static struct session *_Atomic stopped_session;

/* A second signal that comes at once is the same request: timeout(1) signals both its child and the child's group. */
static void request_stop(int number)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	sig_atomic_t tenths = (sig_atomic_t)(now.tv_sec % 100000000 * 10 + now.tv_nsec / 100000000 + 1);

	if (!stop) {
		struct session *session = stopped_session;

		stop = tenths;
		if (session)
			session_stop(session);
	} else if (tenths - stop > 1) {
		signal(number, SIG_DFL);
		raise(number);
	}
}

const volatile sig_atomic_t *signals_catch(void)
{
	struct sigaction action = { .sa_handler = request_stop, .sa_flags = SA_RESTART };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	return &stop;
}

void signals_stop_session(struct session *session)
{
	stopped_session = session;
	if (session && *signals_catch())
		session_stop(session);
}
