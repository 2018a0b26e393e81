/* The records of XML: an element each, from one document or from several in a row.
 *
 * This drives the push parser on which xmlTextReader is built, because that reader gives an element only once something
 * follows it, and so would hold back the last alert in a pipe.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/xml_reader.h"

enum { ATTRIBUTE_LIMIT = 2 * SCHEMA_COLUMN_LIMIT, NAME_LIMIT = 100000 };
/* How far past its limit a row may get before the rest of a value in it is skipped. */
enum { SLACK = 1 << 20, PUSH_SIZE = 64 << 10 };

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
		xml_fail(xml, "an element has more than 8,192 attributes");
	else if (unparsed > MIN((size_t)RECORD_ELEMENT_LIMIT, xml->records.tree_limit / XML_BYTE_COST) + SLACK)
		xml_fail(xml, "a tag or a comment is longer than 8 MiB, or than an eighth of --max-memory");
	else if (xmlDictSize(xml->parser->dict) > NAME_LIMIT)
		xml_fail(xml, "the document has more than 100,000 different names");
}

static void advance(struct xml *xml, const char *to)
{
	struct text_reader *text = xml->records.text;

	for (const char *at = text->next; (at = memchr(at, '\n', to - at)); at++)
		xml->records.at.line++;
	text->next = to;
}

/* So that the parser's messages still name the right lines. */
static void count_unparsed_lines(struct xml *xml, uint64_t count)
{
	xml->parser->input->line = (int)(xml->parser->input->line + count);
}

static void skip_to(struct xml *xml, const char *to)
{
	uint64_t before = xml->records.at.line;

	advance(xml, to);
	count_unparsed_lines(xml, xml->records.at.line - before);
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
	replay->last_line = xml->records.at.line;
}

/* Keeps the text from the end of the root's start tag, or of a row that was too large. */
static void keep_from_next_row(struct xml *xml)
{
	struct text_reader *text = xml->records.text;

	if (!is_past_prologue(xml) || xml->oversize.kind) {
		text_reader_keep(text, text->buffer, 0);
	} else if (!text->kept_limit) {
		text_reader_keep(text, text->next, RECORD_ELEMENT_LIMIT + SLACK);
		xml->replay.line_number = xml->records.at.line;
	}
	if (!xml->parser)
		xml->replay.size = 0;
}

/* Tag by tag, as it was pushed the first time. */
static bool replay_prologue(struct xml *xml, struct error *error)
{
	const struct replay *replay = &xml->replay;

	if (!xml_begin_document(xml))
		return error_no_memory(error);
	for (const char *at = replay->prologue, *end = at + replay->size, *close; (close = memchr(at, '>', end - at));
	     at = close + 1)
		xmlParseChunk(xml->parser, at, (int)(close + 1 - at), false);
	xml->records.at.line = replay->line_number;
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
		xml->records.at.line += *text->next++ == '\n';
		return;
	}
	if ((!xml->parser && !xml_begin_document(xml)) || skip_value(xml) || skip_cdata(xml))
		return;

	const char *start = text->next;

	advance(xml, push_end(xml));
	xml_add_weight(xml, text->next - start, 0);
	if (xml->replay.seeking && !is_past_prologue(xml))
		extend_prologue(xml, start, text->next - start);
	xmlParseChunk(xml->parser, start, (int)(text->next - start), false);
	if (!xml->parser->wellFormed || xml->parser->disableSAX)
		xml_fail(xml, "this is not XML in the encoding that it names");
	else
		check_parser(xml);
	if (xml->oversize.kind && !xml->row_depth && !xml->tag.scanned)
		xml_fail(xml, xml->oversize.message);
	if (xml->rooted && !xml->depth && !xml->records.parent)
		xml_end_document(xml);
}

static void check_end(struct xml *xml)
{
	const struct schema *declared = xml->records.declared;

	/* Comments may follow the last root. */
	if (xml->depth ||
	    (xml->parser && (xml->documents == 1 ||
			     xml->parser->input->cur + strspn((const char *)xml->parser->input->cur, " \t\r\n") <
				     xml->parser->input->end)))
		xml_fail(xml, "the XML ends before its elements are closed, so it may be cut short");
	else if (!xml->rows && declared && declared->element && *xml->stray)
		error_set(&xml->failure, ERROR_RUNTIME, "%s has no element '%s', but others such as '%s'; see ELEMENT",
			  xml->records.text->bytes.name, declared->element, xml->stray);
	else if (!xml->rows && declared && declared->element)
		snprintf(xml->records.remark, sizeof xml->records.remark, "it has no element '%s'", declared->element);
}

