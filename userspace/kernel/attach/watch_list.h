/* The interfaces that are being watched. Each is tracked by name, through every change to the host.
 *
 * A one-off query has its own list, whose hooks end with the process. The loader and the daemon share a list whose
 * hooks are pinned: the loader adds and removes interfaces, and the daemon keeps them attached. Each works under a lock
 * in the runtime folder. */
#pragma once

#include "cql/emit/kernel_structs.h"
#include "userspace/kernel/attach/iface_history.h"
#include "userspace/kernel/attach/iface_selection.h"
#include "userspace/kernel/attach/iface_status.h"

struct watch_list;

/* A one-off query passes no `bpffs`, and the loader passes no `array_owner`. With an `array_owner` a `history` is
 * needed too, in which the names of the interfaces are recorded. */
struct watch_list *watch_list_open(const struct bpffs *bpffs, struct prog_array_owner *array_owner,
				   struct iface_history *history, struct notices *notices, struct error *error);
/* Detaches the hooks that are not pinned. Takes NULL too. */
void watch_list_close(struct watch_list *list);

/* What generated programs can read of this kernel's structs. The list has that, since its stubs need the kernel's BTF
 * too. After a failure it is nothing, which only makes them slower; the list's next use reports the cause. */
struct kernel_structs watch_list_kernel_structs(struct watch_list *list);

struct watch_request {
	const char *const *names; /* may include ANY_IFACE */
	size_t count;
	struct attach_options options;
	bool may_be_missing; /* an interface that does not exist is attached when it appears */
};

/* Fails as watch_list_add would for a name that does not exist, and touches nothing. */
bool watch_request_check(const struct watch_request *request, struct error *error);
/* Adds the interfaces or changes their options, touching only the hooks that differ. A name that does not exist fails
 * the whole request. After any other failure the earlier names stay attached, and the one that failed keeps its old
 * options. If two would count the same frames, only the one that sees more is attached, and the request fails. */
bool watch_list_add(struct watch_list *list, const struct watch_request *request, struct error *error);
/* A NULL name removes all interfaces. A name that is not on the list gives only a notice. */
bool watch_list_remove(struct watch_list *list, const char *name, struct error *error);
/* For the loader: refreshes the statuses, and changes nothing on the host. */
bool watch_list_survey(struct watch_list *list, struct error *error);

/* A descriptor that is readable when watch_list_update has events to handle. tcx sends no events, so call that at every
 * switch too. */
int watch_list_descriptor(const struct watch_list *list);
/* The boot time until which the descriptor should not be polled, so that a storm of events takes at most a quarter of
 * the time. */
int64_t watch_list_rested_at(const struct watch_list *list);
/* Handles whatever has changed. If nothing has, it takes microseconds for each interface, and no lock. If it sets
 * `busy`, the loader holds the lock and nothing was done: call it again soon. */
bool watch_list_update(struct watch_list *list, bool *busy, struct error *error);

/* What the hooks mean for the answers. */
struct watch_summary {
	uint64_t hash; /* changes whenever packets may have been missed; 0 if nothing is attached, and otherwise odd */
	unsigned prog_arrays; /* the arrays that the hooks use, a bit for each prog_array_number */
	bool waiting;         /* more hooks may be attached without a new request */
	bool overflows;       /* `any` has more interfaces than there is room for */
	/* Frames may be hidden by another program or counted twice, now or at some time since
	 * watch_list_acknowledge. */
	bool miscounted;
	char stripping[IF_NAMESIZE]; /* an interface that strips VLAN tags before its XDP hook sees them, or "" */
};

/* The summary and the statuses are as of the last successful call above. */
const struct watch_summary *watch_list_summary(const struct watch_list *list);
/* The daemon's list omits the entry for `any` itself, and the interfaces that `any` leaves out. */
const struct iface_statuses *watch_list_statuses(const struct watch_list *list);
/* After watch_list_add: gives notices of what the operator should know about the interfaces. */
void watch_list_advise(const struct watch_list *list);
/* Call it once the windows so far have been marked for `miscounted`. */
void watch_list_acknowledge(struct watch_list *list);
