/* Encodes the IPFIX messages of one transport session (RFC 7011). */
#pragma once

#include <stddef.h>

#include "userspace/export/ipfix/ipfix_flow.h"

enum { IPFIX_MESSAGE_LIMIT = 65535 };

/* To start a session, set `domain` and `room` and zero the rest. */
struct ipfix_message {
	uint32_t domain;
	size_t room;       /* the most bytes in a message; at least 512, for the templates and a record */
	uint32_t sequence; /* data records in earlier messages */
	uint32_t records;  /* flow records in this message */
	uint32_t options;  /* options records in this message */
	size_t size;       /* 0 while it holds nothing */
	size_t set;        /* where the last set starts */
	uint16_t set_id;   /* or 0 */
	uint8_t bytes[IPFIX_MESSAGE_LIMIT];
};

/* The message must be empty. */
void ipfix_message_add_templates(struct ipfix_message *message);
/* Adds an options record with the sampling rate. Call it after the templates, in a session's first message. */
void ipfix_message_add_sampling(struct ipfix_message *message);
/* False if it does not fit. */
bool ipfix_message_add(struct ipfix_message *message, const struct ipfix_flow *flow, enum ipfix_reason reason);
/* Completes `bytes` and returns their size. They are valid until the next addition, which starts a new message. */
size_t ipfix_message_finish(struct ipfix_message *message, int64_t now);
