#include "userspace/store/read/read_stats.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/store/database.h"

#define SOCKET_FILE DATABASE_FILE "-reads"
#define LATELY (3600 * SECOND)

enum { OFTEN = 3 };

/* The address goes through /proc/self/fd, because the folder's path may be too long for sun_path. */
static struct sockaddr_un address_in(int folder)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_FILE, folder);
	return address;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

void reads_report(const char *state_dir, struct read read)
{
	int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return;

	struct sockaddr_un address = address_in(folder);
	int sender = new_socket();

	if (sender >= 0) {
		sendto(sender, &read, sizeof read, MSG_NOSIGNAL, (struct sockaddr *)&address, sizeof address);
		close(sender);
	}
	close(folder);
}

void reads_open(struct reads *reads, const struct folder *folder)
{
	struct sockaddr_un address = address_in(folder->descriptor);

	reads->socket = new_socket();
	unlinkat(folder->descriptor, SOCKET_FILE, 0);
	if (reads->socket >= 0 && (bind(reads->socket, (struct sockaddr *)&address, sizeof address) ||
				   !folder_share(folder, SOCKET_FILE, 0620)))
		reads_close(reads, folder);
}

void reads_renew(struct reads *reads, const struct folder *folder)
{
	if (reads->socket < 0 || !faccessat(folder->descriptor, SOCKET_FILE, F_OK, 0))
		return;
	reads_close(reads, folder);
	reads_open(reads, folder);
}

void reads_close(struct reads *reads, const struct folder *folder)
{
	if (reads->socket < 0)
		return;
	close(reads->socket);
	unlinkat(folder->descriptor, SOCKET_FILE, 0);
	reads->socket = -1;
}

void reads_gather(struct reads *reads, int64_t now)
{
	struct read read;

	for (int i = 0; i < READS_KEPT && reads->socket >= 0; i++) {
		ssize_t size = recv(reads->socket, &read, sizeof read, MSG_TRUNC);

		if (size < 0)
			return;
		reads->damage_reported |= size == sizeof read && read.query == READ_DAMAGE;
		if (size != sizeof read || read.query == READ_DAMAGE)
			continue;
		reads->latest[reads->count % READS_KEPT] = read;
		reads->heard[reads->count++ % READS_KEPT] = now;
	}
}

bool reads_favour(const struct reads *reads, int64_t query, int64_t last_end, int64_t now, int64_t *until)
{
	size_t times = 0;

	*until = INT64_MAX;
	for (size_t i = 0; i < MIN(reads->count, READS_KEPT); i++) {
		const struct read *read = &reads->latest[i];

		if (read->query == query && read->first <= last_end && last_end <= read->last &&
		    reads->heard[i] > now - LATELY) {
			*until = MIN(*until, read->last);
			times++;
		}
	}
	return times >= OFTEN;
}
