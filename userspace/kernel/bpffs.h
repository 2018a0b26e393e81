/* The runtime folder, and the private bpffs in it where the hooks and tables outlive the loader and the daemon. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

struct runtime;

/* Makes the folder and mounts the bpffs, each if need be. Only the folder's owner can enter the bpffs, and all that is
 * made there, by root too, is given to that owner. */
struct runtime *runtime_open(const char *path, struct error *error);
/* Makes nothing: what is not there reads as empty. */
struct runtime *runtime_open_as_is(const char *path, struct error *error);
/* Takes NULL too. */
void runtime_close(struct runtime *runtime);

/* Held until the runtime is closed. Fails, saying so, if another daemon holds it. */
bool runtime_claim_for_daemon(struct runtime *runtime, struct error *error);

/* Unless a daemon holds the folder, removes every pin and unmounts the bpffs. */
bool runtime_clear(struct runtime *runtime, struct error *error);

const char *runtime_path(const struct runtime *runtime);
/* Opens a file of the folder, as the folder's owner and for that owner alone. A descriptor, or a negative errno. */
int runtime_file(const struct runtime *runtime, const char *name, int flags);
/* Gives the file `from` the name `to`, or with NULL removes it. 0, or a negative errno. */
int runtime_move_file(const struct runtime *runtime, const char *from, const char *to);
/* The lock on the hooks. A descriptor that holds it until it is closed, or a negative errno: EWOULDBLOCK if someone
 * else held it throughout. */
int runtime_lock(const struct runtime *runtime, int patience_ms);
/* For a negative errno from any of these. */
bool runtime_refused(const struct runtime *runtime, int result, const char *action, struct error *error);

/* Names hold no dot or slash. */
bool runtime_pin(const struct runtime *runtime, const char *name, int descriptor, struct error *error);
/* A descriptor, or a negative errno. */
int runtime_fetch(const struct runtime *runtime, const char *name);
/* Whether it has gone. */
bool runtime_unpin(const struct runtime *runtime, const char *name);

struct pin_visitor {
	bool (*visit)(struct pin_visitor *visitor, const char *name, struct error *error);
};

/* Each pin whose name starts so. The visitor may unpin it. */
bool runtime_each_pin(const struct runtime *runtime, const char *prefix, struct pin_visitor *visitor,
		      struct error *error);
