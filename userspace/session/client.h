/* How a session reports to the code that uses it. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/output/progress.h"

/* All are called on the thread that runs the session. */
struct session_client {
	/* Called at most once, before any answer, but perhaps after files have been read. Gives the sink for the
	 * answers, or NULL and an error. The heading lasts until the session is closed. It may still set `flush` and
	 * `progress`. */
	struct sink *(*open)(struct session_client *client, const struct heading *heading, struct error *error);
	bool (*flush)(struct sink *sink, struct error *error); /* called before each wait for input; or NULL */
	struct notices *notices;
	struct progress *progress; /* or NULL */
	bool previews;             /* it wants provisional answers, each of which replaces the last */
	bool needs_plan; /* it calls session_plan, so the query may not be planned again once it is prepared */
};

/* What came of a session, whether or not it also failed. */
struct session_outcome {
	bool answered;       /* the answer was given, even if it had no rows, or damage ended the input */
	bool inexact;        /* some answer was estimated, partial or missing */
	bool incomplete;     /* some input rows came too late to be counted, or were malformed */
	bool daemon_missing; /* it failed because there is no daemon to connect to */
};
