/* Adds, checks and removes tc filters over netlink. The kernel records no owner for a filter or a qdisc. So a filter's
 * name says that it is ours and whether we made its qdisc, and a lease says that its process is still alive. A filter
 * whose lease has gone is stale, and any pktql removes it. The loader's filters are persistent: they need no lease. */
#pragma once

#include "userspace/kernel/attach/iface.h"

struct clsact_filter {
	unsigned ifindex;
	bool egress;
	uint32_t handle; /* random, so that it names one filter on the interface */
	bool persistent;
};

/* What an interface's ingress or clsact qdisc holds. */
struct clsact_survey {
	enum { CLSACT_NONE, CLSACT_BOTH_SIDES, CLSACT_INGRESS_ONLY } qdisc;
	bool qdisc_ours;
	unsigned filters;
	unsigned stale; /* those of our filters whose lease has gone */
};

/* Where a filter runs among those on its side of the interface. */
struct clsact_position {
	bool present;
	unsigned blocker_priority; /* of the first filter before it that is not some pktql's, or 0 */
	char blocker_kind[16];
	bool stuck; /* no filter of ours can go before that one */
};

uint32_t clsact_new_handle(void);
/* Chooses a handle for a new filter, and takes its lease. Returns a descriptor that holds the lease while it is open,
 * or -1. */
int clsact_lease(const struct iface *iface, bool egress, struct clsact_filter *filter, struct error *error);
/* Removes the interface's stale filters, makes the qdisc if there is none, and adds the filter ahead of the others.
 * Gives a notice if it could not be first. */
bool clsact_add(const struct iface *iface, const struct clsact_filter *filter, int program, struct notices *notices,
		struct error *error);
/* These two return an errno, or 0. clsact_replace swaps the filter's program atomically. */
int clsact_check(const struct clsact_filter *filter, struct clsact_position *position);
int clsact_replace(const struct clsact_filter *filter, int program);
/* Also removes stale filters, and the qdisc if we made it and it is now empty. */
void clsact_remove(const struct clsact_filter *filter);

/* For an RTM_DELTFILTER event: whether the deleted filter may have run before a filter of ours at priority 1. */
bool clsact_may_have_been_first(const struct nlmsghdr *event);

/* Changes nothing. */
bool clsact_survey(const struct iface *iface, struct clsact_survey *survey, struct error *error);
