/* A client's end of the control socket: one request, and what the daemon answers. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/control/protocol.h"

/* Where the answer goes. Either member may be NULL, to ignore that part. */
struct reply_handler {
	struct notices *notices;
	/* Gives the sink for the rows under a heading, which lasts as long as the connection; or NULL and an error. */
	struct sink *(*heading)(struct reply_handler *reply_handler, const struct heading *heading,
				struct error *error);
};

/* Sends the request and waits for its outcome, which it returns. `patience` is how long the daemon may be silent, in
 * ns. The error is ERROR_NO_DAEMON if none is there, or it is silent or goes away, and ERROR_UNAVAILABLE if this user
 * may not reach it. The reply handler may be NULL. */
bool connection_ask(const char *runtime_dir, const struct request *request, int64_t patience,
		    struct reply_handler *reply_handler, struct error *error);

/* The same in steps, for a client that waits for other things too. */
struct connection;

struct connection *connection_open(const char *runtime_dir, const struct request *request, int64_t patience,
				   struct error *error);
/* Takes NULL too. */
void connection_close(struct connection *connection);
/* Readable when connection_receive has something to do. */
int connection_descriptor(const struct connection *connection);
/* Waits for one frame, and passes it on. Sets `done` at the outcome, and returns that. */
bool connection_receive(struct connection *connection, struct reply_handler *reply_handler, bool *done,
			struct error *error);
/* Sends REQUEST_STOP. If the daemon has gone, connection_receive says so. */
void connection_stop(struct connection *connection);
