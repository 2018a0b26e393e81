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
	draft->skipped = draft->accompanied = false;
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

static bool spans_answer(const struct whois_record_builder *record_builder)
{
	return record_builder->tree->scope == WHOIS_IN_ANSWER;
}

struct whois_record_builder *whois_record_builder_new(const struct whois_tree *tree, struct whois_stats *stats,
						      struct notices *notices)
{
	struct whois_record_builder *record_builder = calloc(1, sizeof *record_builder);

	if (!record_builder)
		return NULL;
	record_builder->tree = tree;
	record_builder->stats = stats;
	record_builder->notices = notices;
	record_builder->block = &record_builder->drafts[0];
	record_builder->last = &record_builder->drafts[1];
	record_builder->spare = &record_builder->drafts[2];
	whois_registry_open(&record_builder->registry, tree);
	return record_builder;
}

void whois_record_builder_free(struct whois_record_builder *record_builder)
{
	if (record_builder)
		whois_registry_close(&record_builder->registry);
	free(record_builder);
}

void whois_record_builder_begin_file(struct whois_record_builder *record_builder, const char *name)
{
	record_builder->file = name;
	record_builder->files++;
	record_builder->spare_object = -1;
}

/* Many servers repeat the name that was asked for before they say, in prose, that it is not there. */
static bool is_an_echo(const struct whois_record_builder *record_builder, const struct whois_draft *draft)
{
	for (size_t slot = 1; slot < record_builder->tree->node_count; slot++)
		if (draft->values.ranks[slot])
			return false;
	return spans_answer(record_builder) && record_builder->tree->node_count > 1;
}

static void shelve_last(struct whois_record_builder *record_builder)
{
	struct whois_draft *last = record_builder->last;
	uint64_t line = last->place & ((UINT64_C(1) << WHOIS_LINE_BITS) - 1);

	if (*last->refused && ++record_builder->bad <= WHOIS_BAD_SHOWN)
		notices_say(record_builder->notices, "%s, line %ju: cannot read '%s' as the %s of a record",
			    record_builder->file, (uintmax_t)line, last->refused, record_builder->tree->slots[0].name);
	record_builder->skipped += has_key(last) && last->skipped;
	if (has_key(last) && !last->skipped && !is_an_echo(record_builder, last)) {
		if (!last->range_count)
			whois_registry_add_record(&record_builder->registry, &last->values, NULL, 0, last->place);
		for (size_t i = 0; i < last->range_count; i++)
			whois_registry_add_record(&record_builder->registry, &last->values, &last->ranges[i],
						  last->yields, last->place);
	}
	clear(last);
}

/* An object beside a record is the record's own, unless their handles differ. */
static bool accompany(struct whois_record_builder *record_builder, struct whois_draft *record,
		      const struct whois_draft *other, int object)
{
	const struct whois_tree *tree = record_builder->tree;
	const struct whois_record *values = &other->values;
	size_t link = tree->node_count + object;

	if (!has_key(record) || record->accompanied ||
	    (record->values.ranks[link] && values->ranks[link] &&
	     strcmp(record->values.texts[link], values->texts[link]) != 0))
		return false;
	for (size_t slot = 1; slot < tree->node_count; slot++)
		if (values->ranks[slot])
			whois_record_offer(&record->values, tree, slot, values->ranks[slot], values->texts[slot]);
	record->values.ranks[link] = 0;
	return record->accompanied = true;
}

