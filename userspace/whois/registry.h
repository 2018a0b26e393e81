/* Holds all the records and objects of the input, and joins them into rows when it has ended. That must wait, because a
 * record's organisation or route may be a gigabyte further on, or in another file. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "userspace/whois/record.h"
#include "userspace/whois/temp_db.h"

/* A place is a position in the input: the file's number, shifted left by this, plus the line's number. */
enum { WHOIS_LINE_BITS = 40 };

struct whois_registry {
	const struct whois_tree *tree;
	struct whois_temp_db temp_db;
	uint64_t records;
	uint64_t objects[WHOIS_OBJECT_LIMIT];
	struct whois_record row;
	uint8_t packed[64 + WHOIS_PACKED_SIZE];
};

void whois_registry_open(struct whois_registry *registry, const struct whois_tree *tree);
/* `range` is the record's key, if the tree's key is a range; else NULL. `yields` is 0, or the rank of its WHOIS_YIELDS
 * rule. */
void whois_registry_add_record(struct whois_registry *registry, const struct whois_record *record,
			       const struct whois_range *range, uint8_t yields, uint64_t place);
void whois_registry_add_object(struct whois_registry *registry, const struct whois_record *values, int object,
			       uint64_t place);
/* Sends the rows in the order of the input, as one answer. */
bool whois_registry_send(struct whois_registry *registry, struct sink *sink, struct error *error);
void whois_registry_close(struct whois_registry *registry);
