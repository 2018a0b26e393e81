/* Builds a one-tick answer for a client: the form of `ls`, `status` and `maps`. */
#pragma once

#include <stdio.h>

#include "userspace/control/server.h"

/* A failure is kept for reply_end to send. */
struct reply {
	struct client *client;
	struct recorder recorder;
	struct error error;
	bool good;
};

void reply_begin(struct reply *reply, struct client *client, const struct heading_column *columns, size_t count,
		 struct budget *budget);
void reply_row(struct reply *reply, const struct value *values);
/* Finishes the client. */
void reply_end(struct reply *reply);
/* The same, and after the rows the client gets that error, unless it is NULL. */
void reply_end_with(struct reply *reply, const struct error *error);

/* NULL for NULL. */
struct value reply_text(const char *text);

static inline struct value reply_number(uint64_t number)
{
	return value_integer(TYPE_INT, (int64_t)number);
}
/* Writes into a zeroed text, and cuts what does not fit. Without memory it gives NULL, and the reply has failed. */
FILE *reply_open_text(struct reply *reply, char *text, size_t size);
