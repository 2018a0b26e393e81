/* Carries rows from a thread that may wait for a pipe to one that may not, through a few bounded batches. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/schema.h"

/* Rows, and the bytes of their TEXT values. It is full at CONVEYOR_TEXT_SIZE of those, with room for one more row's. */
struct load {
	struct value *values;
	size_t count, room; /* rows */
	char *text;
	size_t text_size;
};

enum { CONVEYOR_TEXT_SIZE = 256 << 10, CONVEYOR_TEXT_ROOM = CONVEYOR_TEXT_SIZE + SCHEMA_TEXT_LIMIT };

static inline bool load_is_full(const struct load *load)
{
	return load->count == load->room || load->text_size >= CONVEYOR_TEXT_SIZE;
}

struct conveyor;

struct conveyor *conveyor_open(size_t width, struct error *error);
/* Takes NULL too. The sender must have ended. */
void conveyor_close(struct conveyor *conveyor);

/* The sender's side. It fills the load that is at hand. */
struct load *conveyor_load(struct conveyor *conveyor);
/* Sends that if it has rows, and waits until another is free. False once the receiver has stopped. */
bool conveyor_send(struct conveyor *conveyor);
/* Sends it as the last. */
void conveyor_finish(struct conveyor *conveyor);
/* Makes the descriptor readable, for news other than rows. */
void conveyor_wake(struct conveyor *conveyor);

/* The receiver's side, which never waits. Rows last until the next call. False once there will be no more. */
bool conveyor_receive(struct conveyor *conveyor, struct value *values, size_t room, size_t *count);
/* Readable when there may be something to receive. */
int conveyor_descriptor(const struct conveyor *conveyor);
void conveyor_stop(struct conveyor *conveyor);
