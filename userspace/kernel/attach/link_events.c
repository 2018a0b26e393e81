#include "userspace/kernel/attach/link_events.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "userspace/kernel/attach/clsact_filter.h"
#include "userspace/kernel/attach/netlink.h"

/* Large enough for a host that starts hundreds of containers at once. */
enum { QUEUE_BYTES = 4 << 20 };

static bool join(int events, int group)
{
	return !setsockopt(events, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group);
}

int link_events_open(struct error *error)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	int events = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (events >= 0 && bind(events, (struct sockaddr *)&address, sizeof address) == 0) {
		setsockopt(events, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ QUEUE_BYTES }, sizeof(int));
		return events;
	}
	error_system(error, errno, "cannot follow changes to interfaces");
	if (events >= 0)
		close(events);
	return -1;
}

bool link_events_add(int events, bool addresses, bool filters, struct error *error)
{
	return ((!addresses || (join(events, RTNLGRP_IPV4_IFADDR) && join(events, RTNLGRP_IPV6_IFADDR) &&
				join(events, RTNLGRP_IPV4_ROUTE) && join(events, RTNLGRP_IPV6_ROUTE))) &&
		(!filters || join(events, RTNLGRP_TC))) ||
	       error_system(error, errno, "cannot follow changes to interfaces");
}

bool link_events_waiting(int events)
{
	return poll(&(struct pollfd){ .fd = events, .events = POLLIN }, 1, 0) != 0;
}

static bool read_message(const struct nlmsghdr *message, struct link_event *event)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct ifaddrmsg *address = mnl_nlmsg_get_payload(message);
	const struct tcmsg *filter = mnl_nlmsg_get_payload(message);

	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
	case RTM_DELLINK:
		/* A bridge sends RTM_DELLINK, in its own address family, for a port that merely leaves it. Wi-Fi
		 * drivers send an event for each scan, which is ignored. */
		*event =
			(struct link_event){ .kind = message->nlmsg_type == RTM_DELLINK && link->ifi_family == AF_UNSPEC
							     ? LINK_DEPARTED
							     : LINK_CHANGED,
					     .iface = iface_from_message(message) };
		return !netlink_attribute(message, sizeof *link, IFLA_WIRELESS);
	case RTM_NEWADDR:
	case RTM_DELADDR:
		*event = (struct link_event){ .kind = LINK_ADDRESS_CHANGED, .iface.index = address->ifa_index };
		return true;
	case RTM_NEWROUTE:
		*event = (struct link_event){ .kind = LINK_ADDRESS_CHANGED,
					      .iface.index = netlink_number(
						      netlink_attribute(message, sizeof(struct rtmsg), RTA_OIF)) };
		return true;
	case RTM_NEWTFILTER:
	case RTM_DELTFILTER:
	case RTM_NEWQDISC:
	case RTM_DELQDISC:
		*event = (struct link_event){ .kind = message->nlmsg_type == RTM_DELTFILTER &&
								      clsact_may_have_been_first(message)
							      ? LINK_FIRST_FILTER_REMOVED
							      : LINK_FILTERS_CHANGED,
					      .iface.index = (unsigned)filter->tcm_ifindex };
		return true;
	default:
		return false;
	}
}

/* Each event is one datagram. A long one is truncated, but the attributes that are needed come early. */
bool link_events_next(int events, struct link_event *event)
{
	union {
		struct nlmsghdr header;
		char room[16384];
	} message;
	ssize_t size;

	while ((size = recv(events, &message, sizeof message, 0)) >= 0) {
		message.header.nlmsg_len = (uint32_t)size;
		if ((size_t)size >= NLMSG_LENGTH(sizeof(struct ifinfomsg)) && read_message(&message.header, event))
			return true;
	}
	*event = (struct link_event){ .kind = LINK_EVENTS_LOST };
	return errno == ENOBUFS;
}
