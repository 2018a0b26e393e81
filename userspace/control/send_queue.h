/* What waits to be sent to one client. It goes out a frame at a time, so all but one frame can be taken back. */
#pragma once

#include "cql/exec/sink/result_block.h"
#include "userspace/control/message_frame.h"

struct table_transfer;

/* Zeroed, it is empty. */
struct outbox {
	struct table_transfer *first, *last;
	size_t bytes;   /* that the parcels hold */
	uint64_t taken; /* bytes that the socket has accepted, ever */
	size_t frame_size, frame_sent;
	uint8_t frame[FRAME_HEADER_SIZE + FRAME_REPLY_LIMIT];
};

/* Both return false without memory. The first copies the bytes, and the second holds the block. */
bool outbox_add(struct outbox *outbox, enum frame_kind kind, const uint8_t *bytes, size_t size);
bool outbox_add_block(struct outbox *outbox, struct block *block);
/* Sends what the socket takes without waiting. False if the other end has gone. */
bool outbox_send(struct outbox *outbox, int socket);
bool outbox_is_empty(const struct outbox *outbox);
/* What the largest table transfer adds to `bytes`. */
size_t outbox_largest(const struct outbox *outbox);
/* Frees all but the frame that is under way. */
void outbox_clear(struct outbox *outbox);
