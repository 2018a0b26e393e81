/* The runtime folder, and the private bpffs in it where the hooks and tables outlive the loader and the daemon. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

struct bpffs;

/* Makes the folder and mounts the bpffs, each if need be. Only the folder's owner can enter the bpffs, and all that is
 * made there, by root too, is given to that owner. */
struct bpffs *bpffs_open(const char *path, struct error *error);
/* Makes nothing: what is not there reads as empty. */
struct bpffs *bpffs_open_as_is(const char *path, struct error *error);
/* Takes NULL too. */
void bpffs_close(struct bpffs *bpffs);

/* Held until the runtime is closed. Fails, saying so, if another daemon holds it. */
bool bpffs_claim_for_daemon(struct bpffs *bpffs, struct error *error);

/* Unless a daemon holds the folder, removes every pin and unmounts the bpffs. */
bool bpffs_clear(struct bpffs *bpffs, struct error *error);

const char *bpffs_path(const struct bpffs *bpffs);
/* Opens a file of the folder, as the folder's owner and for that owner alone. A descriptor, or a negative errno. */
int bpffs_file(const struct bpffs *bpffs, const char *name, int flags);
/* Gives the file `from` the name `to`, or with NULL removes it. 0, or a negative errno. */
int bpffs_move_file(const struct bpffs *bpffs, const char *from, const char *to);
/* The lock on the hooks. A descriptor that holds it until it is closed, or a negative errno: EWOULDBLOCK if someone
 * else held it throughout. */
int bpffs_lock(const struct bpffs *bpffs, int timeout_ms);
/* For a negative errno from any of these. */
bool bpffs_refused(const struct bpffs *bpffs, int result, const char *action, struct error *error);

/* Names hold no dot or slash. */
bool bpffs_pin(const struct bpffs *bpffs, const char *name, int descriptor, struct error *error);
/* A descriptor, or a negative errno. */
int bpffs_fetch(const struct bpffs *bpffs, const char *name);
/* Whether it has gone. */
bool bpffs_unpin(const struct bpffs *bpffs, const char *name);

struct pin_visitor {
	bool (*visit)(struct pin_visitor *visitor, const char *name, struct error *error);
};

/* Each pin whose name starts so. The visitor may unpin it. */
bool bpffs_each_pin(const struct bpffs *bpffs, const char *prefix, struct pin_visitor *visitor, struct error *error);
