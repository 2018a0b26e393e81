#include "userspace/kernel/iface.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cql/types/nearest.h"
#include "userspace/kernel/netlink.h"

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

static bool find_link(struct iface *iface, unsigned short type, struct error *error)
{
	const char *name = "unknown";

	switch (type) {
	case ARPHRD_ETHER:
	case ARPHRD_LOOPBACK:
		iface->link = LINK_ETHERNET;
		return true;
	case ARPHRD_NONE:
	case ARPHRD_RAWIP:
	case ARPHRD_PPP:
	case ARPHRD_TUNNEL:
	case ARPHRD_TUNNEL6:
	case ARPHRD_SIT:
		iface->link = LINK_IP;
		return true;
	}
	for (size_t i = 0; i < sizeof refused_types / sizeof *refused_types; i++)
		if (refused_types[i].type == type)
			name = refused_types[i].name;
	return error_set(error, ERROR_RUNTIME,
			 "%s has an unsupported link type, %s (%u); only Ethernet, loopback and plain IP interfaces "
			 "can be watched",
			 iface->name, name, type);
}

/* These say that they carry plain IP, but at tc ingress a packet still has the link header of the one that brought it.
 */
static bool is_ipsec(const char *kind)
{
	return strcmp(kind, "xfrm") == 0 || strcmp(kind, "vti") == 0 || strcmp(kind, "vti6") == 0;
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
	if (strcmp(name, "any") == 0)
		error_set(error, ERROR_RUNTIME, "no interface is named 'any'; give -i once for each of %s%s", list,
			  count > NAMES_LISTED ? "..." : "");
	else if (nearest.best)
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

static const char *kind_of(const struct nlmsghdr *reply)
{
	return netlink_text(netlink_nested(link_attribute(reply, IFLA_LINKINFO), IFLA_INFO_KIND));
}

/* Returns the ARPHRD type. */
static unsigned short read_link(const struct nlmsghdr *reply, struct iface *iface)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(reply);
	const struct nlattr *xdp = link_attribute(reply, IFLA_XDP);
	unsigned native = netlink_number(netlink_nested(xdp, IFLA_XDP_DRV_PROG_ID));

	*iface = (struct iface){
		.index = link->ifi_index,
		.master = netlink_number(link_attribute(reply, IFLA_MASTER)),
		.loopback = link->ifi_flags & IFF_LOOPBACK,
		/* IFF_PROMISC shows only what `ip link` set, not what a bridge or a capture holds. */
		.promiscuous = netlink_number(link_attribute(reply, IFLA_PROMISCUITY)) > 0,
		.promiscuous_flag = link->ifi_flags & IFF_PROMISC,
		.up = link->ifi_flags & IFF_UP,
		.mtu = netlink_number(link_attribute(reply, IFLA_MTU)),
		.xdp_program = native ? native : netlink_number(netlink_nested(xdp, IFLA_XDP_SKB_PROG_ID)),
	};
	snprintf(iface->name, sizeof iface->name, "%s", netlink_text(link_attribute(reply, IFLA_IFNAME)));
	return link->ifi_type;
}

/* The flags tell only of 802.1Q tags. This feature has no flag, and only its name is fixed. Returns an errno, or 0. */
static int read_service_tags(int control, struct ifreq request, bool *stripped)
{
	enum { MOST = 256 }; /* there are 64 */
	union {
		struct ethtool_sset_info set;
		uint32_t words[sizeof(struct ethtool_sset_info) / sizeof(uint32_t) + 1];
	} count = { .set = { ETHTOOL_GSSET_INFO, .sset_mask = 1 << ETH_SS_FEATURES } };
	union {
		struct ethtool_gstrings set;
		char room[sizeof(struct ethtool_gstrings) + (size_t)MOST * ETH_GSTRING_LEN];
	} names = { .set = { ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES } };
	union {
		struct ethtool_gfeatures set;
		char room[sizeof(struct ethtool_gfeatures) + MOST / 32 * sizeof(struct ethtool_get_features_block)];
	} features = { .set = { ETHTOOL_GFEATURES, .size = MOST / 32 } };
	char *questions[] = { (char *)&count, names.room, features.room };

	for (size_t i = 0; i < sizeof questions / sizeof *questions; i++) {
		request.ifr_data = questions[i];
		if (ioctl(control, SIOCETHTOOL, &request) < 0)
			return errno;
		if (count.set.data[0] > MOST) /* the kernel would write all the names */
			return EOVERFLOW;
	}
	for (size_t i = 0; i < names.set.len; i++)
		if (strncmp((const char *)names.set.data + i * ETH_GSTRING_LEN, "rx-vlan-stag-hw-parse",
			    ETH_GSTRING_LEN) == 0)
			*stripped = features.set.features[i / 32].active >> i % 32 & 1;
	return 0;
}

