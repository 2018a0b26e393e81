/* A value goes on in the lines that are indented under it or start with `+`. A keyword with no value, or a line with no
 * keyword, is a heading: the lines under it are its values, and a keyword there is `heading/keyword`. It also counts by
 * itself if the tree does not know the heading, which is then a mere title. */
#include "userspace/whois/attributes.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/whois/diagnose.h"

struct layout {
	struct whois_record_builder *record_builder;
	const struct whois_tree *tree;
	struct whois_lines lines;
	struct whois_diagnosis diagnosis;

	/* The last line with a keyword, which is held until it is known to be whole. */
	bool open, held;
	bool rpsl; /* as its keyword is in lower case, so its value can end in a comment */
	size_t indent;
	struct whois_attribute attribute;
	char value[WHOIS_VALUE_SIZE];

	char heading[WHOIS_KEYWORD_SIZE]; /* or empty */
	size_t heading_indent;
	bool bare;  /* it had no colon, so it also stands over lines that are not indented */
	bool title; /* it was a block by itself, and so is a mere title over the next */
	bool alone; /* nothing has come under it yet */

	char opening[WHOIS_KEYWORD_SIZE]; /* the block's first keyword of RWhois, or empty */
	bool opened;                      /* another has followed it */
};

/* In RPSL `#` starts a comment, though people write `Store #12` there too. */
static void add_text(struct layout *layout, const char *text)
{
	char *value = layout->value, *from = value + strlen(value);

	if (*value)
		whois_text_append(value, " ");
	whois_text_append(value, text);
	for (char *mark = from; layout->rpsl && (mark = strchr(mark, '#')); mark++) {
		if ((mark == value || mark[-1] == ' ') && !isdigit((unsigned char)mark[1 + (mark[1] == ' ')])) {
			*mark = '\0';
			break;
		}
	}
	for (char *end = value + strlen(value); end > value && end[-1] == ' ';)
		*--end = '\0';
}

static void release(struct layout *layout)
{
	if (layout->held)
		whois_record_builder_take(layout->record_builder, &layout->attribute);
	layout->held = false;
}

static void hold(struct layout *layout, const struct whois_keyword *keyword, const char *value)
{
	release(layout);
	layout->attribute = (struct whois_attribute){ keyword, layout->value, layout->lines.number };
	layout->held = true;
	layout->value[0] = '\0';
	if (keyword)
		add_text(layout, value);
}

static void end_block(struct layout *layout)
{
	release(layout);
	whois_record_builder_end_block(layout->record_builder);
	layout->open = false;
	layout->opening[0] = '\0';
	layout->title = layout->alone;
	if (!layout->title)
		layout->heading[0] = '\0';
}

static bool take_pattern(struct layout *layout, const struct whois_pattern *pattern)
{
	char *text = layout->lines.text;
	regmatch_t groups[1 + WHOIS_GROUP_LIMIT];

	if (!strstr(text, pattern->contains) || strlen(text) > WHOIS_PATTERN_LINE_LIMIT ||
	    regexec(pattern->regex, text, LENGTH(groups), groups, 0))
		return false;
	layout->rpsl = layout->alone = false;
	end_block(layout);
	for (size_t i = 1; i <= pattern->regex->re_nsub; i++) {
		char value[WHOIS_PATTERN_LINE_LIMIT + 1] = "";

		if (groups[i].rm_so >= 0)
			memcpy(value, text + groups[i].rm_so, groups[i].rm_eo - groups[i].rm_so);
		hold(layout, whois_tree_find(layout->tree, pattern->keywords[i - 1]), value);
	}
	end_block(layout);
	return true;
}

