/* Whether a pass over `packets` can do without one interface, so that trouble on that one leaves its answers exact. */
#pragma once

#include "cql/plan/scan/physical.h"

/* True only if its filter is sure to refuse every packet of the interface with that name. */
bool scan_excludes_iface(const struct scan *scan, const char *name);
