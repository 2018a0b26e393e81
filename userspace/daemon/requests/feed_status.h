/* How a feed ends: it waits until the queries that read its stream have worked out its rows, and names one that failed.
 */
#pragma once

#include "userspace/daemon/daemon.h"

/* When the feed sent its first rows, in ns since the epoch; or 0 if it had none. */
int64_t feed_began(const struct request *request);
/* Whether a reader has a tick still to come, and near, for a feed whose last rows were taken at `taken` on the boot
 * clock. */
bool feed_status_waits(const struct daemon *daemon, const struct request *request, int64_t taken);
/* ERROR_INCOMPLETE if a reader has failed, even one that has since been removed or restarted, or is about to. */
bool feed_status_check(const struct daemon *daemon, const struct request *request, struct error *error);
