/* Makes rows of the elements and text that libxml2's SAX parser reports. Only one row and its ancestors are held. */
#include <inttypes.h>
#include <libxml/SAX2.h>
#include <stdio.h>
#include <string.h>

#include "userspace/input/rows/xml_reader.h"

enum { ENTITY_SIZE_LIMIT = 4096, ENTITY_LIMIT = 1024 };
enum { ATTRIBUTE_PARTS = 5, ATTRIBUTE_VALUE = 3, ATTRIBUTE_END = 4 }; /* as SAX2 passes them */
/* A chunk with more different names is left to the main reader, which counts them for the whole document. */
enum { CHUNK_NAME_LIMIT = 1000 };

static struct xml *xml_of(void *parser)
{
	return ((xmlParserCtxt *)parser)->_private;
}

void xml_fail(struct xml *xml, const char *why)
{
	if (!xml->failure.kind)
		error_set(&xml->failure, ERROR_RUNTIME, "%s, line %" PRIu64 ": %s", xml->records.text->bytes.name,
			  xml->records.at.line, why);
}

void xml_refuse_encoding(struct xml *xml)
{
	xml_fail(xml, "this encoding is not supported; convert the file to UTF-8 with iconv");
}

static void check_memory(struct xml *xml, bool had_memory)
{
	if (!had_memory)
		xml_fail(xml, "there is not enough memory for this element");
}

static void note_error(void *parser, xml_error *cause)
{
	struct xml *xml = xml_of(parser);
	const char *message = cause->message ? cause->message : "";

	check_memory(xml, cause->code != XML_ERR_NO_MEMORY);
	if (!xml->failure.kind && (cause->level == XML_ERR_FATAL || cause->code == XML_WAR_UNDECLARED_ENTITY))
		error_set(&xml->failure, ERROR_RUNTIME, "%s, line %" PRIu64 ", column %d: this is not XML: %.*s",
			  xml->records.text->bytes.name, xml->first_line + (cause->line > 0 ? cause->line - 1 : 0),
			  cause->int2, (int)strcspn(message, "\n"), message);
}

/* An entity that is only a short text cannot fetch anything, and cannot grow by nesting. */
static void declare_entity(void *parser, const xmlChar *name, int type, const xmlChar *public_id,
			   const xmlChar *system_id, xmlChar *content)
{
	struct xml *xml = xml_of(parser);

	if (type != XML_INTERNAL_GENERAL_ENTITY || !content)
		xml_fail(xml, "external and parameter entities are refused");
	else if (strpbrk((const char *)content, "&<") || xmlStrlen(content) > ENTITY_SIZE_LIMIT ||
		 ++xml->entities > ENTITY_LIMIT)
		xml_fail(xml,
			 "entities are refused if they hold markup, other entities or over 4 KiB, or are over 1,024");
	else
		xmlSAX2EntityDecl(parser, name, type, public_id, system_id, content);
}

static bool refuse_length(struct xml *xml)
{
	xml_fail(xml, "an element is longer than 8 MiB, with its entities expanded; does ELEMENT name the rows?");
	return false;
}

void xml_add_weight(struct xml *xml, size_t size, size_t nodes)
{
	xml->weight += size;
	xml->nodes += nodes;
	if (xml->oversize.kind)
		return;
	if (xml->weight > RECORD_ELEMENT_LIMIT)
		error_set(&xml->oversize, ERROR_INCOMPLETE,
			  "the element is longer than 8 MiB; does ELEMENT name the rows?");
	else if (xml->weight * XML_BYTE_COST + xml->nodes * XML_NODE_COST > xml->records.tree_limit)
		records_refuse_tree(&xml->records, &xml->oversize);
}

static xmlEntity *find_entity(void *parser, const xmlChar *name)
{
	struct xml *xml = xml_of(parser);
	xmlEntity *entity = xmlSAX2GetEntity(parser, name);

	if (!entity)
		return NULL;
	xml_add_weight(xml, entity->length, 0);
	return xml->weight <= RECORD_ELEMENT_LIMIT || refuse_length(xml) ? entity : NULL;
}

static void add_text(void *parser, const xmlChar *text, int length)
{
	struct xml *xml = xml_of(parser);

	if (xml->row_depth && !xml->oversize.kind)
		check_memory(xml, xml_nodes_add_text(&xml->held, (const char *)text, (size_t)length));
}

static bool is_row(const struct xml *xml, const char *name)
{
	const char *element = xml->records.declared ? xml->records.declared->element : NULL;

	if (!element)
		return xml->depth == 2;
	return !strcasecmp(name, strchr(element, ':') ? strchr(element, ':') + 1 : element);
}

/* Only ASCII has the same bytes in the input as in the parser, whatever the encoding. */
static void expect_end_tag(struct xml *xml, const char *prefix, const char *name)
{
	char *at = xml->end_tag;

	*at = '\0';
	if ((prefix ? strlen(prefix) : 0) + strlen(name) + sizeof "</:" > XML_END_TAG_SIZE)
		return;
	at = stpcpy(at, "</");
	if (prefix)
		at = stpcpy(stpcpy(at, prefix), ":");
	for (at = stpcpy(at, name); at > xml->end_tag;)
		if (*--at & 0x80)
			*xml->end_tag = '\0';
}

