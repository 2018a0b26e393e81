/* The records of XML: an element each, from one document or from several in a row.
 *
 * This drives the push parser on which xmlTextReader is built, because that reader gives an element only once something
 * follows it, and so would hold back the last alert in a pipe. Only one row and its ancestors are held.
 */
#include <inttypes.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/xml_row.h"

/* Newer versions of libxml2 deprecate members of the parser's state for which 2.9 has no function. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { ENTITY_SIZE_LIMIT = 4096, ENTITY_LIMIT = 1024 };
enum { ATTRIBUTE_LIMIT = 2 * SCHEMA_COLUMN_LIMIT, NAME_LIMIT = 100000 };
/* What a row takes with its tree for XPath, rounded up: for an element or an attribute with its text; for each byte of
 * a row. */
enum { NODE_COST = 320, BYTE_COST = 2 };
/* How far past its limit a row may get before the rest of a value in it is skipped. */
enum { SLACK = 1 << 20, PUSH_SIZE = 64 << 10 };
enum { ATTRIBUTE_PARTS = 5, ATTRIBUTE_VALUE = 3, ATTRIBUTE_END = 4 }; /* as SAX2 passes them */
enum { END_TAG_SIZE = 128 };

/* A start tag that the parser holds until its end has come. */
struct open_tag {
	size_t scanned, attributes;
	char quote;        /* within a value, the one that will end it */
	bool in_reference; /* after & and before ; */
	bool cut;          /* the rest of the value is being skipped */
};

/* A pipe is read again from its first good row, for the parser cannot be rewound and what came before may be any size.
 */
struct replay {
	bool seeking;   /* that row has not been found yet */
	char *prologue; /* the document up to the end of its root's start tag */
	size_t size;
	uint64_t first_line, last_line; /* of the prologue */
	uint64_t line_number;           /* where the kept text begins */
};

struct xml {
	struct records records;
	xmlParserCtxt *parser; /* NULL between documents */
	struct error failure;
	uint64_t line_number; /* at the text's `next` */
	uint64_t first_line;  /* of the document */
	uint64_t rows, documents;
	size_t depth, row_depth; /* the root's is 1; `row_depth` is 0 outside a row */
	size_t weight;           /* bytes read and expanded since `held` was last cut back */
	size_t nodes;            /* made since then */
	size_t entities;
	struct xml_nodes held;
	char end_tag[END_TAG_SIZE]; /* how the open row's must begin, or "" if that is not known */
	struct open_tag tag;
	bool in_cut_cdata; /* the rest of a CDATA section is being skipped */
	size_t brackets;   /* then: how many ] came last */
	struct replay replay;
	/* A row that is too large is parsed to its end, but no more of it is held. */
	struct error oversize;
	uint32_t row_node; /* the first that the open row added to `held`, or would have */
	char stray[64];    /* the first element that might have been a row, and was not */
	bool rooted;       /* the document's root has begun */
	bool ready;        /* a row waits to be given out */
	bool bad;          /* but was too large, as the message of `oversize` still says */
	struct xml_row row;
};

static struct xml *xml_of(void *parser)
{
	return ((xmlParserCtxt *)parser)->_private;
}

static void fail(struct xml *xml, const char *why)
{
	if (!xml->failure.kind)
		error_set(&xml->failure, ERROR_RUNTIME, "%s, line %" PRIu64 ": %s", xml->records.text->bytes.name,
			  xml->line_number, why);
}

/* For an encoding in which a byte `>` does not always end a tag. */
static void refuse_encoding(struct xml *xml)
{
	fail(xml, "this encoding is not supported; convert the file to UTF-8 with iconv");
}

static void check_memory(struct xml *xml, bool had_memory)
{
	if (!had_memory)
		fail(xml, "there is not enough memory for this element");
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
		fail(xml, "external and parameter entities are refused");
	else if (strpbrk((const char *)content, "&<") || xmlStrlen(content) > ENTITY_SIZE_LIMIT ||
		 ++xml->entities > ENTITY_LIMIT)
		fail(xml, "entities are refused if they hold markup, other entities or over 4 KiB, or are over 1,024");
	else
		xmlSAX2EntityDecl(parser, name, type, public_id, system_id, content);
}

