/* The interfaces that a one-off query watches, and what their changes mean for its answers. */
#pragma once

#include "userspace/engine/kernel_source.h"
#include "userspace/engine/run.h"

struct watches;

/* Finds the interfaces, and refuses what their hooks could not answer. Attaches nothing. The keeper is asked for each
 * program array that a hook is about to use. */
struct watches *watches_open(const struct run *run, struct prog_array_owner *keeper, struct error *error);
/* Detaches. Takes NULL too. */
void watches_close(struct watches *watches);

/* The program arrays that their hooks are likely to use, a bit for each prog_array_number. */
unsigned watches_prog_arrays(const struct watches *watches);
bool watches_attach(struct watches *watches, struct error *error);
void watches_detach(struct watches *watches);
/* Says that the query is listening, and where. */
void watches_announce(const struct watches *watches);

/* Readable when watches_check has something to look at; or -1 for now, and `until` may be brought forward. */
int watches_descriptor(const struct watches *watches, int64_t *until);
/* Follows what has changed, and marks the time since the last check if packets may have been miscounted in it. */
void watches_check(struct watches *watches, struct kernel_source *kernel_source, int64_t epoch);
const struct iface_names *watches_names(const struct watches *watches);
