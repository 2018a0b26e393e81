#include "userspace/whois/record_builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define for_each_rule(rule, keyword)                                                                                   \
	for (const struct whois_rule *rule = (keyword)->rules; rule < (keyword)->rules + (keyword)->count; rule++)

static void clear(struct whois_draft *draft)
{
	whois_record_clear(&draft->values);
	draft->range_count = draft->yields = 0;
	draft->skipped = draft->has_adjacent_object = false;
	draft->refused[0] = '\0';
}

static void swap(struct whois_draft **one, struct whois_draft **other)
{
	struct whois_draft *draft = *one;

	*one = *other;
	*other = draft;
}

static bool has_key(const struct whois_draft *draft)
{
	return draft->values.ranks[0];
}

static bool spans_answer(const struct whois_record_builder *builder)
{
	return builder->tree->scope == WHOIS_IN_ANSWER;
}

struct whois_record_builder *whois_record_builder_new(const struct whois_tree *tree, struct whois_stats *stats,
						      struct notices *notices)
{
	struct whois_record_builder *builder = calloc(1, sizeof *builder);

	if (!builder)
		return NULL;
	builder->tree = tree;
	builder->stats = stats;
	builder->notices = notices;
	builder->block = &builder->drafts[0];
	builder->last = &builder->drafts[1];
	builder->spare = &builder->drafts[2];
	whois_registry_open(&builder->registry, tree);
	return builder;
}

void whois_record_builder_free(struct whois_record_builder *builder)
{
	if (builder)
		whois_registry_close(&builder->registry);
	free(builder);
}

void whois_record_builder_begin_file(struct whois_record_builder *builder, const char *name)
{
	builder->file = name;
	builder->files++;
	builder->spare_object = -1;
}

/* Whether a record has only its key. Many servers echo the name that was asked for, and then say in prose that it does
 * not exist. */
static bool is_an_echo(const struct whois_record_builder *builder, const struct whois_draft *draft)
{
	for (size_t slot = 1; slot < builder->tree->node_count; slot++)
		if (draft->values.ranks[slot])
			return false;
	return spans_answer(builder) && builder->tree->node_count > 1;
}

static void finish_last_record(struct whois_record_builder *builder)
{
	struct whois_draft *last = builder->last;
	uint64_t line = last->place & ((UINT64_C(1) << WHOIS_LINE_BITS) - 1);

	if (*last->refused && ++builder->bad <= WHOIS_BAD_SHOWN)
		notices_say(builder->notices, "%s, line %ju: cannot read '%s' as the %s of a record", builder->file,
			    (uintmax_t)line, last->refused, builder->tree->slots[0].name);
	builder->skipped += has_key(last) && last->skipped;
	if (has_key(last) && !last->skipped && !is_an_echo(builder, last)) {
		if (!last->range_count)
			whois_registry_add_record(&builder->registry, &last->values, NULL, 0, last->place);
		for (size_t i = 0; i < last->range_count; i++)
			whois_registry_add_record(&builder->registry, &last->values, &last->ranges[i], last->yields,
						  last->place);
	}
	clear(last);
}

/* Merges an object into the record next to it, unless their handles differ. Returns whether it did. */
static bool merge_adjacent_object(struct whois_record_builder *builder, struct whois_draft *record,
				  const struct whois_draft *other, int object)
{
	const struct whois_tree *tree = builder->tree;
	const struct whois_record *values = &other->values;
	size_t link = tree->node_count + object;

	if (!has_key(record) || record->has_adjacent_object ||
	    (record->values.ranks[link] && values->ranks[link] &&
	     strcmp(record->values.texts[link], values->texts[link]) != 0))
		return false;
	for (size_t slot = 1; slot < tree->node_count; slot++)
		if (values->ranks[slot])
			whois_record_offer(&record->values, tree, slot, values->ranks[slot], values->texts[slot]);
	record->values.ranks[link] = 0;
	return record->has_adjacent_object = true;
}

