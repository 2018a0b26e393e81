/* Counts how often each field is filled, and the keywords that a tree does not know. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/whois/parsing_tree.h"

enum { WHOIS_STATS_LIMIT = 8192, WHOIS_STATS_SHOWN = 20 };

struct whois_stats {
	struct sink sink; /* counts the rows that are sent to it */
	const struct whois_tree *tree;
	uint64_t rows, filled[WHOIS_NODE_LIMIT];
	struct hsearch_data *index;
	size_t count;
	struct whois_unknown_keyword {
		char keyword[WHOIS_KEYWORD_SIZE];
		uint64_t count;
	} unknowns[WHOIS_STATS_LIMIT];
};

extern const struct heading whois_stats_heading;

/* NULL if out of memory. */
struct whois_stats *whois_stats_new(const struct whois_tree *tree);
/* Counts an unknown keyword. Once the table is full, new keywords are ignored. */
void whois_stats_note(struct whois_stats *stats, const char *keyword);
/* Sends a row for each field, and then for the commonest unknown keywords. Do not call whois_stats_note afterwards. */
bool whois_stats_send(struct whois_stats *stats, struct sink *sink, struct error *error);
void whois_stats_free(struct whois_stats *stats);
