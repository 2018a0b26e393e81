/* The interfaces that a one-off query watches, and what their changes mean for its answers. */
#pragma once

#include "userspace/engine/kernel_source.h"
#include "userspace/engine/run.h"

struct watched_ifaces;

/* Finds the interfaces, and refuses what their hooks could not answer. Attaches nothing. The owner is asked for each
 * program array that a hook is about to use. */
struct watched_ifaces *watched_ifaces_open(const struct run *run, struct prog_array_owner *owner, struct error *error);
/* Detaches. Takes NULL too. */
void watched_ifaces_close(struct watched_ifaces *ifaces);

/* The program arrays that their hooks are likely to use, a bit for each prog_array_number. */
unsigned watched_ifaces_prog_arrays(const struct watched_ifaces *ifaces);
struct kernel_structs watched_ifaces_kernel_structs(struct watched_ifaces *ifaces);
bool watched_ifaces_attach(struct watched_ifaces *ifaces, struct error *error);
void watched_ifaces_detach(struct watched_ifaces *ifaces);
/* Says that the query is listening, and where. */
void watched_ifaces_announce(const struct watched_ifaces *ifaces);

/* Readable when watched_ifaces_check has something to look at; or -1 for now, and `until` may be brought forward. */
int watched_ifaces_descriptor(const struct watched_ifaces *ifaces, int64_t *until);
/* Follows what has changed, and marks the time since the last check if packets may have been miscounted in it. */
void watched_ifaces_check(struct watched_ifaces *ifaces, struct kernel_source *kernel_source, int64_t epoch);
const struct iface_names *watched_ifaces_names(const struct watched_ifaces *ifaces);
