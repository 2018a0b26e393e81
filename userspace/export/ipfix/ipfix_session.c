#include "userspace/export/ipfix/ipfix_session.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include <linux/sockios.h>

#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"

#define CONNECT_TIMEOUT (10 * SECOND)
#define STALL (3 * SECOND)

enum {
	REFUSAL_MILLISECONDS = 20,
	BURST = 8,             /* datagrams; Linux's default receive buffer holds about 90 */
	TEMPLATES_EVERY = 256, /* datagrams */
	LEAST_ROOM = 512,
	TCP_ROOM = 4096, /* fits the buffer that collectors have for a datagram */
	/* With an observer; a kill may repeat one message, so it is kept as small as a datagram. */
	OBSERVED_TCP_ROOM = 1372,
	UDP_HEADER = 8,
};

bool ipfix_collector_parse(struct ipfix_collector *collector, const char *text, struct error *error)
{
	const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : "";
	size_t length = colon ? (size_t)(colon - text) : 0;
	bool bracketed = length >= 2 && *text == '[' && colon[-1] == ']';
	unsigned long port = digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);

	length -= bracketed ? 2 : 0;
	if (!port || port > UINT16_MAX || !length || length >= sizeof collector->host ||
	    strcspn(text + bracketed, bracketed ? "[]/ " : ":[]/ ") < length)
		return error_set(error, ERROR_USAGE,
				 "a collector is HOST:PORT, such as 192.0.2.1:4739 or [2001:db8::1]:4739, not '%s'",
				 text);
	collector->name = text;
	snprintf(collector->host, sizeof collector->host, "%.*s", (int)length, text + bracketed);
	snprintf(collector->port, sizeof collector->port, "%lu", port);
	return true;
}

void ipfix_session_close(struct ipfix_session *session)
{
	if (session->open)
		close(session->socket);
	session->open = false;
}

static bool fail(struct ipfix_session *session, int code, struct error *error)
{
	ipfix_session_close(session);
	session->failed = true;
	session->delivered = false;
	return error_system(error, code, "cannot send to %s over %s", session->collector->name,
			    session->collector->tcp ? "TCP" : "UDP");
}

/* Polls the socket, and returns its events or 0. If `events` is 0, only an error ends the wait early. */
static int await(const struct ipfix_session *session, short events, int milliseconds)
{
	struct pollfd watch = { .fd = session->socket, .events = events, .revents = 0 };

	return poll(&watch, 1, milliseconds) > 0 ? watch.revents : 0;
}

/* An error that the socket holds, or else `otherwise`. */
static int pending_error(const struct ipfix_session *session, int otherwise)
{
	int code = 0;

	getsockopt(session->socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
	return code ? code : otherwise;
}

struct stall {
	int64_t began;
	bool told;
};

static bool give_up(struct ipfix_session *session, struct error *error)
{
	int unacknowledged, unsent;
	bool delivered = session->collector->tcp && !ioctl(session->socket, SIOCOUTQ, &unacknowledged) &&
			 !ioctl(session->socket, SIOCOUTQNSD, &unsent) && unacknowledged == unsent;

	fail(session, ETIMEDOUT, error);
	session->delivered = delivered;
	return false;
}

/* Returns whether to keep waiting for a stalled collector, which is always unless cancelled: a new connection would
 * only send it the same records again. */
static bool keep_waiting(struct ipfix_session *session, struct stall *stall, struct error *error)
{
	if (clock_boot() - stall->began < STALL)
		return true;
	if (cancel_has_come(session->cancel))
		return give_up(session, error);
	if (!stall->told)
		notices_say(session->notices, "%s is taking nothing; waiting for it", session->collector->name);
	stall->told = true;
	return true;
}

static void pace(struct ipfix_session *session)
{
	int64_t now = clock_boot(), gap = SECOND / session->collector->rate;
	int64_t start = MAX(session->due, now - BURST * gap);

	session->due = start + gap;
	if (start > now)
		clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME,
				&(struct timespec){ .tv_sec = start / SECOND, .tv_nsec = start % SECOND }, NULL);
}

/* Waits until everything written has been transmitted: with TCP_NOTSENT_LOWAT at 1, only then is the socket writable.
 * The kernel delivers transmitted data even if the exporter is killed, but may drop data that is still queued for a
 * stalled collector. */
static bool await_departure(struct ipfix_session *session, struct stall *stall, struct error *error)
{
	int events;

	while (!(events = await(session, POLLOUT | POLLRDHUP, 100)))
		if (!keep_waiting(session, stall, error))
			return false;
	return events == POLLOUT || fail(session, pending_error(session, ECONNRESET), error);
}

