/* Whether a scan ignores an interface, so that lost packets on that one leave its answers exact. */
#pragma once

#include "cql/plan/scan/pushdown.h"

/* True only if its filter is sure to refuse every packet of the interface with that name. */
bool scan_excludes_iface(const struct scan *scan, const char *name);
