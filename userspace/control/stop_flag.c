#include "userspace/control/stop_flag.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool stop_flag_open(struct stop_flag *flag, struct error *error)
{
	*flag = (struct stop_flag){ .descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return flag->descriptor >= 0 || error_system(error, errno, "cannot make an event descriptor");
}

void stop_flag_close(struct stop_flag *flag)
{
	if (flag->descriptor >= 0)
		close(flag->descriptor);
}

void stop_flag_raise(struct stop_flag *flag)
{
	int saved = errno;

	__atomic_store_n(&flag->raised, 1, __ATOMIC_SEQ_CST);
	eventfd_write(flag->descriptor, 1);
	errno = saved;
}
