#include "tools/closed_pipe.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static void *wait_for_hangup(void *argument)
{
	struct closed_pipe_watch *watch = argument;
	struct pollfd waits[] = { { .fd = STDOUT_FILENO }, { .fd = watch->ended.descriptor, .events = POLLIN } };

	if (TEMP_FAILURE_RETRY(poll(waits, LENGTH(waits), -1)) > 0 && waits[0].revents)
		session_cancel(watch->session);
	return NULL;
}

bool closed_pipe_watch_start(struct closed_pipe_watch *watch, struct session *session, struct error *error)
{
	watch->session = session;
	if (!stop_flag_open(&watch->ended, error))
		return false;
	watch->has_thread = !pthread_create(&watch->thread, NULL, wait_for_hangup, watch);
	return true;
}

void closed_pipe_watch_end(struct closed_pipe_watch *watch)
{
	stop_flag_raise(&watch->ended);
	if (watch->has_thread)
		pthread_join(watch->thread, NULL);
	stop_flag_close(&watch->ended);
}
