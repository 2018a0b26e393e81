/* One interface of a watch list, as `status` and the metrics show it. */
#pragma once

#include "userspace/kernel/attachment.h"

struct berth {
	struct iface iface; /* only its name, while it is not attached */
	struct attach_options options;
	bool attached, left_out;
	char hooks[64];                      /* "native XDP, tcx egress" */
	char reason[ATTACHMENT_REASON_SIZE]; /* why it is not attached, or what its operator should know; or "" */
};

struct berths {
	struct berth *items; /* by name */
	size_t count;
};
