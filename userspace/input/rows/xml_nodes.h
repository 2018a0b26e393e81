/* One row of XML and its ancestors, as a list of elements and attributes in document order. It takes no allocation for
 * each node, and its memory serves every row in turn. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "userspace/input/rows/field_value.h"

enum { XML_NO_NODE = INT32_MAX };

struct xml_node {
	const char *name; /* the parser's own, in which equal names are one pointer */
	uint32_t parent;
	uint32_t after;      /* the node that follows all those within it; XML_NO_NODE while it is open */
	uint32_t start, end; /* in `values` for an attribute, and in `text` for an element */
	bool is_attribute;
};

struct xml_bytes {
	char *bytes;
	size_t size, room;
};

/* Zeroed, it is empty. An element is followed by its attributes, and then by its children. */
struct xml_nodes {
	struct xml_node *list;
	uint32_t count, room;
	uint32_t open;                 /* the innermost open element, if there is one */
	uint32_t unchanged;            /* nodes before this have stayed since the caller set it */
	struct xml_bytes text, values; /* an element's text takes in that of its descendants */
};

/* These return false without memory. */
bool xml_nodes_open(struct xml_nodes *nodes, const char *name);
bool xml_nodes_add_attribute(struct xml_nodes *nodes, const char *name, const char *value, size_t size);
bool xml_nodes_add_text(struct xml_nodes *nodes, const char *text, size_t size);
/* `from` holds only open elements and their attributes, whose names must last. */
bool xml_nodes_copy(struct xml_nodes *nodes, const struct xml_nodes *from);
/* Returns the element. */
uint32_t xml_nodes_close(struct xml_nodes *nodes);
/* Takes out a node and all after it. Their values can be read until something is added. */
void xml_nodes_cut(struct xml_nodes *nodes, uint32_t first);
void xml_nodes_free(struct xml_nodes *nodes);

/* Of an attribute or a closed element. */
static inline struct input_field xml_nodes_value(const struct xml_nodes *nodes, uint32_t place)
{
	const struct xml_node *node = &nodes->list[place];
	const char *bytes = node->is_attribute ? nodes->values.bytes : nodes->text.bytes;

	return field_of(FIELD_TEXT, bytes ? bytes + node->start : "", node->end - node->start);
}

/* Goes through an element's attributes, and then its children. */
#define xml_for_each_member(member, nodes, element)                                                                    \
	for (uint32_t member = (element) + 1; (member) < (nodes)->count && (member) < (nodes)->list[element].after;    \
	     (member) = (nodes)->list[member].after)
