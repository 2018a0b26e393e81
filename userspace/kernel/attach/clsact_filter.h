/* tc filters, for kernels without tcx. The kernel keeps no owner for a filter or a qdisc, so a filter's name says
 * that it is ours and whether we made its qdisc, and a lease says that its run is still alive. The loader's
 * filters are standing ones: they have no lease, and are never swept. */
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
	unsigned stale; /* of those, ours with no lease */
};

/* Where a filter stands on its side. */
struct clsact_position {
	bool present;
	unsigned blocker_priority; /* of the first filter before it that is not some pktql's, or 0 */
	char blocker_kind[16];
	bool stuck; /* no filter of ours can go before that one */
};

uint32_t clsact_new_handle(void);
/* Names a new filter, and returns a descriptor that keeps other runs from sweeping it while it is open, or -1. */
int clsact_lease(const struct iface *iface, bool egress, struct clsact_filter *filter, struct error *error);
/* Drains the interface's stale filters, makes the qdisc if there is none, and adds the filter ahead of the others, or
 * says that it could not be first. */
bool clsact_add(const struct iface *iface, const struct clsact_filter *filter, int program, struct notices *notices,
		struct error *error);
/* These two return an errno, or 0. The second swaps the filter's program in one step. */
int clsact_check(const struct clsact_filter *filter, struct clsact_position *position);
int clsact_replace(const struct clsact_filter *filter, int program);
/* Drains too. The qdisc goes with its last filter, if we made it. */
void clsact_remove(const struct clsact_filter *filter);

/* For an RTM_DELTFILTER: whether that filter may have run before one of ours that had the first priority. */
bool clsact_may_have_been_first(const struct nlmsghdr *event);

/* Changes nothing. */
bool clsact_survey(const struct iface *iface, struct clsact_survey *survey, struct error *error);
