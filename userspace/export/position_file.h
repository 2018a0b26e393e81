/* The position file, which records how far an exporter has got. Only one process can hold it at a time. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* Zeroed, it can be closed. */
struct position {
	int64_t id, time;           /* each exporter defines their meaning; 0 in a new file */
	int64_t origin, seen, told; /* the same, for an exporter that needs more; the file uses these names */
	bool fresh;                 /* there was no file, and none has been saved since */
	char *path, *temporary;
	int lock;
};

/* The default path, under $XDG_STATE_HOME. It differs for each `kind`, store, destination and list of names. The
 * destination may be secret, so the path has only a hash of it. The caller frees the result. */
char *position_usual_path(const char *kind, const char *state_dir, const char *destination, const char *const *names,
			  size_t count, struct error *error);

/* Creates its folders as needed. Refuses a file that is in use, damaged or from a newer version. */
bool position_open(struct position *position, const char *path, struct error *error);
/* After a crash or a power cut the file holds this position or an earlier one. */
bool position_save(struct position *position, struct error *error);
void position_close(struct position *position);
