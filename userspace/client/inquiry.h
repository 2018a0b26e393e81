/* A query as a command was given it, and how it is compiled with what it names in files, the store and the daemon. */
#pragma once

#include "userspace/client/inputs.h"
#include "userspace/client/table_columns.h"
#include "userspace/engine/run.h"

struct inquiry {
	char *text; /* a NUL follows it */
	size_t length;
	const char *runtime_dir;
	int64_t shed_above;
	bool live;       /* it watches interfaces itself */
	bool standalone; /* it cannot be meant for the daemon */
	struct inputs inputs;
	struct table_columns daemon_tables;
};

/* Opens the files of --stream and --table for it. The plan must be freed before the inquiry is. */
struct plan *inquiry_compile(struct inquiry *inquiry, struct error *error);
/* The same for a run over files, which are read for their times first if the query has a time of day. */
struct plan *inquiry_compile_for_files(struct inquiry *inquiry, struct run *run, struct error *error);
/* Opens the stored answers that a query with no other input names. Fails only if they cannot be. */
bool inquiry_find_history(struct inquiry *inquiry, struct error *error);
/* For a query that will not be run here. A name that it does not define may be one of the daemon's views or streams. */
struct plan *inquiry_compile_anywhere(struct inquiry *inquiry, struct error *error);
/* For a query that goes to the daemon, so that a wrong one is told even if there is none. Only the daemon knows its
 * views and streams: if the query may need them this succeeds, with `doubt` set to what is wrong otherwise. With TZ
 * set, the text has its local times written out. */
bool inquiry_check_for_daemon(struct inquiry *inquiry, struct error *doubt, struct error *error);
void inquiry_free(struct inquiry *inquiry);
