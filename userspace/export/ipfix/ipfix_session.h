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

/* Told each time that all the records added so far have left the host. */
struct ipfix_observer {
	bool (*sent)(struct ipfix_observer *observer, struct error *error);
};

/* With the first three set, it can be opened, again and again. */
struct ipfix_session {
	const struct ipfix_collector *collector;
	const struct cancel *cancel; /* once it has come, a collector that takes nothing is soon given up */
	struct notices *notices;
	struct ipfix_observer *observer; /* or NULL */

	bool failed;      /* the last error was the collector's or the network's, and closed it */
	bool delivered;   /* then: the collector has acknowledged all that the observer was told of */
	uint64_t records; /* sent by all its openings */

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
/* Over UDP, the templates lead the next datagram that is begun. */
void ipfix_session_refresh(struct ipfix_session *session);
/* Sends what waits. Returns when TCP has acknowledged all, or UDP has had a moment to bring a refusal. */
bool ipfix_session_confirm(struct ipfix_session *session, struct error *error);
