#include "userspace/input/rows/xml_nodes.h"

#include <stdlib.h>
#include <sys/param.h>

static bool append(struct xml_bytes *to, const char *bytes, size_t size)
{
	if (to->size + size >= to->room) {
		size_t room = (to->size + size) * 3 / 2 + 256;
		char *larger = realloc(to->bytes, room);

		if (!larger)
			return false;
		to->bytes = larger;
		to->room = room;
	}
	memcpy(to->bytes + to->size, bytes, size);
	to->size += size;
	return true;
}

static bool add(struct xml_nodes *nodes, struct xml_node node)
{
	if (nodes->count == nodes->room) {
		uint32_t room = 2 * nodes->room + 64;
		struct xml_node *larger = reallocarray(nodes->list, room, sizeof *larger);

		if (!larger)
			return false;
		nodes->list = larger;
		nodes->room = room;
	}
	node.parent = nodes->count ? nodes->open : XML_NO_NODE;
	nodes->list[nodes->count++] = node;
	return true;
}

bool xml_nodes_open(struct xml_nodes *nodes, const char *name)
{
	if (!add(nodes, (struct xml_node){ .name = name, .after = XML_NO_NODE, .start = nodes->text.size }))
		return false;
	nodes->open = nodes->count - 1;
	return true;
}

bool xml_nodes_add_attribute(struct xml_nodes *nodes, const char *name, const char *value, size_t size)
{
	return add(nodes, (struct xml_node){ .name = name,
					     .after = nodes->count + 1,
					     .start = nodes->values.size,
					     .end = nodes->values.size + size,
					     .is_attribute = true }) &&
	       append(&nodes->values, value, size);
}

bool xml_nodes_add_text(struct xml_nodes *nodes, const char *text, size_t size)
{
	return append(&nodes->text, text, size);
}

bool xml_nodes_copy(struct xml_nodes *nodes, const struct xml_nodes *from)
{
	xml_nodes_cut(nodes, 0);
	for (uint32_t i = 0; i < from->count; i++) {
		const struct xml_node *node = &from->list[i];

		if (node->is_attribute ? !xml_nodes_add_attribute(nodes, node->name, from->values.bytes + node->start,
								  node->end - node->start)
				       : !xml_nodes_open(nodes, node->name))
			return false;
	}
	return true;
}

uint32_t xml_nodes_close(struct xml_nodes *nodes)
{
	uint32_t element = nodes->open;

	nodes->list[element].after = nodes->count;
	nodes->list[element].end = nodes->text.size;
	nodes->open = nodes->list[element].parent;
	return element;
}

void xml_nodes_cut(struct xml_nodes *nodes, uint32_t first)
{
	if (first == nodes->count)
		return;

	uint32_t attribute = first;

	while (attribute < nodes->count && !nodes->list[attribute].is_attribute)
		attribute++;
	if (attribute < nodes->count)
		nodes->values.size = nodes->list[attribute].start;
	nodes->text.size = nodes->list[first].start;
	nodes->open = nodes->list[first].parent;
	nodes->count = first;
	nodes->unchanged = MIN(nodes->unchanged, first);
}

void xml_nodes_free(struct xml_nodes *nodes)
{
	free(nodes->list);
	free(nodes->text.bytes);
	free(nodes->values.bytes);
}
