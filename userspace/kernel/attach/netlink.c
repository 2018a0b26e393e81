#include "userspace/kernel/attach/netlink.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct nlmsghdr *netlink_request(struct netlink *netlink, uint16_t type, uint16_t flags, size_t size)
{
	/* libmnl does not zero the padding of attributes. */
	memset(netlink, 0, sizeof *netlink);

	struct nlmsghdr *request = mnl_nlmsg_put_header(netlink->buffer);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	mnl_nlmsg_put_extra_header(request, size);
	return request;
}

static bool send_request(struct netlink *netlink)
{
	const struct nlmsghdr *request = (const struct nlmsghdr *)netlink->buffer;
	int on = 1;

	/* With NETLINK_CAP_ACK a refusal does not quote the request, so its reason is at a fixed offset. */
	netlink->socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	return netlink->socket && mnl_socket_setsockopt(netlink->socket, NETLINK_CAP_ACK, &on, sizeof on) == 0 &&
	       mnl_socket_setsockopt(netlink->socket, NETLINK_EXT_ACK, &on, sizeof on) == 0 &&
	       (!netlink->strict ||
		mnl_socket_setsockopt(netlink->socket, NETLINK_GET_STRICT_CHK, &on, sizeof on) == 0) &&
	       mnl_socket_sendto(netlink->socket, request, request->nlmsg_len) >= 0;
}

static const struct nlmsghdr *finish(struct netlink *netlink, int code, const char *reason)
{
	netlink->code = code;
	snprintf(netlink->reason, sizeof netlink->reason, "%s", *reason ? reason : strerror(code));
	if (netlink->socket)
		mnl_socket_close(netlink->socket);
	netlink->socket = NULL;
	return NULL;
}

const struct nlmsghdr *netlink_next(struct netlink *netlink)
{
	if (!netlink->socket && !send_request(netlink))
		return finish(netlink, errno, "");
	while (netlink->unread <= 0 || !mnl_nlmsg_ok(netlink->reply, netlink->unread)) {
		netlink->reply = (const struct nlmsghdr *)netlink->buffer;
		netlink->unread = (int)mnl_socket_recvfrom(netlink->socket, netlink->buffer, sizeof netlink->buffer);
		if (netlink->unread < 0 && errno != EINTR)
			return finish(netlink, errno, "");
	}

	const struct nlmsghdr *reply = netlink->reply;

	netlink->reply = mnl_nlmsg_next(reply, &netlink->unread);
	if (reply->nlmsg_type != NLMSG_ERROR && reply->nlmsg_type != NLMSG_DONE)
		return reply;

	/* NLMSG_ERROR and NLMSG_DONE both start with a negative errno, or 0. */
	const int *code = mnl_nlmsg_get_payload(reply);
	size_t size = reply->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof *code;

	return finish(netlink, -*code, netlink_text(netlink_attribute(reply, size, NLMSGERR_ATTR_MSG)));
}

int netlink_run(struct netlink *netlink)
{
	while (netlink_next(netlink))
		continue;
	return netlink->code;
}

const struct nlattr *netlink_attribute(const struct nlmsghdr *reply, size_t size, uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, reply, size)
	{
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	}
	return NULL;
}

const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attribute;

	if (!nest)
		return NULL;
	mnl_attr_for_each_nested(attribute, nest)
	{
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	}
	return NULL;
}

uint32_t netlink_number(const struct nlattr *attribute)
{
	return attribute && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0 ? mnl_attr_get_u32(attribute) : 0;
}

const char *netlink_text(const struct nlattr *attribute)
{
	return attribute && mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0 ? mnl_attr_get_str(attribute) : "";
}
