/* The values collected for one record or object. Each is kept as canonical text, with the rank of the keyword that gave
 * it. */
#pragma once

#include "userspace/whois/parsing_tree.h"
#include "userspace/whois/range.h"

enum { WHOIS_VALUE_SIZE = 2048, WHOIS_SLOT_LIMIT = WHOIS_NODE_LIMIT + WHOIS_OBJECT_LIMIT };
enum { WHOIS_PACKED_SIZE = WHOIS_SLOT_LIMIT * (WHOIS_VALUE_SIZE + 3) };

struct whois_record {
	uint16_t ranks[WHOIS_SLOT_LIMIT]; /* 0 for an empty slot */
	char texts[WHOIS_SLOT_LIMIT][WHOIS_VALUE_SIZE];
};

/* Appends as many whole UTF-8 characters as fit. */
void whois_text_append(char to[WHOIS_VALUE_SIZE], const char *from);
/* Extracts the part of a value that the rule takes. False if that is empty, or means "no value". */
bool whois_text_select(const struct whois_tree *tree, const struct whois_rule *rule, const char *value,
		       char text[WHOIS_VALUE_SIZE]);
/* Converts the text to its canonical form, in place. False if it is not of the node's type. */
bool whois_text_convert(const struct whois_node *node, const struct whois_rule *rule, char text[WHOIS_VALUE_SIZE]);

void whois_record_clear(struct whois_record *record);
/* Offers a value for a slot. The lower rank wins, and then the first to come. A list keeps all the values of its best
 * rank. */
void whois_record_offer(struct whois_record *record, const struct whois_tree *tree, size_t slot, uint16_t rank,
			const char *text);
/* Serialises the first `count` slots, and returns the size in bytes. */
size_t whois_record_pack(const struct whois_record *record, size_t count, uint8_t *packed);
/* Offers each value of a serialised record. */
void whois_record_merge(struct whois_record *record, const struct whois_tree *tree, const uint8_t *packed, size_t size);

enum type whois_column_type(const struct whois_node *node);
/* A TEXT value points into the record. */
struct value whois_record_value(const struct whois_record *record, const struct whois_tree *tree, size_t slot);
