/* The interfaces that a one-off query watches, each followed by its name through being deleted and made again. */
#pragma once

#include "cql/exec/pipeline.h"
#include "userspace/engine/run.h"
#include "userspace/kernel/monitor.h"

struct watches;

/* Finds the interfaces, and refuses what their hooks could not answer. Attaches nothing. */
struct watches *watches_open(const struct run *run, struct error *error);
/* Detaches. Takes NULL too. */
void watches_close(struct watches *watches);

/* The gates that their hooks use, for monitor_arrange. */
unsigned watches_gates(const struct watches *watches);
/* The monitor must have been arranged. */
bool watches_attach(struct watches *watches, struct monitor *monitor, struct error *error);
void watches_detach(struct watches *watches);
/* Says that the query is listening, and where. */
void watches_announce(const struct watches *watches);

/* Readable when watches_check has something to look at. */
int watches_descriptor(const struct watches *watches);
/* Attaches again where it can, and notes the time that interfaces were away since the last check. */
void watches_check(struct watches *watches, struct monitor *monitor, struct pipeline *pipeline, int64_t epoch);
const struct iface_names *watches_names(const struct watches *watches);
