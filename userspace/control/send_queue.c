#include "userspace/control/send_queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

struct table_transfer {
	struct table_transfer *next;
	enum frame_kind kind;
	size_t size, framed;
	struct block *block; /* or NULL, and the bytes follow */
	uint8_t bytes[];
};

static size_t weight(const struct table_transfer *table_transfer)
{
	return sizeof *table_transfer + table_transfer->size;
}

static struct table_transfer *append(struct outbox *outbox, enum frame_kind kind, size_t size, bool own_bytes)
{
	struct table_transfer *table_transfer = malloc(sizeof *table_transfer + (own_bytes ? size : 0));

	if (!table_transfer)
		return NULL;
	*table_transfer = (struct table_transfer){ .kind = kind, .size = size };
	*(outbox->first ? &outbox->last->next : &outbox->first) = table_transfer;
	outbox->last = table_transfer;
	outbox->bytes += weight(table_transfer);
	return table_transfer;
}

bool outbox_add(struct outbox *outbox, enum frame_kind kind, const uint8_t *bytes, size_t size)
{
	struct table_transfer *table_transfer = append(outbox, kind, size, true);

	if (table_transfer)
		memcpy(table_transfer->bytes, bytes, size);
	return table_transfer;
}

bool outbox_add_block(struct outbox *outbox, struct block *block)
{
	struct table_transfer *table_transfer = append(outbox, FRAME_BLOCK, block->size, false);

	if (table_transfer)
		table_transfer->block = block_hold(block);
	return table_transfer;
}

static void remove_first(struct outbox *outbox)
{
	struct table_transfer *table_transfer = outbox->first;

	outbox->first = table_transfer->next;
	outbox->bytes -= weight(table_transfer);
	block_release(table_transfer->block);
	free(table_transfer);
}

static void cut_frame(struct outbox *outbox)
{
	struct table_transfer *table_transfer = outbox->first;
	const uint8_t *bytes = table_transfer->block ? table_transfer->block->bytes : table_transfer->bytes;
	size_t left = table_transfer->size - table_transfer->framed, size = MIN(left, FRAME_REPLY_LIMIT);

	frame_write_header((struct frame_header){ size < left ? FRAME_PART : table_transfer->kind, size },
			   outbox->frame);
	memcpy(outbox->frame + FRAME_HEADER_SIZE, bytes + table_transfer->framed, size);
	outbox->frame_size = FRAME_HEADER_SIZE + size;
	outbox->frame_sent = 0;
	table_transfer->framed += size;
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

	for (const struct table_transfer *table_transfer = outbox->first; table_transfer;
	     table_transfer = table_transfer->next)
		largest = MAX(largest, weight(table_transfer));
	return largest;
}

void outbox_clear(struct outbox *outbox)
{
	while (outbox->first)
		remove_first(outbox);
}
