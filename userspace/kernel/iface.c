#include "userspace/kernel/iface.h"

#include <errno.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/nearest.h"
#include "userspace/kernel/netlink.h"
#include "userspace/kernel/offloads.h"

enum {
	LONGEST_NAME = 127, /* an alternative one: ALTIFNAMSIZ, less its NUL */
	NAMES_LISTED = 12,
};

static const struct {
	unsigned short type;
	const char *name;
} refused_types[] = {
	{ ARPHRD_AX25, "AX.25" },
	{ ARPHRD_IEEE1394, "FireWire" },
	{ ARPHRD_INFINIBAND, "InfiniBand" },
	{ ARPHRD_SLIP, "SLIP" },
	{ ARPHRD_CAN, "CAN" },
	{ ARPHRD_IEEE80211, "802.11" },
	{ ARPHRD_IEEE80211_RADIOTAP, "802.11 with radiotap" },
	{ ARPHRD_IEEE802154, "802.15.4" },
	{ 824, "netlink" }, /* ARPHRD_NETLINK, likewise */
};

static bool is_ipsec(const struct iface *iface)
{
	return !strcmp(iface->kind, "xfrm") || !strcmp(iface->kind, "vti") || !strcmp(iface->kind, "vti6");
}

bool iface_read_link_type(struct iface *iface, struct error *error)
{
	enum { ARPHRD_IP6GRE = 823 }; /* which glibc lacks */
	const char *name = "unknown";

	switch (iface->type) {
	case ARPHRD_ETHER:
	case ARPHRD_LOOPBACK:
		iface->link = LINK_ETHERNET;
		return true;
	case ARPHRD_IPGRE:
	case ARPHRD_IP6GRE:
		iface->link = LINK_TUNNEL;
		return true;
	case ARPHRD_NONE:
	case ARPHRD_RAWIP:
	case ARPHRD_PPP:
	case ARPHRD_TUNNEL:
	case ARPHRD_TUNNEL6:
	case ARPHRD_SIT:
		/* At tc ingress an IPsec device's packet still has the link header of the one that brought it. */
		iface->link = is_ipsec(iface) ? LINK_TUNNEL : LINK_IP;
		return true;
	}
	for (size_t i = 0; i < sizeof refused_types / sizeof *refused_types; i++)
		if (refused_types[i].type == iface->type)
			name = refused_types[i].name;
	return error_set(error, ERROR_RUNTIME,
			 "%s has an unsupported link type, %s (%u); only Ethernet, loopback and plain IP interfaces "
			 "can be watched",
			 iface->name, name, iface->type);
}

static bool report_missing(const char *name, struct error *error)
{
	struct if_nameindex *all = if_nameindex();
	struct nearest nearest = { .typed = name };
	char list[NAMES_LISTED * (IF_NAMESIZE + 2)] = "";
	size_t count = 0, used = 0;

	if (!all)
		return error_set(error, ERROR_RUNTIME, "no interface is named '%.200s'", name);
	for (; all[count].if_name; count++) {
		nearest_offer(&nearest, all[count].if_name);
		if (count < NAMES_LISTED)
			used += snprintf(list + used, sizeof list - used, "%s%s", count ? ", " : "",
					 all[count].if_name);
	}
	if (nearest.best)
		error_set(error, ERROR_RUNTIME, "no interface is named '%.200s'; did you mean '%s'?", name,
			  nearest.best);
	else
		error_set(error, ERROR_RUNTIME, "no interface is named '%.200s'; this host has %s%s", name, list,
			  count > NAMES_LISTED ? " and more (see 'ip link')" : "");
	if_freenameindex(all);
	return false;
}

static const struct nlattr *link_attribute(const struct nlmsghdr *reply, uint16_t type)
{
	return netlink_attribute(reply, sizeof(struct ifinfomsg), type);
}

static bool has_carried_nothing(const struct nlattr *statistics)
{
	uint64_t packets[2]; /* received and sent, with which struct rtnl_link_stats64 starts */

	if (!statistics || mnl_attr_get_payload_len(statistics) < sizeof packets)
		return false;
	memcpy(packets, mnl_attr_get_payload(statistics), sizeof packets);
	return !packets[0] && !packets[1];
}

struct iface iface_from_message(const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *xdp = link_attribute(message, IFLA_XDP);
	unsigned native = netlink_number(netlink_nested(xdp, IFLA_XDP_DRV_PROG_ID));
	struct iface iface = {
		.index = link->ifi_index,
		.master = netlink_number(link_attribute(message, IFLA_MASTER)),
		.linked_elsewhere = link_attribute(message, IFLA_LINK_NETNSID),
		.type = link->ifi_type,
		.loopback = link->ifi_flags & IFF_LOOPBACK,
		/* IFF_PROMISC shows only what `ip link` set, not what a bridge or a capture holds. */
		.promiscuous = netlink_number(link_attribute(message, IFLA_PROMISCUITY)) > 0,
		.promiscuous_flag = link->ifi_flags & IFF_PROMISC,
		.up = link->ifi_flags & IFF_UP,
		.mtu = netlink_number(link_attribute(message, IFLA_MTU)),
		.xdp_program = native ? native : netlink_number(netlink_nested(xdp, IFLA_XDP_SKB_PROG_ID)),
	};

	if (!iface.linked_elsewhere)
		iface.linked = netlink_number(link_attribute(message, IFLA_LINK));
	snprintf(iface.name, sizeof iface.name, "%s", netlink_text(link_attribute(message, IFLA_IFNAME)));
	snprintf(iface.kind, sizeof iface.kind, "%s",
		 netlink_text(netlink_nested(link_attribute(message, IFLA_LINKINFO), IFLA_INFO_KIND)));

	/* Hardware may report its counts seconds late, and a veth that is being deleted has lost those of what it
	 * received. */
	bool counts_hold = message->nlmsg_type == RTM_DELLINK
				   ? !netlink_number(link_attribute(message, IFLA_CARRIER_UP_COUNT))
				   : *iface.kind || !iface.up;

	iface.unused = counts_hold && has_carried_nothing(link_attribute(message, IFLA_STATS64));
	return iface;
}

