/* The lines of WHOIS text, each split into its keyword and its value. */
#pragma once

#include "userspace/input/text_reader.h"
#include "userspace/whois/parsing_tree.h"

enum { WHOIS_LINE_LIMIT = 8192 }; /* bytes; the rest of a longer line is ignored */

struct whois_lines {
	struct text_reader input;
	struct wait_policy wait_policy;
	iconv_t legacy;
	bool ended;

	uint64_t number;
	size_t indent;
	char text[3 * WHOIS_LINE_LIMIT + 1]; /* trimmed, with a single space between words */
	char keyword[WHOIS_KEYWORD_SIZE];    /* empty if it has none */
	const char *value;                   /* in `text` */
};

/* After a failure there is nothing to close. */
bool whois_lines_open(struct whois_lines *lines, const char *path, struct error *error);
/* Reads the next line, or sets `ended`. */
bool whois_lines_next(struct whois_lines *lines, struct error *error);
void whois_lines_close(struct whois_lines *lines);
