/* Which interfaces show the same frames: a bridge or bond and its members, a VLAN or macvlan and its parent, the two
 * ends of a veth, and an ifb and whatever feeds it. Nothing here asks the kernel. */
#pragma once

#include "userspace/kernel/attach/iface.h"

enum { SIDE_IN = 1, SIDE_OUT = 2 };

/* An interface of the list, and the sides of it that are watched. */
struct watched_sides {
	const struct iface *iface;
	unsigned sides;
};

enum { STACKING_TEXT_SIZE = 160 };

struct overlap {
	const struct iface *keep, *drop;   /* the first shows more of the traffic */
	char relation[STACKING_TEXT_SIZE]; /* "eth0 is a member of br0" */
};

/* Whether watching both would count a frame twice. */
bool stacking_overlap(const struct ifaces *all, struct watched_sides a, struct watched_sides b,
		      struct overlap *overlap);
/* Whether `any` leaves it out, whatever else is watched. `keep` may be NULL. */
bool stacking_left_out_of_any(const struct ifaces *all, const struct iface *iface, struct overlap *overlap);
/* Whether every frame on those sides of it also crosses a watched one. `sides` has an item for each of `all`. */
bool stacking_is_shown(const struct ifaces *all, const unsigned *sides, struct watched_sides watched);

/* The interface itself if it has an XDP program, or else one that it gets its frames through and that has; or NULL. */
const struct iface *stacking_xdp_below(const struct ifaces *all, const struct iface *iface);
/* The interface that it is stacked on in this namespace, or NULL. */
const struct iface *stacking_parent(const struct ifaces *all, const struct iface *iface);
/* Whether its packets leave this namespace inside other packets, on other interfaces. */
bool stacking_is_tunnel(const struct iface *iface);
bool stacking_is_ifb(const struct iface *iface);