static bool send_message(struct ipfix_session *session, struct error *error)
{
	if (!session->collector->tcp)
		pace(session);

	uint32_t records = session->message.records;
	size_t size = ipfix_message_finish(&session->message, clock_real());
	struct stall stall = { .began = clock_boot() };

	for (size_t done = 0; done < size;) {
		/* TCP would accept one write after the collector has closed, so check first, unless await_departure has
		 * just done so. */
		if (session->collector->tcp && !(session->observer && session->unconfirmed) &&
		    await(session, POLLRDHUP, 0))
			return fail(session, pending_error(session, ECONNRESET), error);

		ssize_t sent = send(session->socket, session->message.bytes + done, size - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EAGAIN)
			return fail(session, errno, error);
		if (sent < 0 && !await(session, POLLOUT, 100) && !keep_waiting(session, &stall, error))
			return false;
		done += (size_t)MAX(sent, 0);
	}
	session->records += records;
	session->since_templates++;
	session->unconfirmed = true;
	if (!session->observer || !records)
		return true;
	return (!session->collector->tcp || await_departure(session, &stall, error)) &&
	       session->observer->sent(session->observer, error);
}

/* The most bytes in a UDP message. It is read each time, because the path MTU may have fallen. */
static size_t datagram_room(const struct ipfix_session *session)
{
	bool ipv6 = session->family == AF_INET6;
	int mtu = (int)session->collector->mtu, path = mtu;

	getsockopt(session->socket, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_MTU : IP_MTU, &path,
		   &(socklen_t){ sizeof path });
	return (size_t)MAX(MIN(mtu, path) - (ipv6 ? 40 : 20) - UDP_HEADER, LEAST_ROOM);
}

static void add_templates(struct ipfix_session *session)
{
	size_t tcp_room = session->observer ? OBSERVED_TCP_ROOM : TCP_ROOM;

	session->message.room = session->collector->tcp ? tcp_room : datagram_room(session);
	session->templates_due = clock_boot() + session->collector->refresh;
	session->since_templates = 0;
	ipfix_message_add_templates(&session->message);
}

void ipfix_session_refresh(struct ipfix_session *session)
{
	session->templates_due = 0;
}

bool ipfix_session_add(struct ipfix_session *session, const struct ipfix_flow *flow, enum ipfix_reason reason,
		       struct error *error)
{
	struct ipfix_message *message = &session->message;

	if (message->size && ipfix_message_add(message, flow, reason))
		return true;
	if (!ipfix_session_flush(session, error))
		return false;
	if (!session->collector->tcp &&
	    (session->since_templates >= TEMPLATES_EVERY || clock_boot() >= session->templates_due))
		add_templates(session);
	return ipfix_message_add(message, flow, reason);
}

static bool await_acknowledgement(struct ipfix_session *session, struct error *error)
{
	struct stall stall = { 0 };

	for (int left, before = 0;; before = left) {
		if (ioctl(session->socket, SIOCOUTQ, &left))
			return fail(session, errno, error);
		if (!left)
			return true;
		if (left != before)
			stall.began = clock_boot();
		if (await(session, 0, 5))
			return fail(session, pending_error(session, ECONNRESET), error);
		if (!keep_waiting(session, &stall, error))
			return false;
	}
}

bool ipfix_session_flush(struct ipfix_session *session, struct error *error)
{
	return !session->message.size || send_message(session, error);
}

bool ipfix_session_confirm(struct ipfix_session *session, struct error *error)
{
	if (!ipfix_session_flush(session, error))
		return false;
	if (!session->unconfirmed)
		return true;
	session->unconfirmed = false;
	if (session->collector->tcp)
		return await_acknowledgement(session, error);
	return !await(session, 0, REFUSAL_MILLISECONDS) || fail(session, pending_error(session, ECONNREFUSED), error);
}

/* Sets the socket options that await_departure needs. Nagle's algorithm would hold each message until the previous one
 * is acknowledged. */
static bool send_at_once(int socket)
{
	const int one = 1;

	return !setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &one, sizeof one) &&
	       !setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one);
}

static bool connect_to(struct ipfix_session *session, const struct addrinfo *address, struct error *error)
{
	int64_t deadline = clock_boot() + CONNECT_TIMEOUT;

	session->family = address->ai_family;
	session->socket = socket(address->ai_family, address->ai_socktype | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	session->open = session->socket >= 0;
	if (!session->open || (session->observer && session->collector->tcp && !send_at_once(session->socket)) ||
	    (connect(session->socket, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS))
		return fail(session, errno, error);
	while (!await(session, POLLOUT, 100))
		if (clock_boot() >= deadline || cancel_has_come(session->cancel))
			return fail(session, ETIMEDOUT, error);
	session->message = (struct ipfix_message){ .domain = session->collector->domain };
	add_templates(session);
	ipfix_message_add_sampling(&session->message);
	return ipfix_session_confirm(session, error);
}

bool ipfix_session_open(struct ipfix_session *session, struct error *error)
{
	const struct ipfix_collector *collector = session->collector;
	struct addrinfo *addresses,
		hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = collector->tcp ? SOCK_STREAM : SOCK_DGRAM };
	int code = getaddrinfo(collector->host, collector->port, &hints, &addresses);

	session->failed = true;
	if (code)
		return error_set(error, ERROR_RUNTIME, "cannot resolve %s: %s", collector->host, gai_strerror(code));
	for (const struct addrinfo *address = addresses; address && session->failed; address = address->ai_next)
		session->failed = !connect_to(session, address, error);
	freeaddrinfo(addresses);
	return !session->failed;
}
