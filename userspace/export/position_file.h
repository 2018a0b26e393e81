/* How far a destination has been served, kept in a file that one process holds at a time. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* Zeroed, it can be closed. */
struct position {
	int64_t id, time;           /* what they count is the exporter's business; 0 in a new file */
	int64_t origin, seen, told; /* likewise, for an exporter that needs more */
	bool fresh;                 /* there was no file, and none has been saved since */
	char *path, *draft;
	int lock;
};

/* A file in the user's $XDG_STATE_HOME, one for each `kind`, store, destination and list of names. Only a hash of the
 * destination is in its name, as that may be secret. For free(). */
char *position_usual_path(const char *kind, const char *state_dir, const char *destination, const char *const *names,
			  size_t count, struct error *error);

/* Makes its folders as needed. Refuses one that is in use, damaged or from a newer version. */
bool position_open(struct position *position, const char *path, struct error *error);
/* After a crash or a power cut the file holds this position or an earlier one. */
bool position_save(struct position *position, struct error *error);
void position_close(struct position *position);