void whois_record_builder_end_block(struct whois_record_builder *record_builder)
{
	struct whois_draft *block = record_builder->block;
	int spare = record_builder->spare_object;

	if (!record_builder->begun)
		return;
	record_builder->spare_object = -1;
	if (record_builder->kind == WHOIS_OBJECT) {
		int object = record_builder->opener->scope;

		whois_registry_add_object(&record_builder->registry, &block->values, object, block->place);
		if (record_builder->opener->adjacent &&
		    !accompany(record_builder, record_builder->last, block, object)) {
			swap(&record_builder->block, &record_builder->spare);
			record_builder->spare_object = object;
		}
	} else if (record_builder->keyed && !spans_answer(record_builder)) {
		/* A record that names its object has it after it, or elsewhere. */
		if (spare >= 0 && !block->values.ranks[record_builder->tree->node_count + spare])
			accompany(record_builder, block, record_builder->spare, spare);
		shelve_last(record_builder);
		swap(&record_builder->block, &record_builder->last);
	} else if (record_builder->kind == WHOIS_NOBODYS && !spans_answer(record_builder)) {
		shelve_last(record_builder);
	}
	clear(record_builder->block);
	record_builder->sequel = record_builder->keyed && record_builder->size == 1;
	record_builder->size = 0;
	record_builder->kind = WHOIS_PLAIN;
	record_builder->begun = record_builder->keyed = record_builder->awaits_key = false;
	record_builder->key = record_builder->prior = NULL;
}

void whois_record_builder_end_file(struct whois_record_builder *record_builder, bool whole)
{
	if (whole || !spans_answer(record_builder))
		shelve_last(record_builder);
}

void whois_record_builder_note_unknown(struct whois_record_builder *record_builder, const char *keyword)
{
	if (record_builder->stats && record_builder->kind != WHOIS_NOBODYS)
		whois_stats_note(record_builder->stats, keyword);
}

static const struct whois_rule *find_rule(const struct whois_attribute *attribute, enum whois_action action)
{
	for_each_rule(rule, attribute->keyword)
		if (rule->action == action && whois_condition_holds(&rule->condition, attribute->value))
			return rule;
	return NULL;
}

/* The first rule by which it fills one of a record's first `count` slots. */
static const struct whois_rule *find_filler(const struct whois_attribute *attribute, size_t count)
{
	for_each_rule(rule, attribute->keyword)
		if (rule->action == WHOIS_FILLS && rule->scope < 0 && rule->slot < count &&
		    whois_condition_holds(&rule->condition, attribute->value))
			return rule;
	return NULL;
}

static uint64_t place_of(const struct whois_record_builder *record_builder, const struct whois_attribute *attribute)
{
	return record_builder->files << WHOIS_LINE_BITS | attribute->line;
}

/* Appends a list of them to the draft's, or none if any is wrong. */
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

/* Whether a second key in a block says the first another way, as CIDR does NetRange, or begins another record. */
static bool restates_key(const struct whois_record_builder *record_builder, const struct whois_attribute *attribute)
{
	const struct whois_draft *block = record_builder->block;
	struct whois_range range;

	if (attribute->keyword == record_builder->key)
		return false;
	return !block->range_count || !whois_range_of_addresses(attribute->value, &range) ||
	       range.family == block->ranges[0].family;
}

static void take_key(struct whois_record_builder *record_builder, const struct whois_attribute *attribute,
		     const struct whois_rule *rule)
{
	const struct whois_tree *tree = record_builder->tree;
	bool ranged = whois_tree_is_ranged(tree);
	bool listing =
		ranged && record_builder->prior == attribute->keyword && record_builder->key == attribute->keyword;
	char text[WHOIS_VALUE_SIZE];

	if (!whois_text_select(tree, rule, attribute->value, text))
		return;
	if (record_builder->kind != WHOIS_PLAIN ||
	    (record_builder->keyed && !listing && !restates_key(record_builder, attribute)))
		whois_record_builder_end_block(record_builder);

	struct whois_draft *draft = spans_answer(record_builder) ? record_builder->last : record_builder->block;
	bool good = ranged || whois_text_convert(&tree->slots[0], rule, text),
	     restated = record_builder->keyed && !listing;

	record_builder->begun = record_builder->keyed = true;
	if (restated && has_key(draft) && (!good || rule->rank > draft->values.ranks[0]))
		return;
	record_builder->key = attribute->keyword;
	if (spans_answer(record_builder) && !restated && !listing) {
		/* A registrar's answer follows its registry's, and completes it. */
		if (good && has_key(draft) && !strcmp(draft->values.texts[0], text) && !draft->skipped)
			return;
		shelve_last(record_builder);
	}

	size_t earlier = draft->range_count;

	if (ranged && (good = add_ranges(draft, tree->slots[0].type, text)) && restated) {
		draft->range_count -= earlier;
		memmove(draft->ranges, draft->ranges + earlier, draft->range_count * sizeof *draft->ranges);
	}
	draft->place = place_of(record_builder, attribute);
	if (good)
		whois_record_offer(&draft->values, tree, 0, rule->rank, ranged ? "" : text);
	if (good && restated)
		draft->refused[0] = '\0';
	else if (!good && (listing || !has_key(draft)))
		snprintf(draft->refused, sizeof draft->refused, "%s", attribute->value);
}

