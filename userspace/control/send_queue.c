#include "userspace/control/send_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

struct parcel {
	struct parcel *next;
	enum frame_kind kind;
	size_t size, framed;
	struct block *block; /* or NULL, and the bytes follow */
	uint8_t bytes[];
};

static size_t weight(const struct parcel *parcel)
{
	return sizeof *parcel + parcel->size;
}

static struct parcel *append(struct outbox *outbox, enum frame_kind kind, size_t size, bool own_bytes)
{
	struct parcel *parcel = malloc(sizeof *parcel + (own_bytes ? size : 0));

	if (!parcel)
		return NULL;
	*parcel = (struct parcel){ .kind = kind, .size = size };
	*(outbox->first ? &outbox->last->next : &outbox->first) = parcel;
	outbox->last = parcel;
	outbox->bytes += weight(parcel);
	return parcel;
}

bool outbox_add(struct outbox *outbox, enum frame_kind kind, const uint8_t *bytes, size_t size)
{
	struct parcel *parcel = append(outbox, kind, size, true);

	if (parcel)
		memcpy(parcel->bytes, bytes, size);
	return parcel;
}

bool outbox_add_block(struct outbox *outbox, struct block *block)
{
	struct parcel *parcel = append(outbox, FRAME_BLOCK, block->size, false);

	if (parcel)
		parcel->block = block_hold(block);
	return parcel;
}

static void remove_first(struct outbox *outbox)
{
	struct parcel *parcel = outbox->first;

	outbox->first = parcel->next;
	outbox->bytes -= weight(parcel);
	block_release(parcel->block);
	free(parcel);
}

static void cut_frame(struct outbox *outbox)
{
	struct parcel *parcel = outbox->first;
	const uint8_t *bytes = parcel->block ? parcel->block->bytes : parcel->bytes;
	size_t left = parcel->size - parcel->framed, size = MIN(left, FRAME_REPLY_LIMIT);

	frame_write_header((struct frame){ size < left ? FRAME_PART : parcel->kind, size }, outbox->frame);
	memcpy(outbox->frame + FRAME_HEADER_SIZE, bytes + parcel->framed, size);
	outbox->frame_size = FRAME_HEADER_SIZE + size;
	outbox->frame_sent = 0;
	parcel->framed += size;
	if (size == left)
		remove_first(outbox);
}

bool outbox_send(struct outbox *outbox, int socket)
{
	while (!outbox_is_empty(outbox)) {
		if (outbox->frame_sent == outbox->frame_size)
			cut_frame(outbox);

		ssize_t sent = send(socket, outbox->frame + outbox->frame_sent, outbox->frame_size - outbox->frame_sent,
				    MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0)
			return errno == EAGAIN;
		outbox->frame_sent += sent;
		outbox->taken += sent;
	}
	return true;
}

bool outbox_is_empty(const struct outbox *outbox)
{
	return !outbox->first && outbox->frame_sent == outbox->frame_size;
}

size_t outbox_largest(const struct outbox *outbox)
{
	size_t largest = 0;

	for (const struct parcel *parcel = outbox->first; parcel; parcel = parcel->next)
		largest = MAX(largest, weight(parcel));
	return largest;
}

void outbox_clear(struct outbox *outbox)
{
	while (outbox->first)
		remove_first(outbox);
}
