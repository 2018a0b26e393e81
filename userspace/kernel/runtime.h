/* The runtime folder, and the private bpffs in it where the hooks and tables outlive the loader and the daemon. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

struct runtime;

/* Makes the folder and mounts the bpffs, each if need be. Only the folder's owner can enter the bpffs, and all that is
 * made there, by root too, is given to that owner. */
struct runtime *runtime_open(const char *path, struct error *error);
/* Takes NULL too. */
void runtime_close(struct runtime *runtime);

/* Held until the runtime is closed. Fails, saying so, if another daemon holds it. */
bool runtime_claim_for_daemon(struct runtime *runtime, struct error *error);

/* Names hold no dot or slash. */
bool runtime_pin(const struct runtime *runtime, const char *name, int descriptor, struct error *error);
/* A descriptor, or a negative errno. */
int runtime_fetch(const struct runtime *runtime, const char *name);
void runtime_unpin(const struct runtime *runtime, const char *name);

struct pin_visitor {
	bool (*visit)(struct pin_visitor *visitor, const char *name, struct error *error);
};

/* Each pin whose name starts so. The visitor may unpin it. */
bool runtime_each_pin(const struct runtime *runtime, const char *prefix, struct pin_visitor *visitor, struct error *error);
