/* The kernel's news of interfaces, their addresses, routes and their tc filters. Listening takes no lock. */
#pragma once

#include "userspace/kernel/attach/iface.h"

struct link_event {
	enum {
		LINK_CHANGED,
		LINK_DEPARTED,        /* deleted, or moved to another namespace; it may be back by now */
		LINK_ADDRESS_CHANGED, /* or a route was added. One with several next hops has no index. */
		LINK_FILTERS_CHANGED,
		LINK_FIRST_FILTER_REMOVED, /* another program's, which may have run before ours */
		LINK_EVENTS_LOST,
	} kind;
	struct iface iface; /* all of it for the first two kinds, and only its index for the next three */
};

/* A descriptor that is readable while there is news, or -1. At first it hears only of interfaces. */
int link_events_open(struct error *error);
/* Starts to hear of these too. Routes come with addresses. */
bool link_events_add(int events, bool addresses, bool filters, struct error *error);
bool link_events_waiting(int events);
/* False when there is no more. Never waits. */
bool link_events_next(int events, struct link_event *event);
