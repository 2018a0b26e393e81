/* The state of reading one file. A value continues on the lines that are indented under it or start with `+`. A keyword
 * with no value, or a line with no keyword, is a heading. The lines under a heading are its values, and a keyword under
 * it is looked up as `heading/keyword`. If the tree does not know the heading, it is only a title, and the keyword is
 * also looked up alone. */
#include "userspace/whois/attributes.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/whois/diagnose.h"

struct attribute_reader {
	struct whois_record_builder *builder;
	const struct whois_tree *tree;
	struct whois_lines lines;
	struct whois_diagnosis diagnosis;

	/* The last attribute is held back until it is known to have no more lines. */
	bool open, held;
	bool rpsl; /* its keyword is in lower case, as in RPSL, so its value can end in a comment */
	size_t indent;
	struct whois_attribute attribute;
	char value[WHOIS_VALUE_SIZE];

	char heading[WHOIS_KEYWORD_SIZE]; /* or empty */
	size_t heading_indent;
	bool bare;  /* the heading had no colon, so it also covers lines that are not indented */
	bool title; /* the heading was a block by itself, so it is only a title for the next block */
	bool alone; /* no line has come under the heading yet */

	char opening[WHOIS_KEYWORD_SIZE]; /* the block's first RWhois keyword, or empty */
	bool opened;                      /* a different keyword has followed `opening` */
};

/* Appends to the value. In RPSL `#` starts a comment, unless a number follows it, as in `Store #12`. */
static void add_text(struct attribute_reader *reader, const char *text)
{
	char *value = reader->value, *from = value + strlen(value);

	if (*value)
		whois_text_append(value, " ");
	whois_text_append(value, text);
	for (char *mark = from; reader->rpsl && (mark = strchr(mark, '#')); mark++) {
		if ((mark == value || mark[-1] == ' ') && !isdigit((unsigned char)mark[1 + (mark[1] == ' ')])) {
			*mark = '\0';
			break;
		}
	}
	for (char *end = value + strlen(value); end > value && end[-1] == ' ';)
		*--end = '\0';
}

static void release(struct attribute_reader *reader)
{
	if (reader->held)
		whois_record_builder_take(reader->builder, &reader->attribute);
	reader->held = false;
}

static void hold(struct attribute_reader *reader, const struct whois_keyword *keyword, const char *value)
{
	release(reader);
	reader->attribute =
		(struct whois_attribute){ .keyword = keyword, .value = reader->value, .line = reader->lines.number };
	reader->held = true;
	reader->value[0] = '\0';
	if (keyword)
		add_text(reader, value);
}

static void end_block(struct attribute_reader *reader)
{
	release(reader);
	whois_record_builder_end_block(reader->builder);
	reader->open = false;
	reader->opening[0] = '\0';
	reader->title = reader->alone;
	if (!reader->title)
		reader->heading[0] = '\0';
}

static bool take_pattern(struct attribute_reader *reader, const struct whois_pattern *pattern)
{
	char *text = reader->lines.text;
	regmatch_t groups[1 + WHOIS_GROUP_LIMIT];

	if (!strstr(text, pattern->contains) || strlen(text) > WHOIS_PATTERN_LINE_LIMIT ||
	    regexec(pattern->regex, text, LENGTH(groups), groups, 0))
		return false;
	reader->rpsl = reader->alone = false;
	end_block(reader);
	for (size_t i = 1; i <= pattern->regex->re_nsub; i++) {
		char value[WHOIS_PATTERN_LINE_LIMIT + 1] = "";

		if (groups[i].rm_so >= 0)
			memcpy(value, text + groups[i].rm_so, groups[i].rm_eo - groups[i].rm_so);
		hold(reader, whois_tree_find(reader->tree, pattern->keywords[i - 1]), value);
	}
	end_block(reader);
	return true;
}

static bool fills(const struct attribute_reader *reader, bool (*test)(const struct whois_tree *tree, size_t slot))
{
	const struct whois_keyword *keyword = reader->attribute.keyword;

	for (size_t i = 0; keyword && i < keyword->count; i++)
		if (keyword->rules[i].action == WHOIS_FILLS && test(reader->tree, keyword->rules[i].slot))
			return true;
	return false;
}

static bool is_list(const struct whois_tree *tree, size_t slot)
{
	return tree->slots[slot].list;
}

static bool is_key(const struct whois_tree *tree, size_t slot)
{
	(void)tree;
	return !slot;
}

/* Whether this line continues the held value. In RPSL an indented `word: text` does. It does not in answers that are
 * formatted for people, nor after a key, which may be a file's first line and have lost its own indentation. */
static bool continues(const struct attribute_reader *reader)
{
	const struct whois_lines *lines = &reader->lines;

	if (!reader->open)
		return false;
	if (lines->text[0] == '+')
		return true;
	return lines->indent > reader->indent &&
	       (!*lines->keyword || (reader->tree->scope == WHOIS_IN_RECORD && !fills(reader, is_key)));
}

static void take_continuation(struct attribute_reader *reader)
{
	const char *text = reader->lines.text;

	text += *text == '+' ? 1 + (text[1] == ' ') : 0;
	if (fills(reader, is_list))
		hold(reader, reader->attribute.keyword, text);
	else if (reader->attribute.keyword)
		add_text(reader, text);
}

