/* A column's PATH, which is XPath 1.0.
 *
 * Most paths only name children and an attribute, as in `proto/field[@name="ip.src"]/@show` or `../@sensor`. Those are
 * followed in the row's list of nodes. For any other, libxml2 evaluates it in a tree that is made from that list.
 */
#pragma once

#include <libxml/xpath.h>

#include "cql/types/schema.h"
#include "userspace/input/rows/xml_nodes.h"

/* What libxml2 passes to an error handler. */
#if LIBXML_VERSION >= 21200
typedef const xmlError xml_error;
#else
typedef xmlError xml_error;
#endif

/* What the paths of one reader share. Zeroed, it can be freed. */
struct xml_tree {
	xmlXPathContext *context;
	xmlDoc *document;
};

bool xml_tree_start(struct xml_tree *tree, struct error *error);
void xml_tree_free(struct xml_tree *tree);

struct xml_path;

/* The column must last. */
struct xml_path *xml_path_compile(struct xml_tree *tree, const struct schema_column *column, struct error *error);
/* The value of the first match from the element `row`, or an empty one. It lasts until the nodes change or the path is
 * followed again. */
bool xml_path_follow(struct xml_path *path, struct xml_tree *tree, struct xml_nodes *nodes, uint32_t row,
		     struct input_field *field, struct error *error);
/* Takes NULL too. */
void xml_path_free(struct xml_path *path);