static bool fills(const struct layout *layout, bool (*test)(const struct whois_tree *tree, size_t slot))
{
	const struct whois_keyword *keyword = layout->attribute.keyword;

	for (size_t i = 0; keyword && i < keyword->count; i++)
		if (keyword->rules[i].action == WHOIS_FILLS && test(layout->tree, keyword->rules[i].slot))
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

/* An indented `word: text` is still part of the value in RPSL. It is not in answers that are laid out for the eye, nor
 * after a key, whose line may be the first and have lost its own indentation. */
static bool continues(const struct layout *layout)
{
	const struct whois_lines *lines = &layout->lines;

	if (!layout->open)
		return false;
	if (lines->text[0] == '+')
		return true;
	return lines->indent > layout->indent &&
	       (!*lines->keyword || (layout->tree->scope == WHOIS_IN_RECORD && !fills(layout, is_key)));
}

static void take_continuation(struct layout *layout)
{
	const char *text = layout->lines.text;

	text += *text == '+' ? 1 + (text[1] == ' ') : 0;
	if (fills(layout, is_list))
		hold(layout, layout->attribute.keyword, text);
	else if (layout->attribute.keyword)
		add_text(layout, text);
}

static void set_heading(struct layout *layout, const char *text, bool bare)
{
	size_t length = strlen(text) < sizeof layout->heading / 2 ? strlen(text) : 0;

	*(char *)mempcpy(layout->heading, text, length) = '\0';
	layout->heading_indent = layout->lines.indent;
	layout->bare = layout->alone = bare;
	layout->title = false;
}

/* A record of RWhois does not start with its key, and need not follow a blank line. It starts as the one before did. */
static void part_rwhois_records(struct layout *layout)
{
	const char *keyword = layout->lines.keyword;
	bool again = !strcmp(keyword, layout->opening);

	if (again && layout->opened && layout->record_builder->keyed)
		end_block(layout);
	layout->opened = *layout->opening && !again;
	if (!*layout->opening)
		memcpy(layout->opening, keyword, strlen(keyword) + 1);
}

static void take_pair(struct layout *layout)
{
	const struct whois_lines *lines = &layout->lines;
	const struct whois_keyword *keyword = NULL;
	char path[2 * WHOIS_KEYWORD_SIZE];

	layout->alone = false;
	if (strchr(lines->keyword, ':'))
		part_rwhois_records(layout);

	bool under = *layout->heading && lines->indent + layout->bare > layout->heading_indent;

	if (under) {
		snprintf(path, sizeof path, "%s/%s", layout->heading, lines->keyword);
		keyword = whois_tree_find(layout->tree, path);
	}
	under &= !layout->title;
	if (!keyword && !(under && whois_tree_find(layout->tree, layout->heading)))
		keyword = whois_tree_find(layout->tree, lines->keyword);
	layout->rpsl = !lines->keyword[strspn(lines->keyword, "abcdefghijklmnopqrstuvwxyz0123456789-_")];
	hold(layout, keyword, lines->value);
	if (!keyword)
		whois_record_builder_note_unknown(layout->record_builder, lines->keyword);
	layout->indent = lines->indent;
	layout->open =
		*lines->value || (layout->tree->scope == WHOIS_IN_RECORD &&
				  (layout->record_builder->keyed || layout->record_builder->kind != WHOIS_PLAIN));
	if (!under && !(layout->title && layout->open))
		set_heading(layout, layout->open ? "" : lines->keyword, false);
}

static void take_text(struct layout *layout)
{
	const struct whois_lines *lines = &layout->lines;
	const struct whois_keyword *keyword;

	layout->open = layout->rpsl = false;
	if (*layout->heading && !layout->title && lines->indent + !layout->bare > layout->heading_indent) {
		layout->alone = false;
		hold(layout, whois_tree_find(layout->tree, layout->heading), lines->text);
	} else if (lines->text[strspn(lines->text, "-=")]) { /* a heading may be underlined */
		set_heading(layout, lines->text, true);
		if ((keyword = whois_tree_find(layout->tree, layout->heading)))
			hold(layout, keyword, "");
	}
}

static void take_line(struct layout *layout)
{
	const struct whois_lines *lines = &layout->lines;

	whois_diagnosis_note(&layout->diagnosis, layout->tree, lines);
	if (!*lines->text) {
		end_block(layout);
		return;
	}
	if (*lines->text == '%' || *lines->text == '#')
		return;
	if (continues(layout)) {
		take_continuation(layout);
		return;
	}
	for (size_t i = 0; i < layout->tree->pattern_count; i++)
		if (take_pattern(layout, &layout->tree->patterns[i]))
			return;
	if (*lines->keyword)
		take_pair(layout);
	else
		take_text(layout);
}

/* What has been read so far: records of any fate, with the objects that can be rows; and the other objects. */
struct hash_table {
	uint64_t records, objects;
};

static struct hash_table tally_of(const struct whois_record_builder *record_builder)
{
	const struct whois_tree *tree = record_builder->tree;
	struct hash_table hash_table = {
		record_builder->registry.records + record_builder->bad + record_builder->skipped, 0
	};

	for (size_t i = 0; i < tree->object_count; i++) {
		if (tree->slots[tree->node_count + i].type == WHOIS_PREFIX)
			hash_table.records += record_builder->registry.objects[i];
		else
			hash_table.objects += record_builder->registry.objects[i];
	}
	return hash_table;
}

bool whois_attributes_read(struct whois_record_builder *record_builder, const char *path, struct error *error)
{
	struct layout *layout = calloc(1, sizeof *layout);

	if (!layout)
		return error_no_memory(error);

	bool good = whois_lines_open(&layout->lines, path, error);

	if (good) {
		struct hash_table before = tally_of(record_builder);

		layout->record_builder = record_builder;
		layout->tree = record_builder->tree;
		whois_record_builder_begin_file(record_builder, layout->lines.input.bytes.name);
		while (!layout->lines.ended && (good = whois_lines_next(&layout->lines, error) &&
						       whois_temp_db_check(&record_builder->registry.temp_db, error)))
			take_line(layout);
		whois_record_builder_end_file(record_builder, good);

		struct hash_table after = tally_of(record_builder);

		if (good && after.records == before.records)
			record_builder->unread += whois_diagnosis_tell(&layout->diagnosis, record_builder,
								       after.objects > before.objects);
		whois_lines_close(&layout->lines);
	}
	free(layout);
	return good;
}
