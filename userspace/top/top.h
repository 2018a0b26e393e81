/* The loop of pktql top, between the queries, the keys and the screen. */
#pragma once

#include "userspace/top/query_process.h"

/* Takes over the terminal until the user quits, a signal comes, or the run's duration has passed. */
bool top_show(const struct top_source *source, const struct top_question *question, struct error *error);
