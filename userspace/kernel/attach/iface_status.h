/* One interface of a watch list, as `status` and the metrics show it. */
#pragma once

#include "userspace/kernel/attach/attachment.h"

struct iface_status {
	struct iface iface; /* only its name is valid while it is not attached */
	struct attach_options options;
	bool attached, left_out;
	bool uncounted;                      /* it exists, and not all of its frames are counted */
	bool misnamed;                       /* it is left out, and its frames are counted under the name of another */
	char hooks[64];                      /* "native XDP, tcx egress" */
	char reason[ATTACHMENT_REASON_SIZE]; /* why it is not attached, or what its operator should know; or "" */
};

struct iface_statuses {
	struct iface_status *items; /* sorted by name */
	size_t count;
};
