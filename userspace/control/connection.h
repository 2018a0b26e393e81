/* A client's end of the control socket: one request, and what the daemon answers. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/control/protocol.h"
#include "userspace/control/stop_flag.h"

/* Where the answer goes. Either member may be NULL, to ignore that part. */
struct reply_handler {
	struct notices *notices;
	/* Gives the sink for the rows under a heading, which lasts as long as the connection; or NULL and an error. */
	struct sink *(*heading)(struct reply_handler *reply_handler, const struct heading *heading,
				struct error *error);
};

/* Sends the request and waits for its outcome, which it returns. `timeout` is how long the daemon may be silent, in
 * ns. The error is ERROR_NO_DAEMON if none is there, or it is silent or goes away, and ERROR_UNAVAILABLE if this user
 * may not reach it. The reply handler may be NULL. */
bool connection_ask(const char *runtime_dir, const struct request *request, int64_t timeout,
		    struct reply_handler *reply_handler, struct error *error);

/* The same in steps, for a client that waits for other things too. */
struct connection;

struct connection *connection_open(const char *runtime_dir, const struct request *request, int64_t timeout,
				   struct error *error);
/* Takes NULL too. */
void connection_close(struct connection *connection);
/* Readable when connection_receive has something to do. */
int connection_descriptor(const struct connection *connection);
/* Waits for one frame, and passes it on. Sets `done` at the outcome, and returns that. */
bool connection_receive(struct connection *connection, struct reply_handler *reply_handler, bool *done,
			struct error *error);
/* From now on connection_receive fails at once when the flag is raised, even in the middle of a frame. */
void connection_cancel_on(struct connection *connection, const struct stop_flag *cancel);
/* Closes the socket, upon which the daemon ends what it was doing for this client. The heading stays. */
void connection_hang_up(struct connection *connection);
/* Sends REQUEST_STOP. If the daemon has gone, connection_receive says so. */
void connection_stop(struct connection *connection);
