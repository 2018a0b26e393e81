/* Carries rows from a thread that may wait for a pipe to one that may not, through a few bounded batches. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/schema.h"

/* Rows, and the bytes of their TEXT values. It is full at ROW_QUEUE_TEXT_SIZE of those, with room for one more row's.
 */
struct load {
	struct value *values;
	size_t count, room; /* rows */
	char *text;
	size_t text_size;
};

enum { ROW_QUEUE_TEXT_SIZE = 256 << 10, ROW_QUEUE_TEXT_ROOM = ROW_QUEUE_TEXT_SIZE + SCHEMA_TEXT_LIMIT };

static inline bool load_is_full(const struct load *load)
{
	return load->count == load->room || load->text_size >= ROW_QUEUE_TEXT_SIZE;
}

struct row_queue;

struct row_queue *row_queue_open(size_t width, struct error *error);
/* Takes NULL too. The sender must have ended. */
void row_queue_close(struct row_queue *row_queue);

/* The sender's side. It fills the load that is at hand. */
struct load *row_queue_load(struct row_queue *row_queue);
/* Sends that if it has rows, and waits until another is free. False once the receiver has stopped. */
bool row_queue_send(struct row_queue *row_queue);
/* Sends it as the last. */
void row_queue_finish(struct row_queue *row_queue);
/* Makes the descriptor readable, for news other than rows. */
void row_queue_wake(struct row_queue *row_queue);

/* The receiver's side, which never waits. Rows last until the next call. False once there will be no more. */
bool row_queue_receive(struct row_queue *row_queue, struct value *values, size_t room, size_t *count);
/* Readable when there may be something to receive. */
int row_queue_descriptor(const struct row_queue *row_queue);
void row_queue_stop(struct row_queue *row_queue);
