/* The control protocol as bytes. A frame is "PQ", the version, its kind, a 32-bit size and that many bytes; numbers are
 * little-endian. That header and the outcome are the same in every version, so that any client can be told why it is
 * refused. */
#pragma once

#include "userspace/control/protocol.h"

enum frame_kind {
	FRAME_OUTCOME, /* the error's kind, whether it is located, its span's start and length, and its message */
	FRAME_REQUEST, /* its kind, its flags, then its name and its text, each with a NUL, then any rows */
	FRAME_NOTICE,
	FRAME_HEADING,
	FRAME_BLOCK,
	FRAME_PART, /* part of a long message, whose last frame has its real kind; an outcome may interrupt it */
};

enum {
	FRAME_VERSION = 1,
	FRAME_HEADER_SIZE = 8,
	FRAME_REPLY_LIMIT = 32 << 10,    /* bytes after the header, from the daemon */
	FRAME_REQUEST_LIMIT = 260 << 10, /* and from a client: the longest query or rows, and a name */
	FRAME_OUTCOME_LIMIT = 10 + sizeof((struct error *)0)->message,
};

struct frame_header {
	enum frame_kind kind;
	size_t size;
};

void frame_write_header(struct frame_header frame, uint8_t bytes[FRAME_HEADER_SIZE]);
/* Refuses a kind or a size that the sender may not send. */
bool frame_read_header(const uint8_t bytes[FRAME_HEADER_SIZE], bool from_client, struct frame_header *frame,
		       struct error *error);

/* A whole frame, for free(). A NULL string is taken as "". */
uint8_t *frame_write_request(const struct request *request, size_t *size, struct error *error);
/* From the bytes after the header, into which the request then points. */
bool frame_read_request(const uint8_t *bytes, size_t size, struct request *request, struct error *error);

/* The bytes after the header; returns their number. NULL is success. */
size_t frame_write_outcome(const struct error *outcome, uint8_t bytes[FRAME_OUTCOME_LIMIT]);
/* True for success, which leaves the error alone. */
bool frame_read_outcome(const uint8_t *bytes, size_t size, struct error *error);
