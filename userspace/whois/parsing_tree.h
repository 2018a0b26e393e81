/* A parsing tree, read from XML, gives the fields of one kind of record, and says which keywords fill them. It also
 * lists the objects, such as organisations and routes, that can supply more of a record's fields. */
#pragma once

#include <regex.h>

#include "cql/types/arena.h"
#include "cql/types/error.h"
#include "cql/types/value.h"

enum { WHOIS_NODE_LIMIT = 32, WHOIS_OBJECT_LIMIT = 8, WHOIS_KEYWORD_SIZE = 128, WHOIS_GROUP_LIMIT = 8 };
enum { WHOIS_YIELD_LIMIT = 255, WHOIS_PATTERN_LINE_LIMIT = 400 };

enum whois_type { WHOIS_TEXT, WHOIS_WORD, WHOIS_HOST, WHOIS_COUNTRY, WHOIS_DATE, WHOIS_ASN, WHOIS_PREFIX };
enum whois_part { WHOIS_WHOLE, WHOIS_NAME, WHOIS_HANDLE, WHOIS_SPELLED, WHOIS_BEFORE_STREET };

/* The scope in which a keyword applies. A scope of 0 or more is the index of one of the tree's objects. */
enum { WHOIS_IN_RECORD = -1, WHOIS_IN_ANSWER = -2 };

enum whois_action {
	WHOIS_FILLS,   /* fills a slot */
	WHOIS_OPENS,   /* starts an object */
	WHOIS_FOREIGN, /* starts an object that is irrelevant to every record */
	WHOIS_SKIPS,   /* marks the record as a placeholder for "not found" */
	WHOIS_YIELDS,  /* another record with the same key takes priority over this one */
};

/* A test of a value, ignoring case. Each part may be NULL. */
struct whois_condition {
	const char *is, *begins, *contains, *unless;
};

struct whois_rule {
	enum whois_action action;
	int scope;
	size_t slot;
	uint16_t rank; /* from 1; the lowest wins */
	struct whois_condition condition;
	const char *value, *before;   /* or NULL */
	const regex_t *except, *form; /* or NULL */
	enum whois_part part;
	bool adjacent;
};

struct whois_keyword {
	struct whois_rule *rules;
	size_t count;
};

struct whois_spelling {
	const char *text, *of;
};

struct whois_node {
	const char *name;
	enum whois_type type;
	bool list;
	struct whois_spelling *spellings;
	size_t spelling_count;
};

/* Matches a record that is all on one line. Each group of the regex gives the value of one keyword. */
struct whois_pattern {
	const char *contains;
	const regex_t *regex;
	const char *keywords[WHOIS_GROUP_LIMIT];
};

struct whois_expression {
	regex_t regex;
	struct whois_expression *next;
};

struct whois_tree {
	const char *name;
	int scope; /* the default for its keywords */
	/* The fields, with the key first. Then a slot for each object, which holds the id in an object, and the
	 * reference to it in a record. */
	struct whois_node slots[WHOIS_NODE_LIMIT + WHOIS_OBJECT_LIMIT];
	size_t node_count, object_count;
	struct whois_condition *blanks; /* values that mean "no value" */
	size_t blank_count;
	struct whois_pattern *patterns;
	size_t pattern_count;
	struct whois_expression *expressions; /* to be freed */
	struct hsearch_data *keywords;
	struct arena arena;
};

const char *whois_default_trees(void);
/* Reads the default trees if `path` is NULL. Call whois_tree_free even after a failure. */
bool whois_tree_read(struct whois_tree *tree, const char *path, const char *name, struct error *error);
void whois_tree_free(struct whois_tree *tree);

/* NULL if the tree does not know the keyword. */
const struct whois_keyword *whois_tree_find(const struct whois_tree *tree, const char *keyword);
bool whois_condition_holds(const struct whois_condition *condition, const char *value);

static inline bool whois_tree_is_ranged(const struct whois_tree *tree)
{
	return tree->slots[0].type == WHOIS_PREFIX || tree->slots[0].type == WHOIS_ASN;
}
