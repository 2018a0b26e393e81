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

static bool spans_answer(const struct whois_gatherer *gatherer)
{
	return gatherer->tree->scope == WHOIS_IN_ANSWER;
}

struct whois_gatherer *whois_gatherer_new(const struct whois_tree *tree, struct whois_census *census,
					  struct notices *notices)
{
	struct whois_gatherer *gatherer = calloc(1, sizeof *gatherer);

	if (!gatherer)
		return NULL;
	gatherer->tree = tree;
	gatherer->census = census;
	gatherer->notices = notices;
	gatherer->block = &gatherer->drafts[0];
	gatherer->last = &gatherer->drafts[1];
	gatherer->spare = &gatherer->drafts[2];
	whois_registry_open(&gatherer->registry, tree);
	return gatherer;
}

void whois_gatherer_free(struct whois_gatherer *gatherer)
{
	if (gatherer)
		whois_registry_close(&gatherer->registry);
	free(gatherer);
}

void whois_gatherer_begin_file(struct whois_gatherer *gatherer, const char *name)
{
	gatherer->file = name;
	gatherer->files++;
	gatherer->spare_object = -1;
}

/* Many servers repeat the name that was asked for before they say, in prose, that it is not there. */
static bool is_an_echo(const struct whois_gatherer *gatherer, const struct whois_draft *draft)
{
	for (size_t slot = 1; slot < gatherer->tree->node_count; slot++)
		if (draft->values.ranks[slot])
			return false;
	return spans_answer(gatherer) && gatherer->tree->node_count > 1;
}

static void shelve_last(struct whois_gatherer *gatherer)
{
	struct whois_draft *last = gatherer->last;
	uint64_t line = last->place & ((UINT64_C(1) << WHOIS_LINE_BITS) - 1);

	if (*last->refused && ++gatherer->bad <= WHOIS_BAD_SHOWN)
		notices_say(gatherer->notices, "%s, line %ju: cannot read '%s' as the %s of a record", gatherer->file,
			    (uintmax_t)line, last->refused, gatherer->tree->slots[0].name);
	gatherer->skipped += has_key(last) && last->skipped;
	if (has_key(last) && !last->skipped && !is_an_echo(gatherer, last)) {
		if (!last->range_count)
			whois_registry_add_record(&gatherer->registry, &last->values, NULL, 0, last->place);
		for (size_t i = 0; i < last->range_count; i++)
			whois_registry_add_record(&gatherer->registry, &last->values, &last->ranges[i], last->yields,
						  last->place);
	}
	clear(last);
}

