/* The messages that wait to be sent to one client. They go out a frame at a time, so all but the current frame can
 * still be dropped. */
#pragma once

#include "cql/exec/sink/result_block.h"
#include "userspace/control/message_frame.h"

struct queued_message;

/* Zeroed, it is empty. */
struct send_queue {
	struct queued_message *first, *last;
	size_t bytes;  /* that the queued messages take */
	uint64_t sent; /* bytes that the socket has accepted, ever */
	size_t frame_size, frame_sent;
	uint8_t frame[FRAME_HEADER_SIZE + FRAME_REPLY_LIMIT];
};

/* Both return false if memory runs out. The first copies the bytes, and the second holds the block. */
bool send_queue_add(struct send_queue *queue, enum frame_kind kind, const uint8_t *bytes, size_t size);
bool send_queue_add_block(struct send_queue *queue, struct block *block);
/* Sends what the socket takes without waiting. False if the other end has gone. */
bool send_queue_send(struct send_queue *queue, int socket);
bool send_queue_is_empty(const struct send_queue *queue);
/* What the largest message adds to `bytes`. */
size_t send_queue_largest(const struct send_queue *queue);
/* Frees all but the frame that is under way. */
void send_queue_clear(struct send_queue *queue);
