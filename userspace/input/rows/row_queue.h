/* Carries rows from a thread that may wait for a pipe to one that may not, through a few buffers. */
#pragma once

#include "cql/types/row_buffer.h"

struct row_queue;

struct row_queue *row_queue_open(struct error *error);
/* Makes its buffers, before any row is sent. */
bool row_queue_set_columns(struct row_queue *queue, const struct schema *schema, const bool *wanted,
			   struct error *error);
/* Takes NULL too. The sender must have ended. */
void row_queue_close(struct row_queue *queue);

/* The sender's side. This is the buffer that it is to fill. */
struct row_buffer *row_queue_buffer(struct row_queue *queue);
/* Sends that if it has rows, and waits until another is free. False once the receiver has stopped. */
bool row_queue_send(struct row_queue *queue);
/* Sends it as the last. */
void row_queue_finish(struct row_queue *queue);
/* Makes the descriptor readable, for news other than rows. */
void row_queue_wake(struct row_queue *queue);

/* The receiver's side, which never waits. `*rows` lasts until the next call, and is NULL if none have come. False once
 * there will be no more. */
bool row_queue_receive(struct row_queue *queue, struct row_buffer **rows);
/* Readable when there may be something to receive. */
int row_queue_descriptor(const struct row_queue *queue);
void row_queue_stop(struct row_queue *queue);
