/* What the kernel says about network interfaces. Every call that asks it takes the RTNL lock. */
#pragma once

#include <arpa/inet.h>
#include <net/if.h>

#include "bpf/packet.h"
#include "cql/types/error.h"

/* The arguments of `ethtool -K` that stop an interface from stripping VLAN tags. */
#define IFACE_KEEP_TAGS "rxvlan off rx-vlan-stag-hw-parse off"

struct iface {
	char name[IF_NAMESIZE];
	char kind[16]; /* "veth", "bridge" and so on; empty for hardware */
	unsigned index;
	unsigned master;       /* the index of its bond or bridge, or 0 */
	unsigned linked;       /* the index of the interface that it is stacked on, or of its peer, or 0 */
	bool linked_elsewhere; /* that interface, or a tunnel's underlay, is in another namespace */
	bool has_members;      /* set only in a struct ifaces */
	unsigned short type;   /* ARPHRD_ */
	bool loopback, promiscuous;
	bool promiscuous_flag; /* IFF_PROMISC as `ip link` sets it; a bridge or a capture sets only `promiscuous` */
	bool up;
	bool unused; /* it is certain never to have carried a packet */
	unsigned mtu;
	unsigned xdp_program; /* the id of the program in its XDP slot, native or generic, or 0 */

	/* Only iface_find sets these. */
	enum link link;   /* LINK_ETHERNET, LINK_IP or LINK_TUNNEL */
	bool strips_vlan; /* receive offload takes the tag before XDP sees the frame */
	bool lro;         /* the NIC merges received segments */
	char driver[32];
};

/* Fails for a missing interface, suggesting a similar name or listing those that exist, and for a link type that cannot
 * be parsed. `name` may be an alternative name; `iface->name` is always the main one. */
bool iface_find(const char *name, struct iface *iface, struct error *error);
/* Sets `link`, or fails as iface_find does. */
bool iface_read_link_type(struct iface *iface, struct error *error);

struct nlmsghdr;

/* From an RTM_NEWLINK or RTM_DELLINK. */
struct iface iface_from_message(const struct nlmsghdr *message);

/* All the interfaces of this network namespace. */
struct ifaces {
	struct iface *items; /* sorted by index; the caller frees it, even after a failure */
	size_t count, room;
};

/* If interfaces come and go during the dump, the kernel can omit one that still exists. */
bool ifaces_read(struct ifaces *all, struct error *error);
/* Asks the kernel for one interface, if the list lacks it. This and ifaces_put invalidate pointers to the items. */
bool ifaces_complete(struct ifaces *all, unsigned index, struct error *error);
/* Adds or replaces it. False if there is no memory. */
bool ifaces_put(struct ifaces *all, const struct iface *iface);
/* NULL if there is none. */
struct iface *ifaces_find(const struct ifaces *all, unsigned index);

/* Binary search of an array that is sorted by the ifindex at `index_offset` in each item. Returns the position of the
 * first item whose ifindex is at least `index`. */
size_t ifindex_lower_bound(const void *items, size_t count, size_t item_size, size_t index_offset, unsigned index);

/* Writes one of its addresses that is not link-local, or "". Returns an errno, or 0. */
int iface_routable_address(unsigned index, char text[INET6_ADDRSTRLEN]);

enum { ROUTE_TEXT_SIZE = INET6_ADDRSTRLEN + sizeof "/128" };

/* Writes the prefix of a route through the interface, from any routing table, or "". Returns an errno, or 0. */
int iface_route(unsigned index, char text[ROUTE_TEXT_SIZE]);

/* A descriptor that keeps the interface promiscuous until it is closed, or -1. */
int iface_hold_promiscuous(const struct iface *iface, struct error *error);
/* Sets or clears promiscuous_flag, which outlasts the process. Returns an errno, or 0. */
int iface_set_promiscuous_flag(unsigned index, bool on);

/* The cookie of the caller's network namespace. The kernel never reuses one. */
uint64_t iface_namespace(void);
