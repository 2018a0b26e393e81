/* One rtnetlink request at a time, and its replies. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdbool.h>

struct netlink {
	int code;         /* the errno with which the last request ended, or 0 */
	char reason[256]; /* the kernel's message for it, or else strerror's */

	bool strict; /* set it after netlink_request to have a dump filtered by the request's attributes */

	struct mnl_socket *socket;
	const struct nlmsghdr *reply;
	int unread; /* bytes, from `reply` on */
	/* The kernel fills no datagram of a dump beyond 32 KiB. */
	_Alignas(struct nlmsghdr) char buffer[32768];
};

/* Begins a request with a zeroed family header of `size` bytes, for the caller to fill in and add attributes to. */
struct nlmsghdr *netlink_request(struct netlink *netlink, uint16_t type, uint16_t flags, size_t size);
/* Sends the request on the first call, and returns one reply on each call, valid until the next. After the last it
 * returns NULL and sets `code`. The caller must read all the replies. */
const struct nlmsghdr *netlink_next(struct netlink *netlink);
/* For a request that has no reply. Returns `code`. */
int netlink_run(struct netlink *netlink);

/* Each of these gives NULL, 0 or "" for what is absent or malformed, and takes NULL too. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *reply, size_t size, uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type);
uint32_t netlink_number(const struct nlattr *attribute);
const char *netlink_text(const struct nlattr *attribute);
