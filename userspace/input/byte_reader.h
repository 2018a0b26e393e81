/* The bytes of a file or a pipe, unpacked if they are gzip, seen through one small buffer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cql/types/error.h"

enum byte_reader_status {
	BYTES_MORE, /* perhaps none yet: a pipe was quiet for 100 ms, a signal came, or the limit is reached */
	BYTES_END,
	BYTES_CUT,     /* the gzip data stops short, or the file shrank while it was read */
	BYTES_DAMAGED, /* the error holds the cause alone */
	BYTES_FAILED,
};

struct byte_reader {
	const uint8_t *next, *end; /* what has come and is not used up; the reader moves `next` */
	char *name;                /* for messages */
	bool pipe;                 /* anything but a regular file that can seek */
	uint64_t stored_done, stored_total;
	uint64_t limit;    /* of `stored_done`: nothing past it is read. UINT64_MAX for none. */
	struct gzip *gzip; /* NULL for plain input */

	int fd;
	bool is_part;   /* then `fd` and `name` are the whole's */
	uint64_t start; /* where the file was when it was opened */
	bool sniffed;
	uint8_t *buffer;
	size_t capacity;
	uint64_t buffer_offset; /* of buffer[0] in the unpacked input */
};

/* `-` is stdin. Never waits, not even for a named pipe's writer. After a failure there is nothing to close.
 * `expected` is for messages: "a capture file". */
bool byte_reader_open(struct byte_reader *bytes, const char *path, const char *expected, struct error *error);
/* A second reader of a regular file that is not gzip, for another thread, from `offset` up to `limit`. Offsets are as
 * in the whole. The whole must last. Once rewound it reads gzip too. After a failure there is nothing to close. */
bool byte_reader_open_part(struct byte_reader *part, const struct byte_reader *whole, uint64_t offset, uint64_t limit,
			   struct error *error);
/* Reads once, with room for `wanted` bytes from `next` on, which must be more than there are. Moves the buffer. */
enum byte_reader_status byte_reader_fill(struct byte_reader *bytes, size_t wanted, struct error *error);
/* Of `next`, in the unpacked input. */
uint64_t byte_reader_offset(const struct byte_reader *bytes);
/* Goes on from there, in a regular file that is not gzip. */
void byte_reader_seek(struct byte_reader *bytes, uint64_t offset);
/* Back to where a regular file was when it was opened. */
void byte_reader_rewind(struct byte_reader *bytes);
void byte_reader_close(struct byte_reader *bytes);
