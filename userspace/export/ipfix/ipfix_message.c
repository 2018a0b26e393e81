#include "userspace/export/ipfix/ipfix_message.h"

#include <endian.h>
#include <string.h>

#include "cql/types/time_parse.h"

enum { VERSION = 10, HEADER_SIZE = 16, SET_HEADER_SIZE = 4 };
enum { TEMPLATE_SET = 2, OPTIONS_TEMPLATE_SET = 3, FIRST_TEMPLATE = 256, SAMPLING_TEMPLATE = 258 };

/* Collectors multiply counts by the sampling rate. pktql has already scaled sampled counts, so it always reports 1 in
 * 1. */
enum { SAMPLING_RATE = 1 };

/* The information elements after a record's two addresses: IANA's name, the element's number for IPv4 and for IPv6, its
 * size and its value. The TCP flags are cut to one byte, because nfacctd 1.7.7 ignores two. */
#define ELEMENTS(X)                                                                                                    \
	X(flowStartMilliseconds, 152, 152, 8, flow->first / MILLISECOND)                                               \
	X(flowEndMilliseconds, 153, 153, 8, flow->last / MILLISECOND)                                                  \
	X(octetDeltaCount, 1, 1, 8, flow->octets)                                                                      \
	X(packetDeltaCount, 2, 2, 8, flow->packets)                                                                    \
	X(ingressInterface, 10, 10, 4, key->egress ? 0 : key->iface)                                                   \
	X(egressInterface, 14, 14, 4, key->egress ? key->iface : 0)                                                    \
	X(sourceTransportPort, 7, 7, 2, key->source_port)                                                              \
	X(destinationTransportPort, 11, 11, 2, key->destination_port)                                                  \
	X(protocolIdentifier, 4, 4, 1, key->proto)                                                                     \
	X(ipClassOfService, 5, 5, 1, flow->dscp << 2)                                                                  \
	X(tcpControlBits, 6, 6, 1, flow->tcp_flags)                                                                    \
	X(icmpTypeCode, 32, 139, 2, key->icmp_type << 8 | key->icmp_code)                                              \
	X(vlanId, 58, 58, 2, key->vlan)                                                                                \
	X(ipVersion, 60, 60, 1, key->ipv6 ? 6 : 4)                                                                     \
	X(flowDirection, 61, 61, 1, key->egress)                                                                       \
	X(samplingInterval, 34, 34, 2, SAMPLING_RATE)                                                                  \
	X(flowEndReason, 136, 136, 1, reason)

#define AS_BYTES(name, ipv4, ipv6, size, value) uint8_t name[size];
#define AS_SPECIFIER(name, ipv4, ipv6, bytes, value) { .number = { ipv4, ipv6 }, .size = { bytes, bytes } },
#define AS_STORE(name, ipv4, ipv6, size, value) put(tail->name, (uint64_t)(value), size);

struct tail {
	ELEMENTS(AS_BYTES)
};

static const struct specifier {
	uint16_t number[2], size[2]; /* for IPv4 and for IPv6 */
} specifiers[] = { { .number = { 8, 27 }, .size = { 4, 16 } },
		   { .number = { 12, 28 }, .size = { 4, 16 } },
		   ELEMENTS(AS_SPECIFIER) };

enum { SPECIFIER_COUNT = sizeof specifiers / sizeof *specifiers };

static inline uint8_t *put(uint8_t *at, uint64_t value, size_t size)
{
	uint64_t big = htobe64(value);

	return mempcpy(at, (const uint8_t *)&big + sizeof big - size, size);
}

/* Reserves `size` bytes in a set with that id, starting one if need be. NULL if the message is full. */
static uint8_t *reserve(struct ipfix_message *message, uint16_t set_id, size_t size)
{
	size_t start = message->size ? message->size : HEADER_SIZE;
	size_t end = start + (set_id == message->set_id ? 0 : SET_HEADER_SIZE) + size;

	if (end > message->room)
		return NULL;
	if (set_id != message->set_id)
		message->set = start;
	message->set_id = set_id;
	message->size = end;
	put(put(message->bytes + message->set, set_id, 2), end - message->set, 2);
	return message->bytes + end - size;
}

void ipfix_message_add_templates(struct ipfix_message *message)
{
	for (unsigned family = 0; family < 2; family++) {
		uint8_t *at = reserve(message, TEMPLATE_SET, 4 + 4 * SPECIFIER_COUNT);

		at = put(put(at, FIRST_TEMPLATE + family, 2), SPECIFIER_COUNT, 2);
		for (size_t i = 0; i < SPECIFIER_COUNT; i++)
			at = put(put(at, specifiers[i].number[family], 2), specifiers[i].size[family], 2);
	}
}

/* Akvorado and pmacct take the rate from each flow record, but goflow2 and nfcapd only from an options record. It is
 * sent only before the first flow, because nfcapd 1.7.1 leaves options out of its sequence numbers and would report a
 * loss. It does not name the algorithm, or nfcapd would ignore it. */
void ipfix_message_add_sampling(struct ipfix_message *message)
{
	enum { OBSERVATION_DOMAIN_ID = 149, SAMPLING_PACKET_INTERVAL = 305, SAMPLING_PACKET_SPACE = 306 };
	const struct {
		uint16_t number, size;
		uint32_t value;
	} fields[] = {
		{ .number = OBSERVATION_DOMAIN_ID, .size = 4, .value = message->domain }, /* the scope */
		{ .number = SAMPLING_PACKET_INTERVAL, .size = 4, .value = 1 },
		{ .number = SAMPLING_PACKET_SPACE, .size = 4, .value = SAMPLING_RATE - 1 },
	};
	const size_t count = sizeof fields / sizeof *fields;
	uint8_t *at = reserve(message, OPTIONS_TEMPLATE_SET, 6 + 4 * count);

	at = put(put(put(at, SAMPLING_TEMPLATE, 2), count, 2), 1, 2);
	for (size_t i = 0; i < count; i++) {
		at = put(put(at, fields[i].number, 2), fields[i].size, 2);
		put(reserve(message, SAMPLING_TEMPLATE, fields[i].size), fields[i].value, fields[i].size);
	}
	message->options++;
}

bool ipfix_message_add(struct ipfix_message *message, const struct ipfix_flow *flow, enum ipfix_reason reason)
{
	const struct ipfix_key *key = &flow->key;
	size_t address = specifiers[0].size[key->ipv6];
	uint8_t *at = reserve(message, FIRST_TEMPLATE + key->ipv6, 2 * address + sizeof(struct tail));

	if (!at)
		return false;

	struct tail *tail = mempcpy(mempcpy(at, key->source, address), key->destination, address);

	ELEMENTS(AS_STORE)
	message->records++;
	return true;
}

size_t ipfix_message_finish(struct ipfix_message *message, int64_t now)
{
	size_t size = message->size;
	uint8_t *at = put(put(message->bytes, VERSION, 2), size, 2);

	put(put(put(at, (uint64_t)(now / SECOND), 4), message->sequence, 4), message->domain, 4);
	message->sequence += message->records + message->options;
	message->size = message->records = message->options = message->set_id = 0;
	return size;
}
