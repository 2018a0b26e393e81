/* The interfaces that a one-off query watches, each followed by its name through being deleted and made again. */
#pragma once

#include "cql/exec/upper.h"
#include "userspace/engine/run.h"
#include "userspace/kernel/monitor.h"

struct watches;

/* Finds the interfaces, and refuses what their hooks could not answer. Attaches nothing. */
struct watches *watches_open(const struct run *run, struct error *error);
/* Detaches. Takes NULL too. */
void watches_close(struct watches *watches);

/* Has the monitor load a program for each kind of hook. */
bool watches_load(struct watches *watches, struct monitor *monitor, struct error *error);
bool watches_attach(struct watches *watches, struct monitor *monitor, struct error *error);
/* Says that the query is listening, and where. */
void watches_announce(const struct watches *watches);

/* Readable when watches_check has something to look at. */
int watches_descriptor(const struct watches *watches);
/* Attaches again where it can, and notes the time that interfaces were away since the last check. */
void watches_check(struct watches *watches, struct monitor *monitor, struct coverage *coverage);
const struct iface_names *watches_names(const struct watches *watches);
