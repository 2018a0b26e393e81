/* The values that one record or object has gathered, each in canonical text and with the rank of its keyword. */
#pragma once

#include "userspace/whois/parsing_tree.h"
#include "userspace/whois/range.h"

enum { WHOIS_VALUE_SIZE = 2048, WHOIS_SLOT_LIMIT = WHOIS_NODE_LIMIT + WHOIS_OBJECT_LIMIT };
enum { WHOIS_PACKED_SIZE = WHOIS_SLOT_LIMIT * (WHOIS_VALUE_SIZE + 3) };

struct whois_record {
	uint16_t ranks[WHOIS_SLOT_LIMIT]; /* 0 for an empty slot */
	char texts[WHOIS_SLOT_LIMIT][WHOIS_VALUE_SIZE];
};

/* Copies as many whole characters as fit after what `to` holds. */
void whois_text_append(char to[WHOIS_VALUE_SIZE], const char *from);
/* The part of a value that the rule takes. False if that is empty, or stands for no value. */
bool whois_text_select(const struct whois_tree *tree, const struct whois_rule *rule, const char *value,
		       char text[WHOIS_VALUE_SIZE]);
/* Makes it canonical. False if it is not of the node's type. */
bool whois_text_convert(const struct whois_node *node, const struct whois_rule *rule, char text[WHOIS_VALUE_SIZE]);

void whois_record_clear(struct whois_record *record);
/* The lower rank wins, and then the first to come; a list keeps all of one rank. */
void whois_record_offer(struct whois_record *record, const struct whois_tree *tree, size_t slot, uint16_t rank,
			const char *text);
/* Writes the first `count` slots, and returns their size. */
size_t whois_record_pack(const struct whois_record *record, size_t count, uint8_t *packed);
/* Offers each of them. */
void whois_record_merge(struct whois_record *record, const struct whois_tree *tree, const uint8_t *packed, size_t size);

enum type whois_column_type(const struct whois_node *node);
/* It borrows from the record. */
struct value whois_record_value(const struct whois_record *record, const struct whois_tree *tree, size_t slot);
