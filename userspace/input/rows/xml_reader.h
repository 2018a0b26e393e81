/* The state of a reader of XML. xml_records.c gives the text to libxml2's parser, and xml_events.c makes rows of what
 * that finds. */
#pragma once

#include <libxml/parser.h>

#include "userspace/input/rows/xml_row.h"

/* Newer versions of libxml2 deprecate members of the parser's state for which 2.9 has no function. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* What a row takes with its tree for XPath, rounded up: for an element or an attribute with its text; for each byte. */
enum { XML_NODE_COST = 320, XML_BYTE_COST = 2 };
enum { XML_END_TAG_SIZE = 128 };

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
	uint64_t first_line; /* of the document */
	uint64_t rows, documents;
	uint64_t given;          /* the offset in the text up to which it has been parsed here, and not in chunks */
	size_t depth, row_depth; /* the root's is 1; `row_depth` is 0 outside a row */
	size_t chunk_depth;      /* of the element that a chunk is in, or 0 */
	size_t weight;           /* bytes read and expanded since `held` was last cut back */
	size_t nodes;            /* made since then */
	size_t entities;
	struct xml_nodes held;
	char end_tag[XML_END_TAG_SIZE]; /* how the latest row's begins, or "" if that is not known */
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

/* Ends the input, unless it has failed already. */
void xml_fail(struct xml *xml, const char *why);
/* For an encoding in which a byte `>` does not always end a tag. */
void xml_refuse_encoding(struct xml *xml);
/* Counts bytes and nodes against the limits of a row. */
void xml_add_weight(struct xml *xml, size_t size, size_t nodes);
bool xml_begin_document(struct xml *xml);
/* For a chunk: begins a document that stands where `parent` does, within the same elements. */
bool xml_begin_chunk(struct xml *xml, const struct xml *parent);
/* Whether the chunk has ended where it began, outside any row, tag or comment. */
bool xml_end_chunk(struct xml *xml);
void xml_end_document(struct xml *xml);
