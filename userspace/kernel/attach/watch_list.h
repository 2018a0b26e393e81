/* The interfaces that are watched, each followed by its name through every change to the host.
 *
 * A one-off query has a list of its own, whose hooks end with the process. The loader and the daemon share one, whose
 * hooks are pinned: the loader gives the orders, the daemon keeps them carried out, and each works under a lock in the
 * runtime folder. */
#pragma once

#include "userspace/kernel/attach/iface_history.h"
#include "userspace/kernel/attach/iface_selection.h"
#include "userspace/kernel/attach/iface_status.h"

struct watch_list;

/* With no runtime, it is a one-off query's. With no keeper, it is the loader's. With a keeper it needs a `history`,
 * which is told the names of the interfaces. */
struct watch_list *watch_list_open(const struct bpffs *bpffs, struct prog_array_owner *keeper,
				   struct iface_history *history, struct notices *notices, struct error *error);
/* Takes off the hooks that are not pinned. Takes NULL too. */
void watch_list_close(struct watch_list *list);

struct watch_order {
	const char *const *names; /* ANY_IFACE among them */
	size_t count;
	struct attach_options options;
	bool may_be_missing; /* an interface that does not exist is attached when it does */
};

/* Fails as watch_list_add would for a name that does not exist, and touches nothing. */
bool watch_order_check(const struct watch_order *order, struct error *error);
/* Adds these or changes their options, touching only the hooks that differ. A name that does not exist fails the whole
 * order. After any other failure the earlier names stay attached, and the one that failed has its old options. Of two
 * that would count frames twice, only the one to keep is attached, and the order fails. */
bool watch_list_add(struct watch_list *list, const struct watch_order *order, struct error *error);
/* With a NULL name, all of them. A name that is not on the list is only a notice. */
bool watch_list_remove(struct watch_list *list, const char *name, struct error *error);
/* For the loader: looks at how things stand, and changes nothing. */
bool watch_list_survey(struct watch_list *list, struct error *error);

/* Readable when watch_list_update has something to look at. tcx gives no such sign, so call it at every switch too. */
int watch_list_descriptor(const struct watch_list *list);
/* On the boot clock. Until then, leave the descriptor alone, so that a storm of news takes only a part of the time. */
int64_t watch_list_rested_at(const struct watch_list *list);
/* Follows what has changed. If nothing has, it takes microseconds for each interface, and no lock. With `busy` set, the
 * loader holds the lock and nothing was done: ask again soon. */
bool watch_list_update(struct watch_list *list, bool *busy, struct error *error);

/* What the hooks mean for the answers. */
struct watch_summary {
	uint64_t hash;        /* odd, and new whenever packets may have been missed; 0 if nothing is attached */
	unsigned prog_arrays; /* that the hooks use, a bit for each prog_array_number */
	bool waiting;         /* more hooks may come by themselves */
	bool overflows;       /* `any` has more interfaces than there is room for */
	/* Frames may be hidden by another program, or counted twice; or were, since watch_list_acknowledge. */
	bool miscounted;
	char stripping[IF_NAMESIZE]; /* an interface that strips VLAN tags before its XDP hook sees them, or "" */
};

/* Both are as of the last call above that succeeded. */
const struct watch_summary *watch_list_summary(const struct watch_list *list);
/* The daemon's leave out the order for `any`, and the interfaces that it passes over. */
const struct iface_statuses *watch_list_statuses(const struct watch_list *list);
/* After watch_list_add: says what an operator should know of the interfaces. */
void watch_list_advise(const struct watch_list *list);
/* The windows up to now have been marked. */
void watch_list_acknowledge(struct watch_list *list);