/* An object beside a record is the record's own, unless their handles differ. */
static bool accompany(struct whois_gatherer *gatherer, struct whois_draft *record, const struct whois_draft *other,
		      int object)
{
	const struct whois_tree *tree = gatherer->tree;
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

void whois_gatherer_end_block(struct whois_gatherer *gatherer)
{
	struct whois_draft *block = gatherer->block;
	int spare = gatherer->spare_object;

	if (!gatherer->begun)
		return;
	gatherer->spare_object = -1;
	if (gatherer->kind == WHOIS_OBJECT) {
		int object = gatherer->opener->scope;

		whois_registry_add_object(&gatherer->registry, &block->values, object, block->place);
		if (gatherer->opener->adjacent && !accompany(gatherer, gatherer->last, block, object)) {
			swap(&gatherer->block, &gatherer->spare);
			gatherer->spare_object = object;
		}
	} else if (gatherer->keyed && !spans_answer(gatherer)) {
		/* A record that names its object has it after it, or elsewhere. */
		if (spare >= 0 && !block->values.ranks[gatherer->tree->node_count + spare])
			accompany(gatherer, block, gatherer->spare, spare);
		shelve_last(gatherer);
		swap(&gatherer->block, &gatherer->last);
	} else if (gatherer->kind == WHOIS_NOBODYS && !spans_answer(gatherer)) {
		shelve_last(gatherer);
	}
	clear(gatherer->block);
	gatherer->sequel = gatherer->keyed && gatherer->size == 1;
	gatherer->size = 0;
	gatherer->kind = WHOIS_PLAIN;
	gatherer->begun = gatherer->keyed = gatherer->awaits_key = false;
	gatherer->key = gatherer->prior = NULL;
}

void whois_gatherer_end_file(struct whois_gatherer *gatherer, bool whole)
{
	if (whole || !spans_answer(gatherer))
		shelve_last(gatherer);
}

void whois_gatherer_note_unknown(struct whois_gatherer *gatherer, const char *keyword)
{
	if (gatherer->census && gatherer->kind != WHOIS_NOBODYS)
		whois_census_note(gatherer->census, keyword);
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

static uint64_t place_of(const struct whois_gatherer *gatherer, const struct whois_attribute *attribute)
{
	return gatherer->files << WHOIS_LINE_BITS | attribute->line;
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
static bool restates_key(const struct whois_gatherer *gatherer, const struct whois_attribute *attribute)
{
	const struct whois_draft *block = gatherer->block;
	struct whois_range range;

	if (attribute->keyword == gatherer->key)
		return false;
	return !block->range_count || !whois_range_of_addresses(attribute->value, &range) ||
	       range.family == block->ranges[0].family;
}

static void take_key(struct whois_gatherer *gatherer, const struct whois_attribute *attribute,
		     const struct whois_rule *rule)
{
	const struct whois_tree *tree = gatherer->tree;
	bool ranged = whois_tree_is_ranged(tree);
	bool listing = ranged && gatherer->prior == attribute->keyword && gatherer->key == attribute->keyword;
	char text[WHOIS_VALUE_SIZE];

	if (!whois_text_select(tree, rule, attribute->value, text))
		return;
	if (gatherer->kind != WHOIS_PLAIN || (gatherer->keyed && !listing && !restates_key(gatherer, attribute)))
		whois_gatherer_end_block(gatherer);

	struct whois_draft *draft = spans_answer(gatherer) ? gatherer->last : gatherer->block;
	bool good = ranged || whois_text_convert(&tree->slots[0], rule, text), restated = gatherer->keyed && !listing;

	gatherer->begun = gatherer->keyed = true;
	if (restated && has_key(draft) && (!good || rule->rank > draft->values.ranks[0]))
		return;
	gatherer->key = attribute->keyword;
	if (spans_answer(gatherer) && !restated && !listing) {
		/* A registrar's answer follows its registry's, and completes it. */
		if (good && has_key(draft) && !strcmp(draft->values.texts[0], text) && !draft->skipped)
			return;
		shelve_last(gatherer);
	}

	size_t earlier = draft->range_count;

	if (ranged && (good = add_ranges(draft, tree->slots[0].type, text)) && restated) {
		draft->range_count -= earlier;
		memmove(draft->ranges, draft->ranges + earlier, draft->range_count * sizeof *draft->ranges);
	}
	draft->place = place_of(gatherer, attribute);
	if (good)
		whois_record_offer(&draft->values, tree, 0, rule->rank, ranged ? "" : text);
	if (good && restated)
		draft->refused[0] = '\0';
	else if (!good && (listing || !has_key(draft)))
		snprintf(draft->refused, sizeof draft->refused, "%s", attribute->value);
}

/* Objects also follow each other with no blank line between, except in an answer that is laid out for the eye: there a
 * contact's line can stand amid the record's. */
static void classify(struct whois_gatherer *gatherer, const struct whois_attribute *attribute)
{
	const struct whois_rule *opener = find_rule(attribute, WHOIS_OPENS);
	bool first = !gatherer->begun;

	if (!first && spans_answer(gatherer))
		return;
	if (opener && !first) {
		if (gatherer->kind == WHOIS_PLAIN && find_filler(attribute, WHOIS_SLOT_LIMIT))
			return;
		if (gatherer->kind == WHOIS_OBJECT && opener != gatherer->opener &&
		    opener->scope == gatherer->opener->scope)
			return;
		if (gatherer->kind == WHOIS_NOBODYS && gatherer->led)
			return;
	}
	if (!opener && (gatherer->kind == WHOIS_NOBODYS || !find_rule(attribute, WHOIS_FOREIGN)))
		return;
	whois_gatherer_end_block(gatherer);
	gatherer->kind = opener ? WHOIS_OBJECT : WHOIS_NOBODYS;
	gatherer->opener = opener;
	gatherer->led = first;
	gatherer->block->place = place_of(gatherer, attribute);
}

/* NULL where the rule does not count. */
static struct whois_draft *subject_of(const struct whois_gatherer *gatherer, const struct whois_rule *rule)
{
	if (gatherer->kind != WHOIS_PLAIN)
		return gatherer->kind == WHOIS_OBJECT && rule->scope == gatherer->opener->scope ? gatherer->block
												: NULL;
	if (rule->scope >= 0)
		return NULL;
	if (!spans_answer(gatherer))
		return gatherer->block;
	return has_key(gatherer->last) && (gatherer->keyed || gatherer->sequel || rule->scope == WHOIS_IN_ANSWER)
		       ? gatherer->last
		       : NULL;
}

static void apply(struct whois_gatherer *gatherer, const struct whois_rule *rule, const char *value)
{
	const struct whois_tree *tree = gatherer->tree;
	struct whois_draft *draft = subject_of(gatherer, rule);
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
static void take_keyless(struct whois_gatherer *gatherer, const struct whois_attribute *attribute)
{
	shelve_last(gatherer);
	gatherer->last->place = place_of(gatherer, attribute);
	snprintf(gatherer->last->refused, sizeof gatherer->last->refused, "%s", "(nothing)");
}

void whois_gatherer_take(struct whois_gatherer *gatherer, const struct whois_attribute *attribute)
{
	const struct whois_rule *key = attribute->keyword ? find_filler(attribute, 1) : NULL;

	if (gatherer->awaits_key && !key)
		take_keyless(gatherer, attribute);
	gatherer->awaits_key = key && !*attribute->value && !gatherer->begun && spans_answer(gatherer);
	if (attribute->keyword) {
		if (!key)
			classify(gatherer, attribute);
		else if (gatherer->kind != WHOIS_NOBODYS || !gatherer->led || spans_answer(gatherer))
			take_key(gatherer, attribute, key);
		for_each_rule(rule, attribute->keyword)
			apply(gatherer, rule, attribute->value);
	}
	gatherer->begun = true;
	gatherer->size++;
	gatherer->prior = attribute->keyword;
}