void whois_record_builder_end_block(struct whois_record_builder *builder)
{
	struct whois_draft *block = builder->block;
	int spare = builder->spare_object;

	if (!builder->begun)
		return;
	builder->spare_object = -1;
	if (builder->kind == WHOIS_OBJECT) {
		int object = builder->opener->scope;

		whois_registry_add_object(&builder->registry, &block->values, object, block->place);
		if (builder->opener->adjacent && !merge_adjacent_object(builder, builder->last, block, object)) {
			swap(&builder->block, &builder->spare);
			builder->spare_object = object;
		}
	} else if (builder->keyed && !spans_answer(builder)) {
		/* A record that refers to its object by handle does not take the one before it: its own comes later, or
		 * elsewhere. */
		if (spare >= 0 && !block->values.ranks[builder->tree->node_count + spare])
			merge_adjacent_object(builder, block, builder->spare, spare);
		finish_last_record(builder);
		swap(&builder->block, &builder->last);
	} else if (builder->kind == WHOIS_IRRELEVANT && !spans_answer(builder)) {
		finish_last_record(builder);
	}
	clear(builder->block);
	builder->sequel = builder->keyed && builder->size == 1;
	builder->size = 0;
	builder->kind = WHOIS_PLAIN;
	builder->begun = builder->keyed = builder->awaits_key = false;
	builder->key = builder->prior = NULL;
}

void whois_record_builder_end_file(struct whois_record_builder *builder, bool whole)
{
	if (whole || !spans_answer(builder))
		finish_last_record(builder);
}

void whois_record_builder_note_unknown(struct whois_record_builder *builder, const char *keyword)
{
	if (builder->stats && builder->kind != WHOIS_IRRELEVANT)
		whois_stats_note(builder->stats, keyword);
}

static const struct whois_rule *find_rule(const struct whois_attribute *attribute, enum whois_action action)
{
	for_each_rule(rule, attribute->keyword)
		if (rule->action == action && whois_condition_holds(&rule->condition, attribute->value))
			return rule;
	return NULL;
}

/* The first rule by which the attribute fills one of a record's first `count` slots. */
static const struct whois_rule *find_filler(const struct whois_attribute *attribute, size_t count)
{
	for_each_rule(rule, attribute->keyword)
		if (rule->action == WHOIS_FILLS && rule->scope < 0 && rule->slot < count &&
		    whois_condition_holds(&rule->condition, attribute->value))
			return rule;
	return NULL;
}

static uint64_t place_of(const struct whois_record_builder *builder, const struct whois_attribute *attribute)
{
	return builder->files << WHOIS_LINE_BITS | attribute->line;
}

/* Appends a comma-separated list of ranges to the draft, or appends nothing if any is invalid. */
static bool add_ranges(struct whois_draft *draft, enum whois_type type, char *text)
{
	size_t count = draft->range_count;

	for (char *item; (item = strsep(&text, ","));) {
		if (!item[strspn(item, " ")])
			continue;
		if (count == WHOIS_RANGE_LIMIT ||
		    !(type == WHOIS_ASN ? whois_range_of_numbers : whois_range_of_addresses)(item,
											     &draft->ranges[count++]))
			return false;
	}
	if (count == draft->range_count)
		return false;
	draft->range_count = count;
	return true;
}

/* Whether a second key in a block restates the first, as CIDR does NetRange, rather than starting another record. */
static bool restates_key(const struct whois_record_builder *builder, const struct whois_attribute *attribute)
{
	const struct whois_draft *block = builder->block;
	struct whois_range range;

	if (attribute->keyword == builder->key)
		return false;
	return !block->range_count || !whois_range_of_addresses(attribute->value, &range) ||
	       range.family == block->ranges[0].family;
}

static void take_key(struct whois_record_builder *builder, const struct whois_attribute *attribute,
		     const struct whois_rule *rule)
{
	const struct whois_tree *tree = builder->tree;
	bool ranged = whois_tree_is_ranged(tree);
	bool listing = ranged && builder->prior == attribute->keyword && builder->key == attribute->keyword;
	char text[WHOIS_VALUE_SIZE];

	if (!whois_text_select(tree, rule, attribute->value, text))
		return;
	if (builder->kind != WHOIS_PLAIN || (builder->keyed && !listing && !restates_key(builder, attribute)))
		whois_record_builder_end_block(builder);

	struct whois_draft *draft = spans_answer(builder) ? builder->last : builder->block;
	bool good = ranged || whois_text_convert(&tree->slots[0], rule, text), restated = builder->keyed && !listing;

	builder->begun = builder->keyed = true;
	if (restated && has_key(draft) && (!good || rule->rank > draft->values.ranks[0]))
		return;
	builder->key = attribute->keyword;
	if (spans_answer(builder) && !restated && !listing) {
		/* A registrar's answer follows its registry's answer for the same key, and adds to that record. */
		if (good && has_key(draft) && !strcmp(draft->values.texts[0], text) && !draft->skipped)
			return;
		finish_last_record(builder);
	}

	size_t earlier = draft->range_count;

	if (ranged && (good = add_ranges(draft, tree->slots[0].type, text)) && restated) {
		draft->range_count -= earlier;
		memmove(draft->ranges, draft->ranges + earlier, draft->range_count * sizeof *draft->ranges);
	}
	draft->place = place_of(builder, attribute);
	if (good)
		whois_record_offer(&draft->values, tree, 0, rule->rank, ranged ? "" : text);
	if (good && restated)
		draft->refused[0] = '\0';
	else if (!good && (listing || !has_key(draft)))
		snprintf(draft->refused, sizeof draft->refused, "%s", attribute->value);
}

