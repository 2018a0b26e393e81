/* The kernel's netlink events about interfaces, addresses, routes and tc filters. Listening does not take the RTNL
 * lock. */
#pragma once

#include "userspace/kernel/attach/iface.h"

struct link_event {
	enum {
		LINK_CHANGED,
		LINK_DEPARTED,        /* deleted, or moved to another namespace; it may be back by now */
		LINK_ADDRESS_CHANGED, /* or a route was added; the index is 0 for a multipath route */
		LINK_FILTERS_CHANGED,
		LINK_FIRST_FILTER_REMOVED, /* another program's filter, which may have run before ours */
		LINK_EVENTS_LOST,
	} kind;
	struct iface iface; /* complete for the first two kinds; only the index for the next three */
};

/* Subscribes to interface events. Returns a descriptor that is readable while some are waiting, or -1. */
int link_events_open(struct error *error);
/* Also subscribes to address and route events, to filter events, or to both. */
bool link_events_add(int events, bool addresses, bool filters, struct error *error);
bool link_events_waiting(int events);
/* False when there is no more. Never waits. */
bool link_events_next(int events, struct link_event *event);
