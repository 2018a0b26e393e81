/* The file in the runtime folder that records the berths. A change to the host is put on record before it is made, so
 * whoever comes after a crash can undo it. */
#pragma once

#include "userspace/kernel/berth.h"
#include "userspace/kernel/hook.h"

struct ledger_entry {
	struct iface iface; /* as it was when last attached; the name is always there */
	struct berth_order order;
	uint64_t namespace; /* iface_namespace of whoever gave the order */
	uint64_t stamp;
	bool attached;               /* the order was carried out in full */
	bool made_promiscuous;       /* and so the flag is ours to clear */
	struct pinned_hook hooks[2]; /* in, out */
	unsigned refused_index;      /* the interface that could not be attached again, or 0 */
	int64_t retry_at;            /* on the boot clock */
	char reason[400];
};

struct ledger {
	const struct runtime *runtime;
	int lock;                   /* a descriptor, or a negative errno */
	struct ledger_entry *items; /* by name */
	size_t count;
};

/* Takes the lock and reads. Close it even if this fails: with the lock, it is then an empty ledger. */
bool ledger_open(struct ledger *ledger, const struct runtime *runtime, int patience_ms, struct error *error);
void ledger_close(struct ledger *ledger);
/* Replaces the file in one step. */
bool ledger_save(const struct ledger *ledger, struct error *error);

struct ledger_entry *ledger_find(const struct ledger *ledger, const char *name);
/* These two move other entries. */
struct ledger_entry *ledger_add(struct ledger *ledger, const char *name, struct error *error);
void ledger_remove(struct ledger *ledger, struct ledger_entry *entry);
