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
	const struct iface *keep, *drop;   /* `keep` sees more of the traffic */
	char relation[STACKING_TEXT_SIZE]; /* "eth0 is a member of br0" */
};

/* Whether watching both would count a frame twice. */
bool stacking_overlap(const struct ifaces *all, struct watched_sides a, struct watched_sides b,
		      struct overlap *overlap);
/* Whether `any` always leaves this interface out, whatever else is watched. The overlap's `keep` may be NULL. */
bool stacking_left_out_of_any(const struct ifaces *all, const struct iface *iface, struct overlap *overlap);
/* Whether every frame on those sides of the interface also crosses a watched interface. `sides` gives the watched sides
 * of each item of `all`. */
bool stacking_is_shown(const struct ifaces *all, const unsigned *sides, struct watched_sides watched);

/* The interface whose XDP program sees this one's frames: itself, or one below it. NULL if there is none. */
const struct iface *stacking_xdp_below(const struct ifaces *all, const struct iface *iface);
/* The interface that it is stacked on in this namespace, or NULL. */
const struct iface *stacking_parent(const struct ifaces *all, const struct iface *iface);
/* Whether it is a tunnel whose outer packets cross other interfaces of this namespace. */
bool stacking_is_tunnel(const struct iface *iface);
bool stacking_is_ifb(const struct iface *iface);
