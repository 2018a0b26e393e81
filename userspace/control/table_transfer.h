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

/* ferror tells of a failure. */
void table_transfer_send(FILE *file, enum frame_kind kind, const uint8_t *bytes, size_t size);

struct table_transfer {
	enum frame_kind kind;
	struct buffer bytes;
	struct budget budget;
};

/* Gives the next `size` bytes, or fails. */
struct table_transfer_source {
	bool (*read)(struct table_transfer_source *source, uint8_t *bytes, size_t size, struct error *error);
};

/* The table transfer is zeroed, or holds the one before. The sender may be hostile. */
bool table_transfer_receive(struct table_transfer_source *source, struct table_transfer *table_transfer,
			    struct error *error);
void table_transfer_free(struct table_transfer *table_transfer);
