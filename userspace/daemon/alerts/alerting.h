/* Keeps alerts' groups firing through restarts, and gets their events out
 * while the store cannot be written. */
#pragma once

#include "userspace/daemon/daemon.h"

/* Once the queries have been restored, and `last_event` is set. */
bool alerting_recover(struct daemon *daemon, struct error *error);
/* Just before a batch is sealed. */
bool alerting_review(struct daemon *daemon, struct error *error);
/* When a commit has ended, before its batch is freed or inherited. */
void alerting_note_commit(struct daemon *daemon, struct batch *batch, bool stored);
