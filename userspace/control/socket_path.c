#include "userspace/control/socket_path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

int socket_path_find(const char *runtime_dir, struct sockaddr_un *address)
{
	int folder = open(runtime_dir, O_PATH | O_DIRECTORY | O_CLOEXEC), room = sizeof address->sun_path;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	/* An address holds only 107 bytes. Where the plain path fits, it is what `ss` should show. */
	if (folder >= 0 && snprintf(address->sun_path, room, "%s/" SOCKET_NAME, runtime_dir) >= room)
		snprintf(address->sun_path, room, "/proc/self/fd/%d/" SOCKET_NAME, folder);
	return folder;
}
