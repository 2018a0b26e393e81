/* Maps the interface indexes in the kernel tables to names. Counts stay in the tables for a while after their interface
 * has gone, so names are kept after that too. */
#pragma once

#include "cql/exec/scan/unpack.h"
#include "userspace/kernel/attach/iface.h"

/* Four times as many as can be watched at once. When it is full, the least recently noted name is dropped. */
enum { IFACE_HISTORY_LIMIT = 4096 };

struct iface_history {
	struct iface_names names;
	uint64_t notes;
	size_t count;
	struct iface_name {
		unsigned index;
		uint64_t noted;
		char name[IF_NAMESIZE];
	} items[IFACE_HISTORY_LIMIT]; /* sorted by index */
};

void iface_history_start(struct iface_history *history);
void iface_history_note(struct iface_history *history, unsigned index, const char *name);
