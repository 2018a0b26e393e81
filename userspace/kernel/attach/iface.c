#include "userspace/kernel/attach/iface.h"

#include <errno.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/suggest.h"
#include "userspace/kernel/attach/netlink.h"
#include "userspace/kernel/attach/offloads.h"

enum {
	LONGEST_NAME = 127, /* for an alternative name: ALTIFNAMSIZ, less its NUL */
	NAMES_LISTED = 12,
};

static const struct {
	unsigned short type;
	const char *name;
} refused_types[] = {
	{ .type = ARPHRD_AX25, .name = "AX.25" },
	{ .type = ARPHRD_IEEE1394, .name = "FireWire" },
	{ .type = ARPHRD_INFINIBAND, .name = "InfiniBand" },
	{ .type = ARPHRD_SLIP, .name = "SLIP" },
	{ .type = ARPHRD_CAN, .name = "CAN" },
	{ .type = ARPHRD_IEEE80211, .name = "802.11" },
	{ .type = ARPHRD_IEEE80211_RADIOTAP, .name = "802.11 with radiotap" },
	{ .type = ARPHRD_IEEE802154, .name = "802.15.4" },
	{ .type = 824, .name = "netlink" }, /* ARPHRD_NETLINK, which glibc lacks */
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
		/* At tc ingress, a packet on an IPsec device still has the link header of the ESP packet that carried
		 * it. */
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
	struct suggest suggest = { .typed = name };
	char list[NAMES_LISTED * (IF_NAMESIZE + 2)] = "";
	size_t count = 0, used = 0;

	if (!all)
		return error_set(error, ERROR_RUNTIME, "no interface is named '%.200s'", name);
	for (; all[count].if_name; count++) {
		suggest_offer(&suggest, all[count].if_name);
		if (count < NAMES_LISTED)
			used += snprintf(list + used, sizeof list - used, "%s%s", count ? ", " : "",
					 all[count].if_name);
	}
	if (suggest.best)
		error_set(error, ERROR_RUNTIME, "no interface is named '%.200s'; did you mean '%s'?", name,
			  suggest.best);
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
	uint64_t packets[2]; /* received and sent: the first members of struct rtnl_link_stats64 */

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

	/* Whether the packet counts can be trusted. Hardware may report them seconds late, and a veth that is being
	 * deleted has lost its receive counts. */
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

size_t ifindex_lower_bound(const void *items, size_t count, size_t item_size, size_t index_offset, unsigned index)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		unsigned found;

		memcpy(&found, (const char *)items + middle * item_size + index_offset, sizeof found);
		if (found < index)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t place_of(const struct ifaces *all, unsigned index)
{
	return ifindex_lower_bound(all->items, all->count, sizeof *all->items, offsetof(struct iface, index), index);
}

struct iface *ifaces_find(const struct ifaces *all, unsigned index)
{
	size_t place = index ? place_of(all, index) : all->count;

	return place < all->count && all->items[place].index == index ? &all->items[place] : NULL;
}

static void note_master(struct ifaces *all, const struct iface *member)
{
	struct iface *master = ifaces_find(all, member->master);

	if (master)
		master->has_members = true;
}

bool ifaces_put(struct ifaces *all, const struct iface *iface)
{
	size_t place = place_of(all, iface->index);
	bool known = ifaces_find(all, iface->index);

	if (!known && all->count == all->room) {
		struct iface *items = reallocarray(all->items, 2 * all->room + 16, sizeof *items);

		if (!items)
			return false;
		all->items = items;
		all->room = 2 * all->room + 16;
	}

	bool has_members = known && all->items[place].has_members;

	if (!known)
		memmove(all->items + place + 1, all->items + place, (all->count++ - place) * sizeof *all->items);
	all->items[place] = *iface;
	all->items[place].has_members = has_members;
	note_master(all, iface);
	return true;
}

/* Adds one interface to the list or, if `index` is 0, all of them. */
static bool read_links(struct ifaces *all, unsigned index, struct error *error)
{
	struct netlink netlink;
	struct ifinfomsg *wanted =
		mnl_nlmsg_get_payload(netlink_request(&netlink, RTM_GETLINK, index ? 0 : NLM_F_DUMP, sizeof *wanted));
	bool room = true;

	wanted->ifi_index = (int)index;
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));) {
		struct iface iface = iface_from_message(reply);

		room = room && ifaces_put(all, &iface);
	}
	if (netlink.code && netlink.code != ENODEV)
		return error_system(error, netlink.code, "cannot list the interfaces");
	return room || error_no_memory(error);
}

bool ifaces_read(struct ifaces *all, struct error *error)
{
	*all = (struct ifaces){ 0 };

	bool good = read_links(all, 0, error);

	for (size_t i = 0; i < all->count; i++)
		note_master(all, &all->items[i]);
	return good;
}

bool ifaces_complete(struct ifaces *all, unsigned index, struct error *error)
{
	return !index || ifaces_find(all, index) || read_links(all, index, error);
}

static bool is_link_local(int family, const uint8_t *address)
{
	if (family == AF_INET)
		return (address[0] == 169 && address[1] == 254) || address[0] >> 4 == 0xe;
	return (address[0] == 0xfe && address[1] >> 6 == 2) || address[0] == 0xff;
}

static int find_route(unsigned index, int family, char text[ROUTE_TEXT_SIZE])
{
	static const uint8_t everything[sizeof(struct in6_addr)];
	struct netlink netlink;
	struct nlmsghdr *request = netlink_request(&netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
	struct rtmsg *wanted = mnl_nlmsg_get_payload(request);
	char address[INET6_ADDRSTRLEN];

	/* With strict checking the kernel filters the dump by interface, including multipath routes. */
	netlink.strict = true;
	*wanted = (struct rtmsg){ .rtm_family = (uint8_t)family, .rtm_type = RTN_UNICAST };
	mnl_attr_put_u32(request, RTA_OIF, index);
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));) {
		const struct rtmsg *route = mnl_nlmsg_get_payload(reply);
		const struct nlattr *prefix = netlink_attribute(reply, sizeof *route, RTA_DST);
		const uint8_t *bytes = prefix ? mnl_attr_get_payload(prefix) : everything;

		if (!*text && route->rtm_family == family && !is_link_local(family, bytes))
			snprintf(text, ROUTE_TEXT_SIZE, "%s/%u", inet_ntop(family, bytes, address, sizeof address),
				 route->rtm_dst_len);
	}
	return netlink.code;
}

int iface_route(unsigned index, char text[ROUTE_TEXT_SIZE])
{
	*text = '\0';

	int code = find_route(index, AF_INET, text);

	return code ? code : find_route(index, AF_INET6, text);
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

		if (about->ifa_index == index && address && !*text &&
		    (about->ifa_family == AF_INET || about->ifa_family == AF_INET6) &&
		    !is_link_local(about->ifa_family, mnl_attr_get_payload(address)))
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
