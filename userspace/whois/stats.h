/* Counts how often each field is filled, and the keywords that a tree does not know. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/whois/parsing_tree.h"

enum { WHOIS_STATS_LIMIT = 8192, WHOIS_STATS_SHOWN = 20 };

struct whois_stats {
	struct sink sink; /* for the rows */
	const struct whois_tree *tree;
	uint64_t rows, filled[WHOIS_NODE_LIMIT];
	struct hsearch_data *index;
	size_t count;
	struct whois_stranger {
		char keyword[WHOIS_KEYWORD_SIZE];
		uint64_t count;
	} strangers[WHOIS_STATS_LIMIT];
};

extern const struct heading whois_stats_heading;

/* NULL without memory. */
struct whois_stats *whois_stats_new(const struct whois_tree *tree);
/* Once it is full, only those that it has seen are counted. */
void whois_stats_note(struct whois_stats *stats, const char *keyword);
/* The fields, then the commonest keywords. Nothing can be noted after this. */
bool whois_stats_send(struct whois_stats *stats, struct sink *sink, struct error *error);
void whois_stats_free(struct whois_stats *stats);
