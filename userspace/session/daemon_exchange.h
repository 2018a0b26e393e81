/* One request to the daemon, with its reply passed on to a session's client. */
#pragma once

#include "userspace/control/connection.h"
#include "userspace/session/client.h"

/* Set the first group, and leave the rest zero. */
struct daemon_exchange {
	const char *runtime_dir;
	struct session_client *client;
	const struct stop_flag *stop, *cancel; /* see session_stop and session_cancel */
	int64_t duration;                      /* of a query or a tail, in ns; or 0 */
	struct session_outcome *outcome;

	struct connection *connection; /* it holds the heading */
	struct reply_handler handler;
	struct notices notices;
	struct sink sink;    /* in front of the client's, to note the answers' quality */
	struct sink *output; /* the client's, or NULL so far */
	bool following;      /* the daemon is sending answers as they come, and may be silent for any time */
	int64_t deadline;    /* of that, on the boot clock */
};

/* It has hung up when it returns. */
bool daemon_exchange_run(struct daemon_exchange *exchange, const struct request *request, struct error *error);
void daemon_exchange_free(struct daemon_exchange *exchange);