/* Decides whether the attribute starts an object. That needs no blank line before it, except in an answer that is
 * formatted for people, where a contact's line can come in the middle of a record. */
static void classify(struct whois_record_builder *builder, const struct whois_attribute *attribute)
{
	const struct whois_rule *opener = find_rule(attribute, WHOIS_OPENS);
	bool first = !builder->begun;

	if (!first && spans_answer(builder))
		return;
	if (opener && !first) {
		if (builder->kind == WHOIS_PLAIN && find_filler(attribute, WHOIS_SLOT_LIMIT))
			return;
		if (builder->kind == WHOIS_OBJECT && opener != builder->opener &&
		    opener->scope == builder->opener->scope)
			return;
		if (builder->kind == WHOIS_IRRELEVANT && builder->led)
			return;
	}
	if (!opener && (builder->kind == WHOIS_IRRELEVANT || !find_rule(attribute, WHOIS_FOREIGN)))
		return;
	whois_record_builder_end_block(builder);
	builder->kind = opener ? WHOIS_OBJECT : WHOIS_IRRELEVANT;
	builder->opener = opener;
	builder->led = first;
	builder->block->place = place_of(builder, attribute);
}

/* The draft that the rule applies to in this block, or NULL. */
static struct whois_draft *subject_of(const struct whois_record_builder *builder, const struct whois_rule *rule)
{
	if (builder->kind != WHOIS_PLAIN)
		return builder->kind == WHOIS_OBJECT && rule->scope == builder->opener->scope ? builder->block : NULL;
	if (rule->scope >= 0)
		return NULL;
	if (!spans_answer(builder))
		return builder->block;
	return has_key(builder->last) && (builder->keyed || builder->sequel || rule->scope == WHOIS_IN_ANSWER)
		       ? builder->last
		       : NULL;
}

static void apply(struct whois_record_builder *builder, const struct whois_rule *rule, const char *value)
{
	const struct whois_tree *tree = builder->tree;
	struct whois_draft *draft = subject_of(builder, rule);
	char text[WHOIS_VALUE_SIZE];

	if (!draft || !whois_condition_holds(&rule->condition, value))
		return;
	if (rule->action == WHOIS_SKIPS)
		draft->skipped = true;
	if (rule->action == WHOIS_YIELDS && (!draft->yields || rule->rank < draft->yields))
		draft->yields = rule->rank;
	if (rule->action != WHOIS_FILLS || !rule->slot)
		return;

	uint16_t held = draft->values.ranks[rule->slot];

	if ((!held || rule->rank < held + tree->slots[rule->slot].list) && whois_text_select(tree, rule, value, text) &&
	    whois_text_convert(&tree->slots[rule->slot], rule, text))
		whois_record_offer(&draft->values, tree, rule->slot, rule->rank, text);
}

/* A key's keyword with no value can be a heading in a format that the tree does not know. What follows must not be
 * added to the previous record. */
static void take_keyless(struct whois_record_builder *builder, const struct whois_attribute *attribute)
{
	finish_last_record(builder);
	builder->last->place = place_of(builder, attribute);
	snprintf(builder->last->refused, sizeof builder->last->refused, "%s", "(nothing)");
}

void whois_record_builder_take(struct whois_record_builder *builder, const struct whois_attribute *attribute)
{
	const struct whois_rule *key = attribute->keyword ? find_filler(attribute, 1) : NULL;

	if (builder->awaits_key && !key)
		take_keyless(builder, attribute);
	builder->awaits_key = key && !*attribute->value && !builder->begun && spans_answer(builder);
	if (attribute->keyword) {
		if (!key)
			classify(builder, attribute);
		else if (builder->kind != WHOIS_IRRELEVANT || !builder->led || spans_answer(builder))
			take_key(builder, attribute, key);
		for_each_rule(rule, attribute->keyword)
			apply(builder, rule, attribute->value);
	}
	builder->begun = true;
	builder->size++;
	builder->prior = attribute->keyword;
}
