/* The bytes of a file or a pipe, unpacked if they are gzip, seen through one small buffer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cql/types/error.h"

enum bytes_status {
	BYTES_MORE, /* perhaps none yet: a pipe was quiet for 100 ms, or a signal came */
	BYTES_END,
	BYTES_CUT,     /* the gzip data stops short, or the file shrank while it was read */
	BYTES_DAMAGED, /* the error holds the cause alone */
	BYTES_FAILED,
};

struct bytes {
	const uint8_t *next, *end; /* what has come and is not used up; the reader moves `next` */
	char *name;                /* for messages */
	bool pipe;                 /* anything but a regular file */
	uint64_t stored_done, stored_total;
	struct gzip *gzip; /* NULL for plain input */

	int fd;
	bool sniffed;
	uint8_t *buffer;
	size_t capacity;
	uint64_t buffer_offset; /* of buffer[0] in the unpacked input */
};

/* `-` is stdin. Never waits, not even for a named pipe's writer. After a failure there is nothing to close.
 * `expected` is for messages: "a capture file". */
bool bytes_open(struct bytes *bytes, const char *path, const char *expected, struct error *error);
/* Reads once, with room for `wanted` bytes from `next` on, which must be more than there are. Moves the buffer. */
enum bytes_status bytes_fill(struct bytes *bytes, size_t wanted, struct error *error);
/* Gives the caller the buffer, and goes on in the one that `*buffer` held, which is NULL or was given before. False if
 * the buffer has had to grow, or there is no memory. */
bool bytes_hand_over(struct bytes *bytes, uint8_t **buffer);
/* Of `next`, in the unpacked input. */
uint64_t bytes_offset(const struct bytes *bytes);
/* Back to where a regular file was when it was opened. */
bool bytes_rewind(struct bytes *bytes, struct error *error);
void bytes_close(struct bytes *bytes);
