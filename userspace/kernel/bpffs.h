/* The runtime folder, and the private BPF file system in it. Hooks and tables are pinned there, so that they outlive
 * the loader and the daemon. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

struct bpffs;

/* Creates the folder and mounts the bpffs, if need be. Only the folder's owner can enter the bpffs, and everything
 * created there belongs to that owner, even if root creates it. */
struct bpffs *bpffs_open(const char *path, struct error *error);
/* Creates nothing. A missing folder or bpffs reads as empty. */
struct bpffs *bpffs_open_as_is(const char *path, struct error *error);
/* Takes NULL too. */
void bpffs_close(struct bpffs *bpffs);

/* Takes the daemon's lock until bpffs_close. Fails with a message if another daemon holds it. */
bool bpffs_claim_for_daemon(struct bpffs *bpffs, struct error *error);

/* Unless a daemon holds the folder, removes every pin and unmounts the bpffs. */
bool bpffs_clear(struct bpffs *bpffs, struct error *error);

const char *bpffs_path(const struct bpffs *bpffs);
/* Opens a file in the runtime folder, acting as the folder's owner. A new file has mode 0600. Returns a descriptor, or
 * a negative errno. */
int bpffs_file(const struct bpffs *bpffs, const char *name, int flags);
/* Renames a file, or removes it if `to` is NULL. Returns 0, or a negative errno. */
int bpffs_move_file(const struct bpffs *bpffs, const char *from, const char *to);
/* Takes the lock on the hooks file. Returns a descriptor that holds the lock until it is closed, or a negative errno,
 * which is -EWOULDBLOCK on timeout. */
int bpffs_lock(const struct bpffs *bpffs, int timeout_ms);
/* Sets the error for a negative errno from one of these functions. Returns false. */
bool bpffs_refused(const struct bpffs *bpffs, int result, const char *action, struct error *error);

/* `name` must contain no dot or slash. */
bool bpffs_pin(const struct bpffs *bpffs, const char *name, int descriptor, struct error *error);
/* Opens a pinned object. Returns a descriptor, or a negative errno. */
int bpffs_fetch(const struct bpffs *bpffs, const char *name);
/* Returns whether the pin no longer exists. */
bool bpffs_unpin(const struct bpffs *bpffs, const char *name);

struct pin_visitor {
	bool (*visit)(struct pin_visitor *visitor, const char *name, struct error *error);
};

/* Visits each pin whose name starts with `prefix`. The visitor may unpin it. */
bool bpffs_each_pin(const struct bpffs *bpffs, const char *prefix, struct pin_visitor *visitor, struct error *error);
