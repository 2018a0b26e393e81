/* The daemon's care for its alerts, at each step of the cycle: their groups stay firing through restarts, and their
 * events get out while the store cannot be written. */
#pragma once

#include "userspace/daemon/daemon.h"

/* Once the queries have been restored, and `last_event` is set. */
bool alerting_recover(struct daemon *daemon, struct error *error);
/* When a switch has been merged, before the queries' state is gathered. */
bool alerting_review(struct daemon *daemon, struct error *error);
/* When a commit has ended, before its batch is freed or inherited. */
void alerting_note_commit(struct daemon *daemon, struct batch *batch, bool stored);