static bool refuse_length(struct xml *xml)
{
	fail(xml, "an element is longer than 8 MiB, with its entities expanded; does ELEMENT name the rows?");
	return false;
}

static void add_weight(struct xml *xml, size_t size, size_t nodes)
{
	xml->weight += size;
	xml->nodes += nodes;
	if (xml->oversize.kind)
		return;
	if (xml->weight > RECORD_ELEMENT_LIMIT)
		error_set(&xml->oversize, ERROR_INCOMPLETE,
			  "the element is longer than 8 MiB; does ELEMENT name the rows?");
	else if (xml->weight * BYTE_COST + xml->nodes * NODE_COST > xml->records.tree_limit)
		records_refuse_tree(&xml->records, &xml->oversize);
}

static xmlEntity *find_entity(void *parser, const xmlChar *name)
{
	struct xml *xml = xml_of(parser);
	xmlEntity *entity = xmlSAX2GetEntity(parser, name);

	if (!entity)
		return NULL;
	add_weight(xml, entity->length, 0);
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
	if ((prefix ? strlen(prefix) : 0) + strlen(name) + sizeof "</:" > END_TAG_SIZE)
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
	add_weight(xml, 0, 1 + (size_t)attribute_count);
	if (++xml->depth > RECORD_DEPTH_LIMIT) {
		xml->line_number = xml->first_line + (uint64_t)xmlSAX2GetLineNumber(parser) - 1;
		fail(xml, "elements are nested more than 64 deep");
	}
	if (!xml->row_depth) {
		if (xml->ready)
			refuse_encoding(xml);
		if (is_row(xml, name)) {
			xml->row_depth = xml->depth;
			xml->row_node = xml->held.count;
			xml->records.line = xml->line_number;
			expect_end_tag(xml, (const char *)prefix, name);
		} else if (xml->oversize.kind) {
			fail(xml, xml->oversize.message);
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

static bool begin_document(struct xml *xml)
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
	xml->first_line = xml->line_number;
	xml->documents++;
	return true;
}

static void end_document(struct xml *xml)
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

static void scan_open_tag(struct open_tag *tag, const xmlChar *start, size_t size)
{
	for (; tag->scanned < size; tag->scanned++) {
		char byte = (char)start[tag->scanned];

		if (byte == tag->quote) {
			tag->quote = '\0';
		} else if (tag->quote) {
			tag->in_reference = byte == '&' || (tag->in_reference && byte != ';');
		} else if (byte == '"' || byte == '\'') {
			tag->quote = byte;
			tag->attributes++;
		}
	}
}

/* Bounds what the parser holds, apart from the row. */
static void check_parser(struct xml *xml)
{
	const xmlParserInput *input = xml->parser->input;
	size_t unparsed = (size_t)(input->end - input->cur);

	if (unparsed > 1 && *input->cur == '<' && !strchr("!?/", input->cur[1]))
		scan_open_tag(&xml->tag, input->cur, unparsed);
	if (xml->tag.attributes > ATTRIBUTE_LIMIT)
		fail(xml, "an element has more than 8,192 attributes");
	else if (unparsed > MIN((size_t)RECORD_ELEMENT_LIMIT, xml->records.tree_limit / BYTE_COST) + SLACK)
		fail(xml, "a tag or a comment is longer than 8 MiB, or than an eighth of --max-memory");
	else if (xmlDictSize(xml->parser->dict) > NAME_LIMIT)
		fail(xml, "the document has more than 100,000 different names");
}

static void advance(struct xml *xml, const char *to)
{
	struct text_reader *text = xml->records.text;

	for (const char *at = text->next; (at = memchr(at, '\n', to - at)); at++)
		xml->line_number++;
	text->next = to;
}

/* So that the parser's messages still name the right lines. */
static void count_unparsed_lines(struct xml *xml, uint64_t count)
{
	xml->parser->input->line = (int)(xml->parser->input->line + count);
}

static void skip_to(struct xml *xml, const char *to)
{
	uint64_t before = xml->line_number;

	advance(xml, to);
	count_unparsed_lines(xml, xml->line_number - before);
}

/* In a row that is too large, the rest of an attribute's value is kept from the parser. The cut must not be within a
 * reference or a character. */
static bool skip_value(struct xml *xml)
{
	const struct text_reader *text = xml->records.text;
	struct open_tag *tag = &xml->tag;

	tag->cut |= xml->oversize.kind && tag->quote && !tag->in_reference && (*text->next & 0xc0) != 0x80;
	if (!tag->cut)
		return false;

	const char *quote = memchr(text->next, tag->quote, text_reader_left(text));

	skip_to(xml, quote ? quote : text->end);
	tag->cut = !quote;
	return !quote;
}

/* In such a row the rest of a CDATA section is skipped too, as the parser would hold it whole. */
static bool skip_cdata(struct xml *xml)
{
	const struct text_reader *text = xml->records.text;
	const char *at = text->next;

	xml->in_cut_cdata |= xml->oversize.kind && xml->parser->instate == XML_PARSER_CDATA_SECTION &&
			     (*at & 0xc0) != 0x80 && *at != ']' && *at != '>';
	if (!xml->in_cut_cdata)
		return false;
	for (; at < text->end && xml->in_cut_cdata; at++) {
		xml->in_cut_cdata = *at != '>' || xml->brackets < 2;
		xml->brackets = *at == ']' ? xml->brackets + 1 : 0;
	}
	skip_to(xml, at);
	if (!xml->in_cut_cdata)
		xmlParseChunk(xml->parser, "]]>", 3, false);
	return true;
}

/* The parser starts only with the fourth byte, so it has not yet told of a root such as <a>. */
static bool is_past_prologue(const struct xml *xml)
{
	return xml->depth || (xml->parser && xml->replay.size == 3 && xml->replay.prologue[2] == '>');
}

static void extend_prologue(struct xml *xml, const char *bytes, size_t size)
{
	struct replay *replay = &xml->replay;
	char *longer = realloc(replay->prologue, replay->size + size);

	if (!longer) {
		error_no_memory(&xml->failure);
		return;
	}
	memcpy(longer + replay->size, bytes, size);
	replay->prologue = longer;
	replay->size += size;
	replay->first_line = xml->first_line;
	replay->last_line = xml->line_number;
}

/* Keeps the text from the end of the root's start tag, or of a row that was too large. */
static void keep_from_next_row(struct xml *xml)
{
	struct text_reader *text = xml->records.text;

	if (!is_past_prologue(xml) || xml->oversize.kind) {
		text_reader_keep(text, text->buffer, 0);
	} else if (!text->kept_limit) {
		text_reader_keep(text, text->next, RECORD_ELEMENT_LIMIT + SLACK);
		xml->replay.line_number = xml->line_number;
	}
	if (!xml->parser)
		xml->replay.size = 0;
}

/* Tag by tag, as it was pushed the first time. */
static bool replay_prologue(struct xml *xml, struct error *error)
{
	const struct replay *replay = &xml->replay;

	if (!begin_document(xml))
		return error_no_memory(error);
	for (const char *at = replay->prologue, *end = at + replay->size, *close; (close = memchr(at, '>', end - at));
	     at = close + 1)
		xmlParseChunk(xml->parser, at, (int)(close + 1 - at), false);
	xml->line_number = replay->line_number;
	xml->first_line = replay->first_line;
	count_unparsed_lines(xml, replay->line_number - replay->last_line);
	return true;
}

/* The most that can be pushed while at most one row or document ends, and that at the very end: the rest of a row, or
 * else one tag. */
static const char *push_end(const struct xml *xml)
{
	const char *start = xml->records.text->next;
	const char *end = start + MIN(text_reader_left(xml->records.text), (size_t)PUSH_SIZE);
	const xmlParserInput *input = xml->parser->input;

	/* What the parser holds back might be the start of the end tag. */
	if (xml->row_depth && *xml->end_tag && !xml->oversize.kind && input->cur == input->end) {
		const char *tag = memmem(start, (size_t)(end - start), xml->end_tag, strlen(xml->end_tag));

		if (!tag)
			return end;
		start = tag;
	}

	const char *close = memchr(start, '>', (size_t)(end - start));

	return close ? close + 1 : end;
}

static void push(struct xml *xml)
{
	struct text_reader *text = xml->records.text;

	if (!xml->parser && (*text->next == ' ' || (*text->next >= '\t' && *text->next <= '\r'))) {
		xml->line_number += *text->next++ == '\n';
		return;
	}
	if ((!xml->parser && !begin_document(xml)) || skip_value(xml) || skip_cdata(xml))
		return;

	const char *start = text->next;

	advance(xml, push_end(xml));
	add_weight(xml, text->next - start, 0);
	if (xml->replay.seeking && !is_past_prologue(xml))
		extend_prologue(xml, start, text->next - start);
	xmlParseChunk(xml->parser, start, (int)(text->next - start), false);
	if (!xml->parser->wellFormed || xml->parser->disableSAX)
		fail(xml, "this is not XML in the encoding that it names");
	else
		check_parser(xml);
	if (xml->oversize.kind && !xml->row_depth && !xml->tag.scanned)
		fail(xml, xml->oversize.message);
	if (xml->rooted && !xml->depth)
		end_document(xml);
}

static void check_end(struct xml *xml)
{
	const struct schema *declared = xml->records.declared;

	/* Comments may follow the last root. */
	if (xml->depth ||
	    (xml->parser && (xml->documents == 1 ||
			     xml->parser->input->cur + strspn((const char *)xml->parser->input->cur, " \t\r\n") <
				     xml->parser->input->end)))
		fail(xml, "the XML ends before its elements are closed, so it may be cut short");
	else if (!xml->rows && declared && declared->element && *xml->stray)
		error_set(&xml->failure, ERROR_RUNTIME, "%s has no element '%s', but others such as '%s'; see ELEMENT",
			  xml->records.text->bytes.name, declared->element, xml->stray);
	else if (!xml->rows && declared && declared->element)
		snprintf(xml->records.remark, sizeof xml->records.remark, "it has no element '%s'", declared->element);
}

static enum record_status next(struct records *records, struct error *error)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);
	struct text_reader *text = records->text;

	for (xml->ready = false; !xml->ready && !xml->failure.kind;) {
		if (xml->replay.seeking)
			keep_from_next_row(xml);
		if (text->next != text->end) {
			push(xml);
		} else if (text->ended) {
			check_end(xml);
			break;
		} else if (!text_reader_more(text, error)) {
			return RECORD_FAILED;
		}
	}
	if (!xml->failure.kind && xml->ready && xml->bad) {
		records->column = 1;
		error_set(error, ERROR_INCOMPLETE, "%s", xml->oversize.message);
		return RECORD_BAD;
	}
	if (xml->replay.seeking && xml->ready && !text->kept_limit)
		refuse_encoding(xml);
	xml->replay.seeking = false;
	if (!xml->failure.kind)
		return xml->ready ? RECORD_READ : RECORD_END;
	*error = xml->failure;
	return RECORD_FAILED;
}

static bool restart(struct records *records, struct error *error)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);

	end_document(xml);
	xml->failure.kind = ERROR_NONE;
	xml->line_number = 1;
	xml->rows = xml->documents = 0;
	return !xml->replay.size || replay_prologue(xml, error);
}

static void close_xml(struct records *records)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);

	end_document(xml);
	free(xml->replay.prologue);
	xml_nodes_free(&xml->held);
	xml_row_free(&xml->row);
	field_names_free(&records->field_names);
	free(xml);
}

struct records *xml_records_open(struct text_reader *text, const struct schema *declared, struct error *error)
{
	struct xml *xml = calloc(1, sizeof *xml);

	if (!xml) {
		error_no_memory(error);
		return NULL;
	}

	struct records *records = &xml->records;

	records->next = next;
	records->restart = restart;
	records->close = close_xml;
	records->text = text;
	records->declared = declared;
	records->fields = xml->row.fields;
	xml->line_number = 1;
	xml->replay.seeking = text->bytes.pipe && !declared;
	xmlInitParser();
	if (xml_row_start(&xml->row, declared, error))
		return records;
	close_xml(records);
	return NULL;
}
