#include "userspace/export/ipfix/ipfix_rows.h"

#include <net/if.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"

enum { USUAL_WINDOW_SECONDS = 5, RESERVED_PROTOCOL = 255 };

enum column {
	SOURCE,
	DESTINATION,
	PACKETS,
	OCTETS,
	IFACE, /* the first that is optional */
	DIRECTION,
	PROTO,
	SOURCE_PORT,
	DESTINATION_PORT,
	ICMP_TYPE,
	ICMP_CODE,
	VLAN,
	FIRST,
	LAST,
	TCP_FLAGS,
	DSCP,
};

static const struct {
	const char *name;
	enum type type;
} columns[IPFIX_COLUMN_COUNT] = {
	[SOURCE] = { .name = "src_ip", .type = TYPE_IP },
	[DESTINATION] = { .name = "dst_ip", .type = TYPE_IP },
	[PACKETS] = { .name = "packets", .type = TYPE_INT },
	[OCTETS] = { .name = "ip_bytes", .type = TYPE_INT },
	[IFACE] = { .name = "iface", .type = TYPE_TEXT },
	[DIRECTION] = { .name = "direction", .type = TYPE_TEXT },
	[PROTO] = { .name = "proto", .type = TYPE_INT },
	[SOURCE_PORT] = { .name = "src_port", .type = TYPE_INT },
	[DESTINATION_PORT] = { .name = "dst_port", .type = TYPE_INT },
	[ICMP_TYPE] = { .name = "icmp_type", .type = TYPE_INT },
	[ICMP_CODE] = { .name = "icmp_code", .type = TYPE_INT },
	[VLAN] = { .name = "vlan", .type = TYPE_INT },
	[FIRST] = { .name = "first_ts", .type = TYPE_TIME },
	[LAST] = { .name = "last_ts", .type = TYPE_TIME },
	[TCP_FLAGS] = { .name = "tcp_flags", .type = TYPE_INT },
	[DSCP] = { .name = "dscp", .type = TYPE_INT },
};

struct named_iface {
	struct value name; /* first, so that tfind can take a bare value as the key */
	uint32_t number;
	char text[];
};

void ipfix_rows_query(int64_t timeout, char text[IPFIX_QUERY_SIZE])
{
	snprintf(text, IPFIX_QUERY_SIZE,
		 "SELECT iface, direction, src_ip, dst_ip, proto, src_port, dst_port, icmp_type, icmp_code,\n"
		 "       COUNT(*) AS packets, SUM(ip_len) AS ip_bytes, MIN(ts) AS first_ts, MAX(ts) AS last_ts,\n"
		 "       BIT_OR(tcp_flags) AS tcp_flags, MAX(dscp) AS dscp\n"
		 "FROM packets [TUMBLE %ds] WHERE ip_version IS NOT NULL GROUP BY ALL",
		 timeout < USUAL_WINDOW_SECONDS * SECOND ? 1 : USUAL_WINDOW_SECONDS);
}

void ipfix_rows_free(struct ipfix_rows *rows)
{
	tdestroy(rows->ifaces, free);
	rows->ifaces = NULL;
	rows->iface_count = 0;
}

bool ipfix_rows_bind(struct ipfix_rows *rows, const struct heading *heading, struct error *error)
{
	ipfix_rows_free(rows);
	for (size_t i = 0; i < IPFIX_COLUMN_COUNT; i++) {
		size_t place = 0;

		while (place < heading->count && strcasecmp(heading->columns[place].name, columns[i].name) != 0)
			place++;
		rows->places[i] = place < heading->count ? place : SIZE_MAX;
		if (place < heading->count ? heading->columns[place].type != columns[i].type : i < IFACE)
			return error_set(error, ERROR_USAGE,
					 "a flow query needs a column %s of type %s; --print-query shows one",
					 columns[i].name, type_name(columns[i].type));
		if ((i == PACKETS || i == OCTETS) && heading->columns[place].doubled)
			return error_set(error, ERROR_USAGE,
					 "grouping by host or port would count packets twice; use src_ip, dst_ip, "
					 "src_port and dst_port");
	}
	return heading->windowed ||
	       error_set(error, ERROR_USAGE, "a flow query needs a TUMBLE window; --print-query shows one");
}

static int compare_names(const void *a, const void *b)
{
	return value_compare(a, b);
}

static bool number_iface(struct ipfix_rows *rows, const struct value *name, uint32_t *number, struct error *error)
{
	struct named_iface **found = tfind(name, &rows->ifaces, compare_names);

	if (found) {
		*number = (*found)->number;
		return true;
	}

	struct named_iface *iface = calloc(1, sizeof *iface + name->text.length + 1);

	if (!iface)
		return error_no_memory(error);
	iface->name = value_text(memcpy(iface->text, name->text.bytes, name->text.length), name->text.length);
	*number = iface->number = rows->live ? if_nametoindex(iface->text) : ++rows->iface_count;
	if (tsearch(iface, &rows->ifaces, compare_names))
		return true;
	free(iface);
	return error_no_memory(error);
}

static int64_t number_or(const struct value *value, int64_t otherwise)
{
	return value->type == TYPE_NULL ? otherwise : MAX(value->integer, 0);
}

bool ipfix_rows_read(struct ipfix_rows *rows, const struct tick *tick, const struct value *values, enum quality quality,
		     struct ipfix_flow *part, struct error *error)
{
	static const struct value absent;
	const struct value *row[IPFIX_COLUMN_COUNT], out = value_string("out");
	struct ipfix_key *key = &part->key;

	for (size_t i = 0; i < IPFIX_COLUMN_COUNT; i++)
		row[i] = rows->places[i] == SIZE_MAX ? &absent : &values[rows->places[i]];
	*part = (struct ipfix_flow){
		.packets = (uint64_t)number_or(row[PACKETS], 0),
		.octets = (uint64_t)number_or(row[OCTETS], 0),
		.first = number_or(row[FIRST], MAX(tick->start, 0)),
		.last = number_or(row[LAST], tick->end - 1),
	};
	if (quality == QUALITY_OTHER) {
		key->proto = RESERVED_PROTOCOL;
		return true;
	}
	if (row[SOURCE]->type == TYPE_NULL || row[DESTINATION]->type == TYPE_NULL) {
		part->packets = 0;
		return true;
	}
	memcpy(key->source, row[SOURCE]->address, sizeof key->source);
	memcpy(key->destination, row[DESTINATION]->address, sizeof key->destination);
	key->ipv6 = row[SOURCE]->ipv6;
	key->proto = (uint8_t)number_or(row[PROTO], RESERVED_PROTOCOL);
	key->source_port = (uint16_t)number_or(row[SOURCE_PORT], 0);
	key->destination_port = (uint16_t)number_or(row[DESTINATION_PORT], 0);
	key->icmp_type = (uint8_t)number_or(row[ICMP_TYPE], 0);
	key->icmp_code = (uint8_t)number_or(row[ICMP_CODE], 0);
	key->vlan = (uint16_t)number_or(row[VLAN], 0);
	key->egress = !value_compare(row[DIRECTION], &out);
	part->tcp_flags = (uint16_t)number_or(row[TCP_FLAGS], 0);
	part->dscp = (uint8_t)number_or(row[DSCP], 0);
	return row[IFACE]->type == TYPE_NULL || number_iface(rows, row[IFACE], &key->iface, error);
}
