#include "userspace/control/send_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

struct queued_message {
	struct queued_message *next;
	enum frame_kind kind;
	size_t size, framed; /* `framed` bytes have been cut into frames so far */
	struct block *block; /* or NULL, and the bytes follow */
	uint8_t bytes[];
};

static size_t memory_of(const struct queued_message *message)
{
	return sizeof *message + message->size;
}

static struct queued_message *append(struct send_queue *queue, enum frame_kind kind, size_t size, bool own_bytes)
{
	struct queued_message *message = malloc(sizeof *message + (own_bytes ? size : 0));

	if (!message)
		return NULL;
	*message = (struct queued_message){ .kind = kind, .size = size };
	*(queue->first ? &queue->last->next : &queue->first) = message;
	queue->last = message;
	queue->bytes += memory_of(message);
	return message;
}

bool send_queue_add(struct send_queue *queue, enum frame_kind kind, const uint8_t *bytes, size_t size)
{
	struct queued_message *message = append(queue, kind, size, true);

	if (message)
		memcpy(message->bytes, bytes, size);
	return message;
}

bool send_queue_add_block(struct send_queue *queue, struct block *block)
{
	struct queued_message *message = append(queue, FRAME_BLOCK, block->size, false);

	if (message)
		message->block = block_hold(block);
	return message;
}

static void remove_first(struct send_queue *queue)
{
	struct queued_message *message = queue->first;

	queue->first = message->next;
	queue->bytes -= memory_of(message);
	block_release(message->block);
	free(message);
}

static void start_next_frame(struct send_queue *queue)
{
	struct queued_message *message = queue->first;
	const uint8_t *bytes = message->block ? message->block->bytes : message->bytes;
	size_t left = message->size - message->framed, size = MIN(left, FRAME_REPLY_LIMIT);

	frame_write_header((struct frame_header){ .kind = size < left ? FRAME_PART : message->kind, .size = size },
			   queue->frame);
	memcpy(queue->frame + FRAME_HEADER_SIZE, bytes + message->framed, size);
	queue->frame_size = FRAME_HEADER_SIZE + size;
	queue->frame_sent = 0;
	message->framed += size;
	if (size == left)
		remove_first(queue);
}

bool send_queue_send(struct send_queue *queue, int socket)
{
	while (!send_queue_is_empty(queue)) {
		if (queue->frame_sent == queue->frame_size)
			start_next_frame(queue);

		ssize_t sent = send(socket, queue->frame + queue->frame_sent, queue->frame_size - queue->frame_sent,
				    MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EAGAIN;
		queue->frame_sent += sent;
		queue->sent += sent;
	}
	return true;
}

bool send_queue_is_empty(const struct send_queue *queue)
{
	return !queue->first && queue->frame_sent == queue->frame_size;
}

size_t send_queue_largest(const struct send_queue *queue)
{
	size_t largest = 0;

	for (const struct queued_message *message = queue->first; message; message = message->next)
		largest = MAX(largest, memory_of(message));
	return largest;
}

void send_queue_clear(struct send_queue *queue)
{
	while (queue->first)
		remove_first(queue);
}
