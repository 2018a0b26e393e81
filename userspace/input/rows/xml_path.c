#include "userspace/input/rows/xml_path.h"

#include <ctype.h>
#include <libxml/xpathInternals.h>
#include <stdlib.h>
#include <string.h>

/* Of one XPath on one row: far more than a visit to each node of the largest. */
enum { OPERATION_LIMIT = 50000000 };
enum { STEP_LIMIT = 16 /* of a plain path */ };

struct word {
	const char *bytes; /* or NULL */
	size_t size;
};

/* `name`, `@name` or `name[@attribute="value"]`. */
struct step {
	struct word name, attribute, value;
	bool is_attribute;
};

struct xml_path {
	const struct schema_column *column;
	char *text; /* without prefixes */
	/* A plain path: */
	size_t ups, step_count;
	struct step steps[STEP_LIMIT];
	/* Any other: */
	xmlXPathCompExpr *compiled;
	xmlChar *result;
};

static void ignore_error(void *context, xml_error *cause)
{
	(void)context, (void)cause;
}

static void ignore_message(void *context, const char *format, ...)
{
	(void)context, (void)format;
}

static bool is_name_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte & 0x80 || byte == '_' || byte == '-' || byte == '.';
}

/* Elements lose their namespaces as they are read, so a path must lose its prefixes. */
static void drop_prefixes(char *path)
{
	char *to = path, quote = '\0', previous = '\0';

	for (const char *from = path; *from; from++) {
		char byte = *from;

		if (byte == quote)
			quote = '\0';
		else if (!quote && (byte == '\'' || byte == '"'))
			quote = byte;
		if (!quote && byte == ':' && from[1] != ':' && previous != ':')
			while (to > path && is_name_byte(to[-1]))
				to--;
		else
			*to++ = byte;
		previous = byte;
	}
	*to = '\0';
}

static bool refuse_path(const struct schema_column *column, struct error *error)
{
	return error_set(error, ERROR_USAGE, "the PATH of column '%s' is not XPath 1.0, or takes too long: %s",
			 column->name, column->path);
}

bool xml_tree_start(struct xml_tree *tree, struct error *error)
{
	/* An unknown function is printed through this, whatever the context's own handler. */
	xmlSetGenericErrorFunc(NULL, ignore_message);
	tree->document = xmlNewDoc(NULL);
	tree->context = xmlXPathNewContext(tree->document);
	if (!tree->document || !tree->context)
		return error_no_memory(error);
	tree->context->error = ignore_error;
	tree->context->opLimit = OPERATION_LIMIT;
	return true;
}

void xml_tree_free(struct xml_tree *tree)
{
	xmlXPathFreeContext(tree->context);
	xmlFreeDoc(tree->document);
}

static bool take(const char **at, const char *word)
{
	bool found = !strncmp(*at, word, strlen(word));

	*at += found ? strlen(word) : 0;
	return found;
}

static bool take_name(const char **at, struct word *name)
{
	if (isdigit((unsigned char)**at) || **at == '-' || **at == '.')
		return false;
	for (*name = (struct word){ .bytes = *at }; is_name_byte(**at); ++*at)
		name->size++;
	return name->size;
}

static bool take_quoted(const char **at, struct word *value)
{
	const char *close = **at == '"' || **at == '\'' ? strchr(*at + 1, **at) : NULL;

	if (!close)
		return false;
	*value = (struct word){ .bytes = *at + 1, .size = (size_t)(close - *at - 1) };
	*at = close + 1;
	return true;
}

static bool take_step(const char **at, struct step *step)
{
	step->is_attribute = take(at, "@");
	if (!take_name(at, &step->name))
		return false;
	return step->is_attribute || !take(at, "[@") ||
	       (take_name(at, &step->attribute) && (take(at, "=") || take(at, " = ")) &&
		take_quoted(at, &step->value) && take(at, "]"));
}

static bool parse_plain(struct xml_path *path)
{
	const char *at = path->text;

	take(&at, "./");
	while (take(&at, "../"))
		path->ups++;
	do {
		if (path->step_count == STEP_LIMIT || !take_step(&at, &path->steps[path->step_count++]))
			return false;
	} while (take(&at, "/"));
	return !*at && (!path->ups || path->steps[0].is_attribute);
}

struct xml_path *xml_path_compile(struct xml_tree *tree, const struct schema_column *column, struct error *error)
{
	struct xml_path *path = calloc(1, sizeof *path);

	if (!path || !(path->text = strdup(column->path))) {
		free(path);
		error_no_memory(error);
		return NULL;
	}
	path->column = column;
	drop_prefixes(path->text);
	path->compiled = xmlXPathCtxtCompile(tree->context, (const xmlChar *)path->text);
	if (!path->compiled) {
		xml_path_free(path);
		refuse_path(column, error);
		return NULL;
	}
	if (parse_plain(path)) {
		xmlXPathFreeCompExpr(path->compiled);
		path->compiled = NULL;
	}
	return path;
}

void xml_path_free(struct xml_path *path)
{
	if (!path)
		return;
	xmlXPathFreeCompExpr(path->compiled);
	xmlFree(path->result);
	free(path->text);
	free(path);
}

