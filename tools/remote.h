/* Sends the daemon a request, and prints its answer. A request with no text gets the options' query, if any. */
#pragma once

#include "tools/options.h"
#include "userspace/control/protocol.h"

/* For a request that the daemon answers at once. */
bool remote_ask(struct options *options, struct request request, struct error *error);
/* For REQUEST_QUERY and REQUEST_TAIL, which go on until -d, a signal, or nobody reads the output. */
bool remote_follow(struct options *options, struct request request, struct error *error);