/* The parser's line and column are moved past the chunks that others have parsed. */
static void pass_chunks(struct xml *xml)
{
	xmlParserInput *input = xml->parser->input;
	int line = (int)(xml->records.at.line - xml->first_line + 1);

	input->col = (line == input->line ? input->col : 1) + (int)xml->records.at.column;
	input->line = line;
	xml->records.at.column = 0;
}

static enum record_status next(struct records *records, struct error *error)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);
	struct text_reader *text = records->text;

	if (xml->parser && xml->given != text_reader_offset(text))
		pass_chunks(xml);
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
	xml->given = text_reader_offset(text);
	if (!xml->failure.kind && xml->ready && xml->bad) {
		records->column = 1;
		error_set(error, ERROR_INCOMPLETE, "%s", xml->oversize.message);
		return RECORD_BAD;
	}
	if (xml->replay.seeking && xml->ready && !text->kept_limit)
		xml_refuse_encoding(xml);
	xml->replay.seeking = false;
	if (!xml->failure.kind)
		return xml->ready ? RECORD_READ : RECORD_END;
	*error = xml->failure;
	return RECORD_FAILED;
}

static bool restart(struct records *records, struct error *error)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);

	xml_end_document(xml);
	xml->failure.kind = ERROR_NONE;
	xml->ready = false;
	records->at = (struct record_place){ .line = 1 };
	xml->given = text_reader_offset(records->text);
	xml->rows = xml->documents = 0;
	return !xml->replay.size || replay_prologue(xml, error);
}

/* A place's column counts characters, as libxml2's does, but from where the main reader stopped. */
static size_t column_after(size_t column, const char *text, size_t size)
{
	const char *line_feed = memrchr(text, '\n', size), *at = line_feed ? line_feed + 1 : text, *end = text + size;

	column = (line_feed ? 0 : column) + (size_t)(end - at);
	for (; end - at >= WORD_BYTES && !(word_at(at) & EACH_BYTE(0x80)); at += WORD_BYTES)
		;
	for (; at < end; at++)
		column -= (*at & 0xc0) == 0x80;
	return column;
}

/* Before the last tag that looks like the start of a row. A chunk's parser knows no declared encoding or attributes. */
static size_t cut(const struct records *records, const char *text, size_t size, struct record_place *place)
{
	const struct xml *xml = CONTAINER_OF(records, struct xml, records);
	const xmlParserCtxt *parser = xml->parser;

	if (!xml->depth || xml->row_depth || !*xml->end_tag || parser->input->cur != parser->input->end ||
	    parser->input->buf->encoder || parser->attsSpecial)
		return 0;

	const char *name = xml->end_tag + strlen("</");
	size_t length = strlen(name);

	for (const char *at = text + size - MIN(size, length + 1); (at = memrchr(text, '<', (size_t)(at - text)));) {
		if (!memcmp(at + 1, name, length) && strchr(" \t\r\n/>", at[1 + length])) {
			place->column = column_after(place->column, text, (size_t)(at - text));
			return (size_t)(at - text);
		}
	}
	return 0;
}

/* Anything but good rows fails, with no message, and is left to the main reader. */
static enum record_status next_in_chunk(struct records *records, struct error *error)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);
	struct text_reader *text = records->text;

	if (!text->bytes.name) { /* it is a new chunk */
		text->bytes.name = records->parent->text->bytes.name;
		records->at.column = column_after(records->at.column, text->next, text_reader_left(text));
		if (!xml_begin_chunk(xml, CONTAINER_OF(records->parent, struct xml, records)))
			return RECORD_FAILED;
	}
	for (xml->ready = false; !xml->ready && !xml->failure.kind && text->next != text->end;)
		push(xml);
	if (xml->failure.kind || (xml->ready && xml->bad))
		return RECORD_FAILED;
	if (xml->ready)
		return RECORD_READ;
	if (xml_end_chunk(xml))
		text_reader_more(text, error);
	return RECORD_FAILED;
}

static struct records *fork_xml(const struct records *records, struct text_reader *chunk)
{
	struct error ignored;
	struct records *forked = xml_records_open(chunk, records->declared, &ignored);

	if (forked) {
		forked->parent = records;
		forked->next = next_in_chunk;
	}
	return forked;
}

static void close_xml(struct records *records)
{
	struct xml *xml = CONTAINER_OF(records, struct xml, records);

	xml_end_document(xml);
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
	records->fork = fork_xml;
	records->cut = cut;
	records->close = close_xml;
	records->text = text;
	records->declared = declared;
	records->fields = xml->row.fields;
	xml->records.at.line = 1;
	xml->replay.seeking = text->bytes.pipe && !declared;
	xmlInitParser();
	if (xml_row_start(&xml->row, declared, error))
		return records;
	close_xml(records);
	return NULL;
}