static void set_heading(struct attribute_reader *reader, const char *text, bool bare)
{
	size_t length = strlen(text) < sizeof reader->heading / 2 ? strlen(text) : 0;

	*(char *)mempcpy(reader->heading, text, length) = '\0';
	reader->heading_indent = reader->lines.indent;
	reader->bare = reader->alone = bare;
	reader->title = false;
}

/* An RWhois record need not start with its key or follow a blank line. So a new one starts when the block's first
 * keyword comes again. */
static void split_rwhois_records(struct attribute_reader *reader)
{
	const char *keyword = reader->lines.keyword;
	bool again = !strcmp(keyword, reader->opening);

	if (again && reader->opened && reader->builder->keyed)
		end_block(reader);
	reader->opened = *reader->opening && !again;
	if (!*reader->opening)
		memcpy(reader->opening, keyword, strlen(keyword) + 1);
}

static void take_pair(struct attribute_reader *reader)
{
	const struct whois_lines *lines = &reader->lines;
	const struct whois_keyword *keyword = NULL;
	char path[2 * WHOIS_KEYWORD_SIZE];

	reader->alone = false;
	if (strchr(lines->keyword, ':'))
		split_rwhois_records(reader);

	bool under = *reader->heading && lines->indent + reader->bare > reader->heading_indent;

	if (under) {
		snprintf(path, sizeof path, "%s/%s", reader->heading, lines->keyword);
		keyword = whois_tree_find(reader->tree, path);
	}
	under &= !reader->title;
	if (!keyword && !(under && whois_tree_find(reader->tree, reader->heading)))
		keyword = whois_tree_find(reader->tree, lines->keyword);
	reader->rpsl = !lines->keyword[strspn(lines->keyword, "abcdefghijklmnopqrstuvwxyz0123456789-_")];
	hold(reader, keyword, lines->value);
	if (!keyword)
		whois_record_builder_note_unknown(reader->builder, lines->keyword);
	reader->indent = lines->indent;
	reader->open = *lines->value || (reader->tree->scope == WHOIS_IN_RECORD &&
					 (reader->builder->keyed || reader->builder->kind != WHOIS_PLAIN));
	if (!under && !(reader->title && reader->open))
		set_heading(reader, reader->open ? "" : lines->keyword, false);
}

static void take_text(struct attribute_reader *reader)
{
	const struct whois_lines *lines = &reader->lines;
	const struct whois_keyword *keyword;

	reader->open = reader->rpsl = false;
	if (*reader->heading && !reader->title && lines->indent + !reader->bare > reader->heading_indent) {
		reader->alone = false;
		hold(reader, whois_tree_find(reader->tree, reader->heading), lines->text);
	} else if (lines->text[strspn(lines->text, "-=")]) { /* a heading may be underlined */
		set_heading(reader, lines->text, true);
		if ((keyword = whois_tree_find(reader->tree, reader->heading)))
			hold(reader, keyword, "");
	}
}

static void take_line(struct attribute_reader *reader)
{
	const struct whois_lines *lines = &reader->lines;

	whois_diagnosis_note(&reader->diagnosis, reader->tree, lines);
	if (!*lines->text) {
		end_block(reader);
		return;
	}
	if (*lines->text == '%' || *lines->text == '#')
		return;
	if (continues(reader)) {
		take_continuation(reader);
		return;
	}
	for (size_t i = 0; i < reader->tree->pattern_count; i++)
		if (take_pattern(reader, &reader->tree->patterns[i]))
			return;
	if (*lines->keyword)
		take_pair(reader);
	else
		take_text(reader);
}

/* Counts of what has been read. `records` includes those that were bad or skipped, and objects that can become rows. */
struct read_counts {
	uint64_t records, objects;
};

static struct read_counts count_read(const struct whois_record_builder *builder)
{
	const struct whois_tree *tree = builder->tree;
	struct read_counts counts = { .records = builder->registry.records + builder->bad + builder->skipped,
				      .objects = 0 };

	for (size_t i = 0; i < tree->object_count; i++) {
		if (tree->slots[tree->node_count + i].type == WHOIS_PREFIX)
			counts.records += builder->registry.objects[i];
		else
			counts.objects += builder->registry.objects[i];
	}
	return counts;
}

bool whois_attributes_read(struct whois_record_builder *builder, const char *path, struct error *error)
{
	struct attribute_reader *reader = calloc(1, sizeof *reader);

	if (!reader)
		return error_no_memory(error);

	bool good = whois_lines_open(&reader->lines, path, error);

	if (good) {
		struct read_counts before = count_read(builder);

		reader->builder = builder;
		reader->tree = builder->tree;
		whois_record_builder_begin_file(builder, reader->lines.input.bytes.name);
		while (!reader->lines.ended && (good = whois_lines_next(&reader->lines, error) &&
						       whois_temp_db_check(&builder->registry.temp_db, error)))
			take_line(reader);
		whois_record_builder_end_file(builder, good);

		struct read_counts after = count_read(builder);

		if (good && after.records == before.records)
			builder->unread +=
				whois_diagnosis_report(&reader->diagnosis, builder, after.objects > before.objects);
		whois_lines_close(&reader->lines);
	}
	free(reader);
	return good;
}