/* Names lose their namespaces, or no plain XPath would match in a document that has a default one. */
static void start_element(void *parser, const xmlChar *local_name, const xmlChar *prefix, const xmlChar *uri,
			  int namespace_count, const xmlChar **namespaces, int attribute_count, int defaulted_count,
			  const xmlChar **attributes)
{
	struct xml *xml = xml_of(parser);
	const char *name = (const char *)local_name;

	(void)uri, (void)namespace_count, (void)namespaces;
	xml->rooted = true;
	xml->tag = (struct open_tag){ 0 };
	xml_add_weight(xml, 0, 1 + (size_t)attribute_count);
	if (++xml->depth > RECORD_DEPTH_LIMIT) {
		xml->records.at.line = xml->first_line + (uint64_t)xmlSAX2GetLineNumber(parser) - 1;
		xml_fail(xml, "elements are nested more than 64 deep");
	}
	if (!xml->row_depth) {
		if (xml->ready)
			xml_refuse_encoding(xml);
		if (is_row(xml, name)) {
			xml->row_depth = xml->depth;
			xml->row_node = xml->held.count;
			xml->records.line = xml->records.at.line;
			expect_end_tag(xml, (const char *)prefix, name);
		} else if (xml->oversize.kind) {
			xml_fail(xml, xml->oversize.message);
		} else if (!*xml->stray && (xml->depth > 1 || xml->documents > 1)) {
			snprintf(xml->stray, sizeof xml->stray, "%s", name);
		}
	}
	if (xml->oversize.kind || xml->failure.kind)
		return;

	bool had_memory = xml_nodes_open(&xml->held, name);

	for (int i = 0; had_memory && i < attribute_count - defaulted_count; i++, attributes += ATTRIBUTE_PARTS)
		had_memory = xml_nodes_add_attribute(&xml->held, (const char *)attributes[0],
						     (const char *)attributes[ATTRIBUTE_VALUE],
						     (size_t)(attributes[ATTRIBUTE_END] - attributes[ATTRIBUTE_VALUE]));
	check_memory(xml, had_memory);
}

static void end_element(void *parser, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri)
{
	struct xml *xml = xml_of(parser);
	size_t depth = xml->depth--;

	(void)name, (void)prefix, (void)uri;
	if (depth == xml->chunk_depth)
		xml_fail(xml, "an element ends that began before the chunk");
	if (xml->failure.kind)
		return;
	if (xml->row_depth && depth > xml->row_depth) {
		if (!xml->oversize.kind)
			xml_nodes_close(&xml->held);
		return;
	}
	if (xml->row_depth) {
		xml->bad = xml->oversize.kind;
		xml->ready = xml->bad || xml_row_take(&xml->row, &xml->records, &xml->held, xml_nodes_close(&xml->held),
						      &xml->failure);
		xml->rows++;
	}
	xml_nodes_cut(&xml->held, xml->row_depth ? xml->row_node : xml->held.open);
	xml->row_depth = xml->weight = xml->nodes = 0;
	xml->oversize.kind = ERROR_NONE;
}

bool xml_begin_document(struct xml *xml)
{
	/* With no handler for them, no external subset is loaded, and comments and declarations take no memory. */
	xmlSAXHandler handler = {
		.initialized = XML_SAX2_MAGIC,
		.startDocument = xmlSAX2StartDocument,
		.internalSubset = xmlSAX2InternalSubset,
		.entityDecl = declare_entity,
		.getEntity = find_entity,
		.startElementNs = start_element,
		.endElementNs = end_element,
		.characters = add_text,
		.ignorableWhitespace = add_text,
		.cdataBlock = add_text,
		.serror = note_error,
	};

	xml->parser = xmlCreatePushParserCtxt(&handler, NULL, NULL, 0, NULL);
	if (!xml->parser)
		return error_no_memory(&xml->failure);
	xml->parser->_private = xml;
	xmlCtxtUseOptions(xml->parser, XML_PARSE_NONET | XML_PARSE_NOENT | XML_PARSE_NODICT |
					       (xml->records.text->utf16 ? XML_PARSE_IGNORE_ENC : 0));
	xml_row_forget_names(&xml->row);
	xml->first_line = xml->records.at.line;
	xml->documents++;
	return true;
}

void xml_end_document(struct xml *xml)
{
	if (xml->parser) {
		xmlFreeDoc(xml->parser->myDoc);
		xmlFreeParserCtxt(xml->parser);
	}
	xml->parser = NULL;
	xml_nodes_cut(&xml->held, 0);
	xml->depth = xml->row_depth = xml->weight = xml->nodes = xml->entities = 0;
	xml->tag = (struct open_tag){ 0 };
	xml->oversize.kind = ERROR_NONE;
	xml->rooted = xml->in_cut_cdata = false;
}

bool xml_begin_chunk(struct xml *xml, const struct xml *parent)
{
	static const char start[] = "<chunk>";

	xml_end_document(xml);
	xml->failure.kind = ERROR_NONE;
	xml->ready = false;
	if (!xml_begin_document(xml))
		return false;
	xmlParseChunk(xml->parser, start, sizeof start - 1, false);
	xml->row_depth = 0;
	xml->depth = xml->chunk_depth = parent->depth;
	return !xml->failure.kind && xml_nodes_copy(&xml->held, &parent->held);
}

bool xml_end_chunk(struct xml *xml)
{
	static const char end[] = "</chunk>";

	if (xml->row_depth || xmlDictSize(xml->parser->dict) > CHUNK_NAME_LIMIT)
		return false;
	xml->chunk_depth = 0;
	xmlParseChunk(xml->parser, end, sizeof end - 1, true);
	return xml->parser->wellFormed && !xml->failure.kind;
}
