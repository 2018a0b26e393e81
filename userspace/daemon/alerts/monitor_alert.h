/* The built-in alert `monitor`, which fires for each alert that is blind, and resolves when that sees again. It has no
 * query, and is stored as any other alert is. */
#pragma once

#include "userspace/daemon/queries/registry.h"

/* Once a switch, before the batch is sealed. `watched` is whether any interface was watched. */
bool monitor_alert_review(struct registry *registry, bool watched, struct error *error);
/* Why an alert is blind, for people; or NULL if it is not. */
const char *monitor_alert_reason(const struct standing *alert);

extern const struct heading monitor_alert_heading;
