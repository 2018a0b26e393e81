#include "userspace/daemon/work_source.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

int worker_add(sd_event *event, sd_event_source **source, sd_event_io_handler_t work, void *userdata)
{
	int never_read = eventfd(1, EFD_CLOEXEC);

	if (never_read < 0)
		return -errno;

	int code = sd_event_add_io(event, source, never_read, EPOLLIN, work, userdata);

	if (code < 0) {
		close(never_read);
		return code;
	}
	sd_event_source_set_io_fd_own(*source, 1);
	return sd_event_source_set_enabled(*source, SD_EVENT_OFF);
}
