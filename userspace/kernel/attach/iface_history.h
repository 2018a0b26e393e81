/* The names behind the interface indexes that programs count under. Counts stay in the tables for a while after their
 * interface has gone, so its name is kept too. */
#pragma once

#include "cql/exec/scan/unpack.h"
#include "userspace/kernel/attach/iface.h"

/* Four times as many as can be watched at once. The one that was noted longest ago gives way. */
enum { IFACE_HISTORY_LIMIT = 4096 };

struct iface_history {
	struct iface_names names;
	uint64_t notes;
	size_t count;
	struct iface_name {
		unsigned index;
		uint64_t noted;
		char name[IF_NAMESIZE];
	} items[IFACE_HISTORY_LIMIT]; /* by index */
};

void iface_history_start(struct iface_history *history);
void iface_history_note(struct iface_history *history, unsigned index, const char *name);
