/* The loop of pktql top, between the queries, the keys and the screen. */
#pragma once

#include "userspace/top/query_thread.h"

/* Takes over the terminal until the user quits, a signal comes, or the source's duration has passed. `source` has
 * no text. */
bool top_show(const struct session_options *source, const struct top_settings *settings, struct error *error);