static bool is_named(const struct xml_node *node, struct word name)
{
	return *node->name == *name.bytes && !strncmp(node->name, name.bytes, name.size) && !node->name[name.size];
}

static bool meets_condition(const struct step *step, const struct xml_nodes *nodes, uint32_t element)
{
	if (!step->attribute.bytes)
		return true;
	for (uint32_t at = element + 1; at < nodes->list[element].after && nodes->list[at].is_attribute; at++) {
		struct input_field value = xml_nodes_value(nodes, at);

		if (value.length == step->value.size && is_named(&nodes->list[at], step->attribute) &&
		    !memcmp(value.bytes, step->value.bytes, value.length))
			return true;
	}
	return false;
}

static uint32_t first_match(const struct step *step, size_t steps, const struct xml_nodes *nodes, uint32_t from)
{
	if (!steps)
		return from;
	xml_for_each_member(member, nodes, from) {
		const struct xml_node *node = &nodes->list[member];

		if (node->is_attribute != step->is_attribute || !is_named(node, step->name) ||
		    !meets_condition(step, nodes, member))
			continue;

		uint32_t match = first_match(step + 1, steps - 1, nodes, member);

		if (match != XML_NO_NODE)
			return match;
	}
	return XML_NO_NODE;
}

static struct input_field follow_plain(const struct xml_path *path, const struct xml_nodes *nodes, uint32_t at)
{
	for (size_t i = 0; i < path->ups && at != XML_NO_NODE; i++)
		at = nodes->list[at].parent;
	if (at != XML_NO_NODE)
		at = first_match(path->steps, path->step_count, nodes, at);
	return at == XML_NO_NODE ? field_of(FIELD_TEXT, "", 0) : xml_nodes_value(nodes, at);
}

/* To an element or an attribute. */
static bool add_text(xmlNode *parent, const char *bytes, size_t size)
{
	xmlNode *text = size ? xmlNewDocTextLen(parent->doc, (const xmlChar *)bytes, (int)size) : NULL;

	return !size || (text && xmlAddChild(parent, text));
}

/* Adds an element with its attributes, and if it is closed all that is in it. */
static xmlNode *add_element(xmlNode *parent, const struct xml_nodes *nodes, uint32_t place)
{
	const struct xml_node *node = &nodes->list[place];
	xmlNode *element = xmlNewDocNode(parent->doc, NULL, (const xmlChar *)node->name, NULL);
	bool closed = node->after != XML_NO_NODE;
	uint32_t text = node->start;

	if (!element)
		return NULL;
	xmlAddChild(parent, element);
	xml_for_each_member(member, nodes, place) {
		const struct xml_node *inner = &nodes->list[member];

		if (inner->is_attribute) {
			xmlAttr *attribute = xmlNewProp(element, (const xmlChar *)inner->name, NULL);
			struct input_field value = xml_nodes_value(nodes, member);

			if (!attribute || !add_text((xmlNode *)attribute, value.bytes, value.length))
				return NULL;
		} else if (closed) {
			if ((inner->start > text &&
			     !add_text(element, nodes->text.bytes + text, inner->start - text)) ||
			    !add_element(element, nodes, member))
				return NULL;
			text = inner->end;
		}
	}
	return !closed || node->end == text || add_text(element, nodes->text.bytes + text, node->end - text) ? element
													     : NULL;
}

/* Returns the tree's element for a row or one of its ancestors. An ancestor is made once for all of its rows. */
static xmlNode *mirror(struct xml_tree *tree, const struct xml_nodes *nodes, uint32_t place)
{
	if (place == XML_NO_NODE)
		return (xmlNode *)tree->document;

	xmlNode *parent = mirror(tree, nodes, nodes->list[place].parent);

	if (!parent || place < nodes->unchanged)
		return parent ? parent->children : NULL;

	xmlNode *stale = parent->children;

	xmlUnlinkNode(stale);
	xmlFreeNode(stale);
	return add_element(parent, nodes, place);
}

/* libxml2 would round a number to 15 digits. */
static xmlChar *text_of(xmlXPathObject *result)
{
	char text[VALUE_TEXT_SIZE] = "";

	if (result->type != XPATH_NUMBER)
		return xmlXPathCastToString(result);
	if (__builtin_isfinite(result->floatval))
		value_format(&(struct value){ .type = TYPE_FLOAT, .real = result->floatval }, text);
	return xmlCharStrdup(text);
}

bool xml_path_follow(struct xml_path *path, struct xml_tree *tree, struct xml_nodes *nodes, uint32_t row,
		     struct input_field *field, struct error *error)
{
	if (!path->compiled) {
		*field = follow_plain(path, nodes, row);
		return true;
	}
	tree->context->doc = tree->document;
	tree->context->node = mirror(tree, nodes, row);
	tree->context->opCount = 0;
	if (!tree->context->node)
		return error_no_memory(error);
	nodes->unchanged = nodes->count;

	xmlXPathObject *result = xmlXPathCompiledEval(path->compiled, tree->context);

	if (!result)
		return refuse_path(path->column, error);
	xmlFree(path->result);
	path->result = text_of(result);
	xmlXPathFreeObject(result);
	if (!path->result)
		return error_no_memory(error);
	*field = field_of(FIELD_TEXT, (const char *)path->result, strlen((const char *)path->result));
	return true;
}
