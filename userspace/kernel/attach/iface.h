/* What the kernel says about network interfaces. Every call that asks it takes the RTNL lock. */
#pragma once

#include <arpa/inet.h>
#include <net/if.h>

#include "bpf/packet.h"
#include "cql/types/error.h"

/* What `ethtool -K` takes to end strips_vlan. */
#define IFACE_KEEP_TAGS "rxvlan off rx-vlan-stag-hw-parse off"

struct iface {
	char name[IF_NAMESIZE];
	char kind[16]; /* "veth", "bridge" and so on; empty for hardware */
	unsigned index;
	unsigned master;       /* the index of its bond or bridge, or 0 */
	unsigned linked;       /* that of the interface that it is stacked on, or of its peer, or 0 */
	bool linked_elsewhere; /* that interface, or what carries a tunnel, is in another namespace */
	bool has_members;      /* known only in a list of all */
	unsigned short type;   /* ARPHRD_ */
	bool loopback, promiscuous;
	bool promiscuous_flag; /* as `ip link` sets it, which is only one of the ways to be promiscuous */
	bool up;
	bool unused; /* it is sure never to have carried a packet */
	unsigned mtu;
	unsigned xdp_program; /* the id of the program in its XDP slot, native or generic, or 0 */

	/* Known only from iface_find. */
	enum link link;   /* LINK_ETHERNET, LINK_IP or LINK_TUNNEL */
	bool strips_vlan; /* receive offload takes the tag before XDP sees the frame */
	bool lro;         /* the NIC merges received segments */
	char driver[32];
};

/* Fails for a missing interface, naming the nearest or those that exist, and for a link type that cannot be parsed.
 * `name` may be an alternative name; `iface->name` is always the main one. */
bool iface_find(const char *name, struct iface *iface, struct error *error);
/* Sets `link`, or fails as iface_find does. */
bool iface_read_link_type(struct iface *iface, struct error *error);

struct nlmsghdr;

/* From an RTM_NEWLINK or RTM_DELLINK. */
struct iface iface_from_message(const struct nlmsghdr *message);

/* All of this namespace. */
struct ifaces {
	struct iface *items; /* by index; for free(), also after a failure */
	size_t count, room;
};

/* While interfaces come and go, the kernel's list can lack one that stays. */
bool ifaces_read(struct ifaces *all, struct error *error);
/* So this asks for the one with that index, if it is not there. Both this and the next move the items. */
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

/* Likewise, the prefix of a route that leaves by it, in any table. */
int iface_route(unsigned index, char text[ROUTE_TEXT_SIZE]);

/* A descriptor that keeps the interface promiscuous until it is closed, or -1. */
int iface_hold_promiscuous(const struct iface *iface, struct error *error);
/* Sets or clears promiscuous_flag, which outlasts the process. Returns an errno, or 0. */
int iface_set_promiscuous_flag(unsigned index, bool on);

/* Names the caller's network namespace, the only one in which its names and indexes mean anything. Never used twice. */
uint64_t iface_namespace(void);