bool iface_find(const char *name, struct iface *iface, struct error *error)
{
	struct netlink netlink;

	if (!*name || strlen(name) > LONGEST_NAME)
		return report_missing(name, error);

	/* A lookup by alternative name finds main names too. */
	mnl_attr_put_strz(netlink_request(&netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg)), IFLA_ALT_IFNAME, name);
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));)
		*iface = iface_from_message(reply);
	if (netlink.code == ENODEV)
		return report_missing(name, error);
	if (netlink.code)
		return error_set(error, ERROR_RUNTIME, "cannot look up interface '%s': %s", name, netlink.reason);
	return iface_read_link_type(iface, error) && offloads_read(iface, error);
}

static int compare_indexes(const void *a, const void *b)
{
	unsigned first = ((const struct iface *)a)->index, second = ((const struct iface *)b)->index;

	return (first > second) - (first < second);
}

/* Returns an errno, or 0: EINTR if the list changed while it was read. */
static int dump(struct ifaces *all)
{
	struct netlink netlink;
	size_t room = 0;
	int code = 0;

	all->count = 0;
	netlink_request(&netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));) {
		struct iface *items = all->items;

		if (!code && all->count == room)
			items = reallocarray(items, room = 2 * room + 16, sizeof *items);
		if (!code && !items)
			code = ENOMEM;
		if (code)
			continue;
		all->items = items;
		all->items[all->count++] = iface_from_message(reply);
		code = reply->nlmsg_flags & NLM_F_DUMP_INTR ? EINTR : 0;
	}
	return code ? code : netlink.code;
}

bool ifaces_read(struct ifaces *all, struct error *error)
{
	enum { TRIES = 20 };
	int code = EINTR;

	*all = (struct ifaces){ 0 };
	for (int tried = 0; code == EINTR && tried < TRIES; tried++)
		code = dump(all);
	if (code || !all->count) {
		all->count = 0;
		return error_system(error, code ? code : ENODEV, "cannot list the interfaces");
	}
	qsort(all->items, all->count, sizeof *all->items, compare_indexes);
	for (size_t i = 0; i < all->count; i++) {
		struct iface *master = ifaces_find(all, all->items[i].master);

		if (master)
			master->has_members = true;
	}
	return true;
}

struct iface *ifaces_find(const struct ifaces *all, unsigned index)
{
	return index && all->count ? bsearch(&(struct iface){ .index = index }, all->items, all->count,
					     sizeof *all->items, compare_indexes)
				   : NULL;
}

int iface_routable_address(unsigned index, char text[INET6_ADDRSTRLEN])
{
	struct netlink netlink;

	*text = '\0';
	netlink_request(&netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));) {
		const struct ifaddrmsg *about = mnl_nlmsg_get_payload(reply);
		const struct nlattr *local = netlink_attribute(reply, sizeof *about, IFA_LOCAL);
		const struct nlattr *address = local ? local : netlink_attribute(reply, sizeof *about, IFA_ADDRESS);

		/* An IPv4 address has whatever scope it was given, and is used all the same. */
		if (about->ifa_index == index && address && !*text &&
		    (about->ifa_family == AF_INET
			     ? memcmp(mnl_attr_get_payload(address), (uint8_t[]){ 169, 254 }, 2) != 0
			     : about->ifa_scope < RT_SCOPE_LINK))
			inet_ntop(about->ifa_family, mnl_attr_get_payload(address), text, INET6_ADDRSTRLEN);
	}
	return netlink.code;
}

int iface_hold_promiscuous(const struct iface *iface, struct error *error)
{
	struct packet_mreq membership = { .mr_ifindex = (int)iface->index, .mr_type = PACKET_MR_PROMISC };
	/* With no protocol the socket receives nothing, and so costs nothing per packet. */
	int holder = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

	if (holder >= 0 && setsockopt(holder, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership, sizeof membership) == 0)
		return holder;
	if (errno == EPERM)
		error_set(error, ERROR_UNAVAILABLE, "making %s promiscuous needs CAP_NET_RAW; run with sudo",
			  iface->name);
	else
		error_system(error, errno, "cannot make %s promiscuous", iface->name);
	if (holder >= 0)
		close(holder);
	return -1;
}

int iface_set_promiscuous_flag(unsigned index, bool on)
{
	struct netlink netlink;
	struct ifinfomsg *link = mnl_nlmsg_get_payload(netlink_request(&netlink, RTM_SETLINK, 0, sizeof *link));

	*link = (struct ifinfomsg){ .ifi_index = (int)index,
				    .ifi_flags = on ? IFF_PROMISC : 0,
				    .ifi_change = IFF_PROMISC };
	return netlink_run(&netlink);
}

uint64_t iface_namespace(void)
{
	uint64_t cookie = 0;
	int any = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (any >= 0) {
		getsockopt(any, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof cookie });
		close(any);
	}
	return cookie;
}
