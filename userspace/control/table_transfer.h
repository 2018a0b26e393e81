/* A table on its way from the `pktql` that parses its file to the daemon, in the frames of the control protocol.
 *
 * First comes a heading, then a block of the schema's aliases, then blocks of rows, and last an outcome. Notices may
 * come at any time before that. */
#pragma once

#include <stdio.h>

#include "cql/exec/memory/budget.h"
#include "userspace/control/message_frame.h"

/* pktql send-table NAME PATH <FILE, where PATH only names the file in messages. */
#define PARCEL_COMMAND "send-table"

enum { PARCEL_LIMIT = 8 << 20 /* bytes of one heading or block */ };

/* ferror tells of a failure. */
void parcel_send(FILE *file, enum frame_kind kind, const uint8_t *bytes, size_t size);

struct parcel {
	enum frame_kind kind;
	struct buffer bytes;
	struct budget budget;
};

/* Gives the next `size` bytes, or fails. */
struct parcel_source {
	bool (*read)(struct parcel_source *source, uint8_t *bytes, size_t size, struct error *error);
};

/* The parcel is zeroed, or holds the one before. The sender may be hostile. */
bool parcel_receive(struct parcel_source *source, struct parcel *parcel, struct error *error);
void parcel_free(struct parcel *parcel);
