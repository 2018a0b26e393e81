/* Builds the messages of one transport session, as RFC 7011 has them. */
#pragma once

#include <stddef.h>

#include "userspace/export/ipfix/ipfix_flow.h"

enum { IPFIX_MESSAGE_LIMIT = 65535 };

/* With only `domain` and `room` set, it starts a session. */
struct ipfix_message {
	uint32_t domain;
	size_t room;       /* at least 512, which holds the templates and a record */
	uint32_t sequence; /* data records in earlier messages */
	uint32_t records;  /* of flows */
	uint32_t options;  /* records */
	size_t size;       /* 0 while it holds nothing */
	size_t set;        /* where the last set starts */
	uint16_t set_id;   /* or 0 */
	uint8_t bytes[IPFIX_MESSAGE_LIMIT];
};

/* Into a message that holds nothing. */
void ipfix_message_add_templates(struct ipfix_message *message);
/* After the templates, in a session's first message: an options record with the sampling rate. */
void ipfix_message_add_sampling(struct ipfix_message *message);
/* False if it does not fit. */
bool ipfix_message_add(struct ipfix_message *message, const struct ipfix_flow *flow, enum ipfix_reason reason);
/* Completes `bytes` and returns their size. They last until the next addition, which starts a new message. */
size_t ipfix_message_finish(struct ipfix_message *message, int64_t now);
