/* A transport session with a collector: over UDP, paced and with its templates refreshed, or over TCP. */
#pragma once

#include <netdb.h>

#include "userspace/export/backoff.h"
#include "userspace/export/ipfix/ipfix_message.h"

struct ipfix_collector {
	const char *name; /* as typed */
	char host[NI_MAXHOST], port[8];
	bool tcp;
	uint32_t domain;
	uint32_t mtu, rate; /* UDP: bytes of an IP packet; datagrams a second */
	int64_t refresh;    /* UDP: ns between templates */
};

/* Sets the name, host and port from HOST:PORT or [IPV6]:PORT. */
bool ipfix_collector_parse(struct ipfix_collector *collector, const char *text, struct error *error);

/* Called each time that all the records added so far have left the host. */
struct ipfix_observer {
	bool (*sent)(struct ipfix_observer *observer, struct error *error);
};

/* The caller sets the first three members. It can then be opened any number of times. */
struct ipfix_session {
	const struct ipfix_collector *collector;
	const struct cancel *cancel; /* after cancellation, a stalled collector is soon abandoned */
	struct notices *notices;
	struct ipfix_observer *observer; /* or NULL */

	bool failed;      /* the last error came from the collector or the network, and closed the session */
	bool delivered;   /* if `failed`: the collector has acknowledged everything that the observer was told of */
	uint64_t records; /* the total sent, over all connections */

	bool open, unconfirmed;
	int socket, family;
	int64_t due, templates_due; /* on the boot clock */
	unsigned since_templates;   /* messages */
	struct ipfix_message message;
};

/* Resolves the name, and sends the templates to the first address that does not refuse them. */
bool ipfix_session_open(struct ipfix_session *session, struct error *error);
void ipfix_session_close(struct ipfix_session *session);
bool ipfix_session_add(struct ipfix_session *session, const struct ipfix_flow *flow, enum ipfix_reason reason,
		       struct error *error);
/* Over UDP, makes the next new datagram start with the templates. */
void ipfix_session_refresh(struct ipfix_session *session);
/* Sends the records that wait, and does not confirm them. */
bool ipfix_session_flush(struct ipfix_session *session, struct error *error);
/* Sends any buffered records. Then waits until TCP has acknowledged everything or, over UDP, briefly for an ICMP
 * error. */
bool ipfix_session_confirm(struct ipfix_session *session, struct error *error);
