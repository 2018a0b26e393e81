/* Counts how often each field is filled, and the keywords that a tree does not know. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/whois/parsing_tree.h"

enum { WHOIS_CENSUS_LIMIT = 8192, WHOIS_CENSUS_SHOWN = 20 };

struct whois_census {
	struct sink sink; /* for the rows */
	const struct whois_tree *tree;
	uint64_t rows, filled[WHOIS_NODE_LIMIT];
	struct hsearch_data *index;
	size_t count;
	struct whois_stranger {
		char keyword[WHOIS_KEYWORD_SIZE];
		uint64_t count;
	} strangers[WHOIS_CENSUS_LIMIT];
};

extern const struct heading whois_census_heading;

/* NULL without memory. */
struct whois_census *whois_census_new(const struct whois_tree *tree);
/* Once it is full, only those that it has seen are counted. */
void whois_census_note(struct whois_census *census, const char *keyword);
/* The fields, then the commonest keywords. Nothing can be noted after this. */
bool whois_census_send(struct whois_census *census, struct sink *sink, struct error *error);
void whois_census_free(struct whois_census *census);
