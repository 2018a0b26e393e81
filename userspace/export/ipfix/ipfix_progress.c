#include "userspace/export/ipfix/ipfix_progress.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SUFFIX ".sent"

enum { VERSION = 1 };

/* The whole file, in the host's byte order. */
struct stored_progress {
	uint64_t version;
	int64_t active, idle;
	uint64_t flows, batch;
	int64_t until;
	struct ipfix_count sent;
	uint64_t position; /* a hash of the position that this follows */
	uint64_t checksum;
};

static uint64_t checksum_of(const struct stored_progress *stored)
{
	return XXH3_64bits(stored, offsetof(struct stored_progress, checksum));
}

static uint64_t hash_position(const struct position *position)
{
	const int64_t place[] = { position->origin, position->id, position->time, position->told };

	return XXH3_64bits(place, sizeof place);
}

struct ipfix_progress ipfix_progress_at(const struct position *position, struct ipfix_limits limits)
{
	return (struct ipfix_progress){ .limits = limits, .batch = (uint64_t)position->told, .until = position->time };
}

int ipfix_progress_open(const struct position *position, struct error *error)
{
	char *path;

	if (asprintf(&path, "%s" SUFFIX, position->path) < 0) {
		error_no_memory(error);
		return -1;
	}

	int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (file < 0)
		error_system(error, errno, "cannot open %s", path);
	free(path);
	return file;
}

struct ipfix_progress ipfix_progress_read(int file, const struct position *position, struct ipfix_limits limits)
{
	struct stored_progress stored;

	if (pread(file, &stored, sizeof stored, 0) != sizeof stored || stored.version != VERSION ||
	    stored.checksum != checksum_of(&stored))
		return ipfix_progress_at(position, limits);
	limits = (struct ipfix_limits){ .active = stored.active, .idle = stored.idle, .flows = (uint32_t)stored.flows };
	/* The process was killed just after saving the position. The stored limits still apply to its cache. */
	if (stored.position != hash_position(position))
		return ipfix_progress_at(position, limits);
	return (struct ipfix_progress){
		.limits = limits, .batch = stored.batch, .until = stored.until, .sent = stored.sent
	};
}

bool ipfix_progress_write(int file, const struct position *position, const struct ipfix_progress *progress,
			  struct error *error)
{
	struct stored_progress stored = {
		.version = VERSION,
		.active = progress->limits.active,
		.idle = progress->limits.idle,
		.flows = progress->limits.flows,
		.batch = progress->batch,
		.until = progress->until,
		.sent = progress->sent,
		.position = hash_position(position),
	};

	stored.checksum = checksum_of(&stored);

	ssize_t written = pwrite(file, &stored, sizeof stored, 0);

	return written == sizeof stored ||
	       error_system(error, written < 0 ? errno : ENOSPC, "cannot write %s" SUFFIX, position->path);
}
