/* A table on its way from the `pktql` that parses its file to the daemon, in the frames of the control protocol.
 *
 * First comes a heading, then a block of the schema's aliases, then blocks of rows, and last an outcome. Notices may
 * come at any time before that. */
#pragma once

#include <stdio.h>

#include "cql/exec/memory/budget.h"
#include "userspace/control/message_frame.h"

/* pktql send-table NAME PATH <FILE, where PATH only names the file in messages. */
#define TABLE_TRANSFER_COMMAND "send-table"

enum { TABLE_TRANSFER_LIMIT = 8 << 20 /* bytes of one heading or block */ };

/* Writes one message. A failure shows in ferror(file). */
void table_transfer_send(FILE *file, enum frame_kind kind, const uint8_t *bytes, size_t size);

/* One message that has been received: a heading, a block, a notice or the outcome. */
struct table_transfer {
	enum frame_kind kind;
	struct buffer bytes;
	struct budget budget;
};

/* Gives the next `size` bytes, or fails. */
struct table_transfer_source {
	bool (*read)(struct table_transfer_source *source, uint8_t *bytes, size_t size, struct error *error);
};

/* Reads the next message. `message` is zeroed, or holds the previous one. The sender is not trusted. */
bool table_transfer_receive(struct table_transfer_source *source, struct table_transfer *message, struct error *error);
void table_transfer_free(struct table_transfer *message);
