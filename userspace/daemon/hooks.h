/* What the daemon knows of the loader's hooks. */
#pragma once

#include "userspace/kernel/attach/watch_list.h"

struct hooks {
	struct iface_history history;
	struct watch_list *list;
	/* From the list, as of its last update. */
	struct iface_statuses statuses;
	uint64_t hash;         /* of what is attached; 0 if nothing is */
	const char *stripping; /* an interface that strips VLAN tags before its XDP hook sees them, or NULL */
};

bool hooks_open(struct hooks *hooks, const struct bpffs *bpffs, struct prog_array_owner *prog_array_owner,
		struct notices *notices, struct error *error);
void hooks_free(struct hooks *hooks);

/* As watch_list_update. */
bool hooks_refresh(struct hooks *hooks, bool *busy, struct error *error);