static bool read_offloads(struct iface *iface, struct error *error)
{
	struct ethtool_value flags = { .cmd = ETHTOOL_GFLAGS };
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = (char *)&flags };
	int control = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	memcpy(request.ifr_name, iface->name, sizeof request.ifr_name);

	int code = control < 0 || ioctl(control, SIOCETHTOOL, &request) < 0 ? errno : 0;

	if (!code) {
		iface->strips_vlan = flags.data & ETH_FLAG_RXVLAN;
		iface->lro = flags.data & ETH_FLAG_LRO;
		request.ifr_data = (char *)&driver;
		/* Loopback has no driver to name. */
		snprintf(iface->driver, sizeof iface->driver, "%s",
			 ioctl(control, SIOCETHTOOL, &request) == 0 ? driver.driver
			 : iface->loopback                          ? "loopback"
								    : "unnamed");
	}
	/* A veth has that feature on, and does nothing with it. */
	if (!code && !iface->strips_vlan && strcmp(iface->driver, "veth") != 0)
		code = read_service_tags(control, request, &iface->strips_vlan);
	if (control >= 0)
		close(control);
	return !code || error_system(error, code, "cannot read the offload settings of %s", iface->name);
}

bool iface_find(const char *name, struct iface *iface, struct error *error)
{
	struct netlink netlink;
	unsigned short type = ARPHRD_VOID;
	bool ipsec = false;

	if (!*name || strlen(name) > LONGEST_NAME)
		return report_missing(name, error);

	/* A lookup by alternative name finds main names too. */
	mnl_attr_put_strz(netlink_request(&netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg)), IFLA_ALT_IFNAME, name);
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));) {
		type = read_link(reply, iface);
		ipsec = is_ipsec(kind_of(reply));
	}
	if (netlink.code == ENODEV)
		return report_missing(name, error);
	if (netlink.code)
		return error_set(error, ERROR_RUNTIME, "cannot look up interface '%s': %s", name, netlink.reason);
	if (ipsec)
		return error_set(error, ERROR_RUNTIME,
				 "%s has an unsupported link type, IPsec, where the kernel leaves an outer header on "
				 "what arrives; "
				 "watch the interfaces that its traffic enters and leaves by",
				 iface->name);
	return find_link(iface, type, error) && read_offloads(iface, error);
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

bool iface_has_vlans(const struct iface *iface)
{
	struct netlink netlink;
	bool found = false;

	netlink_request(&netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	for (const struct nlmsghdr *reply; (reply = netlink_next(&netlink));) {
		found |= strcmp(kind_of(reply), "vlan") == 0 && !link_attribute(reply, IFLA_LINK_NETNSID) &&
			 netlink_number(link_attribute(reply, IFLA_LINK)) == iface->index;
		found |= (reply->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
	}
	return found || netlink.code;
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

int iface_events_open(struct error *error)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK };
	int events = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (events >= 0 && bind(events, (struct sockaddr *)&address, sizeof address) == 0)
		return events;
	error_system(error, errno, "cannot follow changes to interfaces");
	if (events >= 0)
		close(events);
	return -1;
}

bool iface_events_take(int events, struct departures *departures)
{
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} start;
	bool news = false;

	/* Each event is a datagram of its own, whose rest is discarded. */
	for (ssize_t size; (size = recv(events, &start, sizeof start, 0)) >= 0 || errno == ENOBUFS; news = true) {
		if (departures && size < 0)
			departures->note(departures, 0);
		else if (departures && size == sizeof start && start.header.nlmsg_type == RTM_DELLINK &&
			 start.link.ifi_family == AF_UNSPEC)
			departures->note(departures, (unsigned)start.link.ifi_index);
	}
	return news;
}