/* Objects also follow each other with no blank line between, except in an answer that is laid out for the eye: there a
 * contact's line can stand amid the record's. */
static void classify(struct whois_record_builder *record_builder, const struct whois_attribute *attribute)
{
	const struct whois_rule *opener = find_rule(attribute, WHOIS_OPENS);
	bool first = !record_builder->begun;

	if (!first && spans_answer(record_builder))
		return;
	if (opener && !first) {
		if (record_builder->kind == WHOIS_PLAIN && find_filler(attribute, WHOIS_SLOT_LIMIT))
			return;
		if (record_builder->kind == WHOIS_OBJECT && opener != record_builder->opener &&
		    opener->scope == record_builder->opener->scope)
			return;
		if (record_builder->kind == WHOIS_NOBODYS && record_builder->led)
			return;
	}
	if (!opener && (record_builder->kind == WHOIS_NOBODYS || !find_rule(attribute, WHOIS_FOREIGN)))
		return;
	whois_record_builder_end_block(record_builder);
	record_builder->kind = opener ? WHOIS_OBJECT : WHOIS_NOBODYS;
	record_builder->opener = opener;
	record_builder->led = first;
	record_builder->block->place = place_of(record_builder, attribute);
}

/* NULL where the rule does not count. */
static struct whois_draft *subject_of(const struct whois_record_builder *record_builder, const struct whois_rule *rule)
{
	if (record_builder->kind != WHOIS_PLAIN)
		return record_builder->kind == WHOIS_OBJECT && rule->scope == record_builder->opener->scope
			       ? record_builder->block
			       : NULL;
	if (rule->scope >= 0)
		return NULL;
	if (!spans_answer(record_builder))
		return record_builder->block;
	return has_key(record_builder->last) &&
			       (record_builder->keyed || record_builder->sequel || rule->scope == WHOIS_IN_ANSWER)
		       ? record_builder->last
		       : NULL;
}

static void apply(struct whois_record_builder *record_builder, const struct whois_rule *rule, const char *value)
{
	const struct whois_tree *tree = record_builder->tree;
	struct whois_draft *draft = subject_of(record_builder, rule);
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

/* A key's keyword can be a mere heading, in a format that the tree lacks. What follows is not the last record's. */
static void take_keyless(struct whois_record_builder *record_builder, const struct whois_attribute *attribute)
{
	shelve_last(record_builder);
	record_builder->last->place = place_of(record_builder, attribute);
	snprintf(record_builder->last->refused, sizeof record_builder->last->refused, "%s", "(nothing)");
}

void whois_record_builder_take(struct whois_record_builder *record_builder, const struct whois_attribute *attribute)
{
	const struct whois_rule *key = attribute->keyword ? find_filler(attribute, 1) : NULL;

	if (record_builder->awaits_key && !key)
		take_keyless(record_builder, attribute);
	record_builder->awaits_key =
		key && !*attribute->value && !record_builder->begun && spans_answer(record_builder);
	if (attribute->keyword) {
		if (!key)
			classify(record_builder, attribute);
		else if (record_builder->kind != WHOIS_NOBODYS || !record_builder->led || spans_answer(record_builder))
			take_key(record_builder, attribute, key);
		for_each_rule(rule, attribute->keyword)
			apply(record_builder, rule, attribute->value);
	}
	record_builder->begun = true;
	record_builder->size++;
	record_builder->prior = attribute->keyword;
}
