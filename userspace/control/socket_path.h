/* Where the control socket is, and who may use it. */
#pragma once

#include <sys/un.h>

#define SOCKET_NAME "control.sock"
#define SOCKET_GROUP "pktql"

/* Opens the runtime folder, and gives the socket's address, which holds for as long as that descriptor is open.
 * Returns the descriptor, or -1 with errno. */
int socket_path_find(const char *runtime_dir, struct sockaddr_un *address);
