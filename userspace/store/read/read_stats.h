/* Which windows are read often. Readers cannot write to the store, so they tell the daemon in a datagram, if it is
 * there and they may. That is only a hint: it decides what stays hot, within a fixed size, and never what is kept. */
#pragma once

#include <stddef.h>

#include "userspace/store/state_folder.h"

enum { READS_KEPT = 256 };

/* The hot blocks of a query that one reader played, by the `last_end` of the first and the last. */
struct read {
	int64_t query, first, last;
};

/* In place of a query: the reader has met damage. The daemon then looks for itself. */
#define READ_DAMAGE (-1)

struct reads {
	bool damage_reported;
	int socket; /* -1 if there is none */
	size_t count;
	struct read latest[READS_KEPT];
	int64_t heard[READS_KEPT]; /* when */
};

/* Never waits, and never fails. */
void reads_report(const char *state_dir, struct read read);

/* Goes without if the folder cannot hold a socket. */
void reads_open(struct reads *reads, const struct folder *folder);
/* Opens it again if its file has been removed. */
void reads_renew(struct reads *reads, const struct folder *folder);
void reads_close(struct reads *reads, const struct folder *folder);
void reads_gather(struct reads *reads, int64_t now);
/* Whether the block that ends then has been read often of late. If so `until` is how far that holds, at least. */
bool reads_favour(const struct reads *reads, int64_t query, int64_t last_end, int64_t now, int64_t *until);
