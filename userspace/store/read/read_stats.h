/* Tracks which windows are read often, so that they can stay in the hot tier. Readers cannot write to the store, so
 * they send the daemon a datagram if they can. It is only a hint, and never affects which answers are kept. */
#pragma once

#include <stddef.h>

#include "userspace/store/state_folder.h"

enum { READS_KEPT = 256 };

/* The range of a query's hot blocks that one reader read, by the `last_end` of the first and the last. */
struct read {
	int64_t query, first, last;
};

/* As `query`, it says that the reader found damage. The daemon then checks for itself. */
#define READ_DAMAGE (-1)

struct reads {
	bool damage_reported;
	int socket; /* -1 if there is none */
	size_t count;
	struct read latest[READS_KEPT];
	int64_t heard[READS_KEPT]; /* when each was received */
};

/* Sends a report, without waiting. Failures are ignored. */
void reads_report(const char *state_dir, struct read read);

/* Creates the daemon's socket. If that fails, no reports are received. */
void reads_open(struct reads *reads, const struct folder *folder);
/* Creates the socket again if its file has been removed. */
void reads_renew(struct reads *reads, const struct folder *folder);
void reads_close(struct reads *reads, const struct folder *folder);
void reads_gather(struct reads *reads, int64_t now);
/* Whether the block that ends at `last_end` has been read often recently. If so, the same holds for blocks up to
 * `until`. */
bool reads_favour(const struct reads *reads, int64_t query, int64_t last_end, int64_t now, int64_t *until);
