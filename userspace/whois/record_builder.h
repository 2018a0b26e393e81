/* Decides whose each attribute is: a record's, one of its objects', or nobody's. A block is the lines between two blank
 * ones, and its first keyword says what it is about. */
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
	bool skipped, accompanied;
	char refused[96]; /* the start of a key that could not be read */
};

struct whois_record_builder {
	const struct whois_tree *tree;
	struct whois_registry registry;
	struct whois_stats *stats; /* or NULL */
	struct notices *notices;
	uint64_t bad;     /* records that are left out for their keys */
	uint64_t skipped; /* records that stand for "not found" */
	uint64_t unread;  /* files that gave no record, and are not known to have none */
	const char *file;
	uint64_t files;

	/* The block. */
	enum { WHOIS_PLAIN, WHOIS_OBJECT, WHOIS_NOBODYS } kind;
	bool begun, keyed;
	bool awaits_key;                 /* it opened with a key's keyword, but no value */
	bool sequel;                     /* the block before held a key alone, so this one is the record's own */
	size_t size;                     /* in attributes */
	bool led;                        /* its first line gave it its kind */
	const struct whois_rule *opener; /* of an object */
	const struct whois_keyword *key, *prior; /* the keywords of its key, and of the attribute before */

	/* The last record stays open for what follows it, and the last adjacent object for the record after it. */
	struct whois_draft drafts[3], *block, *last, *spare;
	int spare_object; /* or -1 */
};

/* NULL without memory. */
struct whois_record_builder *whois_record_builder_new(const struct whois_tree *tree, struct whois_stats *stats,
						      struct notices *notices);
void whois_record_builder_begin_file(struct whois_record_builder *record_builder, const char *name);
void whois_record_builder_take(struct whois_record_builder *record_builder, const struct whois_attribute *attribute);
void whois_record_builder_note_unknown(struct whois_record_builder *record_builder, const char *keyword);
void whois_record_builder_end_block(struct whois_record_builder *record_builder);
/* Unless it is `whole`, the record that it ends in is dropped. */
void whois_record_builder_end_file(struct whois_record_builder *record_builder, bool whole);
void whois_record_builder_free(struct whois_record_builder *record_builder);
