#include "userspace/kernel/attach/stacked_devices.h"

#include <stdio.h>
#include <string.h>

enum { DEPTH_LIMIT = 8 }; /* the kernel's MAX_NEST_DEV */

/* Lists of interface kinds, with a space before and after each. */
#define PAIR_KINDS " veth netkit "
#define TUNNEL_KINDS                                                                                                   \
	" amt bareudp erspan geneve gre gretap gtp ip6erspan ip6gre ip6gretap ip6tnl ipip l2tpeth ovpn ovpn-dco ppp "  \
	"sit vti vti6 vxlan wireguard xfrm "
/* These masters forward between their members, so they see only part of their members' traffic. Any other master, such
 * as a bond or Hyper-V's synthetic NIC, sees all of it. */
#define SWITCH_KINDS " batadv bridge hsr openvswitch vrf "

static bool is_kind(const struct iface *iface, const char *kinds)
{
	size_t length = strlen(iface->kind);

	for (const char *at = kinds; length && (at = strstr(at + 1, iface->kind));)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

bool stacking_is_tunnel(const struct iface *iface)
{
	return is_kind(iface, TUNNEL_KINDS) && !iface->linked_elsewhere;
}

bool stacking_is_ifb(const struct iface *iface)
{
	return !strcmp(iface->kind, "ifb");
}

static const struct iface *peer_of(const struct ifaces *all, const struct iface *iface)
{
	return iface->linked && is_kind(iface, PAIR_KINDS) ? ifaces_find(all, iface->linked) : NULL;
}

const struct iface *stacking_parent(const struct ifaces *all, const struct iface *iface)
{
	bool stacked = iface->linked && iface->linked != iface->index && !is_kind(iface, PAIR_KINDS TUNNEL_KINDS);

	return stacked ? ifaces_find(all, iface->linked) : NULL;
}

/* The master that sees all of its frames, or NULL. */
static const struct iface *bond_of(const struct ifaces *all, const struct iface *iface)
{
	const struct iface *master = ifaces_find(all, iface->master);

	return master && !is_kind(master, SWITCH_KINDS) ? master : NULL;
}

static bool is_above(const struct ifaces *all, const struct iface *upper, const struct iface *lower, int depth)
{
	const struct iface *parent = stacking_parent(all, upper);

	if (parent == lower || lower->master == upper->index)
		return true;
	if (depth == DEPTH_LIMIT)
		return false;
	if (parent && is_above(all, parent, lower, depth + 1))
		return true;
	for (const struct iface *member = all->items; upper->has_members && member < all->items + all->count; member++)
		if (member->master == upper->index && (member->linked || member->has_members) &&
		    is_above(all, member, lower, depth + 1))
			return true;
	return false;
}

const struct iface *stacking_xdp_below(const struct ifaces *all, const struct iface *iface)
{
	for (size_t i = 0; !iface->xdp_program && (iface->linked || iface->has_members) && i < all->count; i++)
		if (all->items[i].xdp_program && is_above(all, iface, &all->items[i], 0))
			return &all->items[i];
	return iface->xdp_program ? iface : NULL;
}

static unsigned opposite(unsigned sides)
{
	return (sides & SIDE_IN ? SIDE_OUT : 0) | (sides & SIDE_OUT ? SIDE_IN : 0);
}

static bool relate(struct overlap *overlap, const struct iface *keep, const struct iface *drop,
		   const struct iface *subject, const char *verb, const struct iface *object)
{
	*overlap = (struct overlap){ .keep = keep, .drop = drop };
	snprintf(overlap->relation, sizeof overlap->relation, "%s %s%s%s", subject->name, verb, object ? " " : "",
		 object ? object->name : "");
	return true;
}

static bool overlaps_below(const struct ifaces *all, struct watched_sides upper, struct watched_sides lower,
			   struct overlap *overlap)
{
	const struct iface *a = upper.iface, *b = lower.iface;

	/* An ifb device only sends. The filters that redirect to it are not examined, so any interface may feed it. */
	if (upper.sides & SIDE_OUT && stacking_is_ifb(a) && !stacking_is_ifb(b))
		return relate(overlap, b, a, a, "is an ifb device, and may be fed by", b);
	if (!(upper.sides & lower.sides) || !(a->linked || a->has_members) || !is_above(all, a, b, 0))
		return false;
	if (b->master != a->index)
		return relate(overlap, b, a, a, "is stacked on", b);
	return bond_of(all, b) ? relate(overlap, a, b, b, "is a member of", a)
			       : relate(overlap, b, a, b, "is a member of", a);
}

/* Whether a veth pair joins the two: `near` is one end or is stacked above it, and `far` is the same for the other
 * end. */
static bool is_joined_by_veth(const struct ifaces *all, const struct iface *near, const struct iface *far)
{
	bool is_upper = near->has_members || stacking_parent(all, near);

	for (const struct iface *end = is_upper ? all->items : near;
	     end < (is_upper ? all->items + all->count : near + 1); end++) {
		const struct iface *peer = peer_of(all, end);

		if (peer && (end == near || is_above(all, near, end, 0)) &&
		    (peer == far || is_above(all, far, peer, 0)))
			return true;
	}
	return false;
}

bool stacking_overlap(const struct ifaces *all, struct watched_sides a, struct watched_sides b, struct overlap *overlap)
{
	if (a.iface == b.iface)
		return relate(overlap, a.iface, b.iface, a.iface, "has two names", NULL);
	if (overlaps_below(all, a, b, overlap) || overlaps_below(all, b, a, overlap))
		return true;
	if (!(a.sides & opposite(b.sides)) || !(a.iface->linked || a.iface->has_members) ||
	    !(b.iface->linked || b.iface->has_members))
		return false;

	/* Prefer an end of the veth itself, which sees everything that crosses the pair. */
	bool a_is_end = peer_of(all, a.iface), b_is_end = peer_of(all, b.iface);
	bool keep_a = a_is_end == b_is_end ? a.iface < b.iface : a_is_end;
	const struct iface *keep = keep_a ? a.iface : b.iface, *drop = keep_a ? b.iface : a.iface;

	return is_joined_by_veth(all, keep, drop) &&
	       relate(overlap, keep, drop, drop,
		      a_is_end && b_is_end ? "is the other end of" : "is joined by a veth to", keep);
}

/* Whether this namespace has an interface that could carry a tunnel's outer packets. If not, they go through another
 * namespace or a serial line, and the tunnel itself must be watched. */
static bool has_carrier(const struct ifaces *all)
{
	for (const struct iface *iface = all->items; iface < all->items + all->count; iface++)
		if (!iface->loopback && !is_kind(iface, TUNNEL_KINDS SWITCH_KINDS) && !stacking_is_ifb(iface))
			return true;
	return false;
}

bool stacking_left_out_of_any(const struct ifaces *all, const struct iface *iface, struct overlap *overlap)
{
	const struct iface *parent = stacking_parent(all, iface), *bond = bond_of(all, iface);

	if (parent)
		return relate(overlap, parent, iface, iface, "is stacked on", parent);
	if (bond)
		return relate(overlap, bond, iface, iface, "is a member of", bond);
	if (is_kind(iface, SWITCH_KINDS))
		return relate(overlap, NULL, iface, iface, "gets its frames from its members", NULL);
	if (stacking_is_ifb(iface))
		return relate(overlap, NULL, iface, iface, "gets its frames from other interfaces", NULL);
	return stacking_is_tunnel(iface) && has_carrier(all) &&
	       relate(overlap, NULL, iface, iface, "is a tunnel, which other interfaces carry", NULL);
}

static bool is_watched(const struct ifaces *all, const unsigned *sides, const struct iface *iface, unsigned wanted)
{
	return iface && (sides[iface - all->items] & wanted) == wanted;
}

static bool is_shown(const struct ifaces *all, const unsigned *sides, const struct iface *iface, unsigned wanted,
		     int depth)
{
	const struct iface *parent = stacking_parent(all, iface);

	if (is_watched(all, sides, iface, wanted) || is_watched(all, sides, bond_of(all, iface), wanted) ||
	    is_watched(all, sides, peer_of(all, iface), opposite(wanted)))
		return true;
	if (depth == DEPTH_LIMIT)
		return false;
	if (parent)
		return is_shown(all, sides, parent, wanted, depth + 1);
	for (const struct iface *member = all->items; iface->has_members && member < all->items + all->count; member++)
		if (member->master == iface->index && !is_shown(all, sides, member, wanted, depth + 1))
			return false;
	return iface->has_members;
}

bool stacking_is_shown(const struct ifaces *all, const unsigned *sides, struct watched_sides watched)
{
	return is_shown(all, sides, watched.iface, watched.sides, 0);
}
