/* Makes the firing lists that have been lost with the saved state anew, from the alerts' stored events, so that their
 * groups still resolve. */
#pragma once

#include "userspace/daemon/daemon.h"

/* Once the queries have been restored. An alert whose events cannot all be read gets `events_lost`. Fails only without
 * memory. */
bool firing_rebuild(struct daemon *daemon, struct error *error);
