/* Builds records from attributes, deciding whether each attribute belongs to a record, to one of its objects, or to
 * neither. A block is the lines between two blank lines, and its first keyword says what it describes. */
#pragma once

#include "userspace/whois/registry.h"
#include "userspace/whois/stats.h"

enum { WHOIS_RANGE_LIMIT = 4096, WHOIS_BAD_SHOWN = 5 };

struct whois_attribute {
	const struct whois_keyword *keyword; /* NULL if the tree does not know it */
	const char *value;
	uint64_t line;
};

struct whois_draft {
	struct whois_record values;
	struct whois_range ranges[WHOIS_RANGE_LIMIT]; /* its key, if that is of addresses or AS numbers */
	size_t range_count;
	uint64_t place;
	uint8_t yields;
	bool skipped, has_adjacent_object;
	char refused[96]; /* the start of a key that could not be read */
};

struct whois_record_builder {
	const struct whois_tree *tree;
	struct whois_registry registry;
	struct whois_stats *stats; /* or NULL */
	struct notices *notices;
	uint64_t bad;     /* records left out because their key could not be read */
	uint64_t skipped; /* records that are placeholders for "not found" */
	uint64_t unread;  /* files that gave no record, but may have had some */
	const char *file;
	uint64_t files;

	/* The state of the current block. */
	enum { WHOIS_PLAIN, WHOIS_OBJECT, WHOIS_IRRELEVANT } kind;
	bool begun, keyed;
	bool awaits_key; /* it began with a key's keyword, but no value */
	bool sequel;     /* the previous block held only a key, so this one belongs to the same record */
	size_t size;     /* the number of attributes so far */
	bool led;        /* its first line decided its kind */
	const struct whois_rule *opener;         /* the rule that started the object */
	const struct whois_keyword *key, *prior; /* the keywords of its key, and of the previous attribute */

	/* `last` is the previous record, which an object after it may still add to. `spare` is the previous object,
	 * which may belong to the record after it. */
	struct whois_draft drafts[3], *block, *last, *spare;
	int spare_object; /* the index of the object in `spare`, or -1 */
};

/* NULL if out of memory. */
struct whois_record_builder *whois_record_builder_new(const struct whois_tree *tree, struct whois_stats *stats,
						      struct notices *notices);
void whois_record_builder_begin_file(struct whois_record_builder *builder, const char *name);
void whois_record_builder_take(struct whois_record_builder *builder, const struct whois_attribute *attribute);
void whois_record_builder_note_unknown(struct whois_record_builder *builder, const char *keyword);
void whois_record_builder_end_block(struct whois_record_builder *builder);
/* Unless the file was read `whole`, its unfinished record is dropped. */
void whois_record_builder_end_file(struct whois_record_builder *builder, bool whole);
void whois_record_builder_free(struct whois_record_builder *builder);
