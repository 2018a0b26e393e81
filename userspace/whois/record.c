#include "userspace/whois/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/whois/date.h"
#include "userspace/whois/postal_address.h"

#define DIGITS "0123456789"
#define SEPARATOR ", "

void whois_text_append(char to[WHOIS_VALUE_SIZE], const char *from)
{
	size_t used = strlen(to), length = strnlen(from, WHOIS_VALUE_SIZE - 1 - used);

	while (length && (from[length] & 0xc0) == 0x80)
		length--;
	*(char *)mempcpy(to + used, from, length) = '\0';
}

static void replace(char text[WHOIS_VALUE_SIZE], const char *with)
{
	*text = '\0';
	whois_text_append(text, with);
}

static void cut(const char *text, char *end)
{
	while (end > text && strchr(" ([-", end[-1]))
		end--;
	*end = '\0';
}

/* The opening bracket of `Example Inc. (EX-1)`, or NULL. */
static char *last_brackets(char *text)
{
	char *open = strrchr(text, '(');

	return open && text[strlen(text) - 1] == ')' ? open : NULL;
}

static void keep_bracketed(char *text)
{
	char *open = last_brackets(text);
	size_t length = open ? strlen(open) - 2 : 0;

	if (open)
		memmove(text, open + 1, length);
	text[length] = '\0';
}

bool whois_text_select(const struct whois_tree *tree, const struct whois_rule *rule, const char *value,
		       char text[WHOIS_VALUE_SIZE])
{
	const char *street;
	char *end;

	replace(text, rule->value ? rule->value : value);
	if (rule->before && (end = strcasestr(text, rule->before)) && end != text)
		cut(text, end);
	if (rule->part == WHOIS_NAME && (end = last_brackets(text)))
		cut(text, end);
	if (rule->part == WHOIS_HANDLE)
		keep_bracketed(text);
	if (rule->part == WHOIS_BEFORE_STREET && (street = whois_postal_address_find(text))) {
		while (street > text && strchr(" ,", street[-1]))
			street--;
		cut(text, text + (street - text));
		if (!*text) /* keep the slot NULL, because the values after this one are the rest of the address */
			return true;
	}
	if ((rule->except && !regexec(rule->except, text, 0, NULL, 0)) ||
	    (rule->form && regexec(rule->form, text, 0, NULL, 0)))
		return false;
	for (size_t i = 0; i < tree->blank_count; i++)
		if (whois_condition_holds(&tree->blanks[i], text))
			return false;
	/* Refuses a row of dashes or the like, which many descriptions start with. */
	return text[strspn(text, " -=*.#+_~")];
}

static bool to_word(char *text)
{
	text[strcspn(text, " #")] = '\0';
	for (char *at = text; *at; at++)
		*at = toupper((unsigned char)*at);
	return *text;
}

/* Addresses or a remark may follow a host name. Other words mean that it is a sentence, not a name. */
static bool to_host(char *text)
{
	size_t length = strcspn(text, " ,(");

	if (text[length] == ' ' && text[length + 1] != '(' && !memchr(text, '.', length))
		return false;
	length -= length && text[length - 1] == '.';
	text[length] = '\0';
	for (char *at = text; *at; at++) {
		if (!isalnum((unsigned char)*at) && (uint8_t)*at < 0x80 && !strchr(".-_/", *at))
			return false;
		*at = tolower((unsigned char)*at);
	}
	return text[strspn(text, DIGITS ".")];
}

static bool to_country(char *text)
{
	text[strcspn(text, "#")] = '\0';
	cut(text, text + strlen(text));
	if (strlen(text) > 2 && !strncmp(text + 2, " (", 2))
		text[2] = '\0';
	if (strlen(text) > 2)
		keep_bracketed(text);
	/* ZZ is what registries write for unknown. */
	return strlen(text) == 2 && isalpha((unsigned char)text[0]) && isalpha((unsigned char)text[1]) &&
	       to_word(text) && strcmp(text, "ZZ") != 0;
}

static bool to_date(char *text)
{
	const char *word = strchr(text, ' ');
	int64_t moment;

	/* RPSL's `changed` starts with an e-mail address. */
	if (!whois_date_read(word && memchr(text, '@', word - text) ? word + 1 : text, &moment))
		return false;
	snprintf(text, WHOIS_VALUE_SIZE, "%" PRId64, moment);
	return true;
}

static bool to_asn(char *text)
{
	struct whois_range range;
	char *gap = strchr(text + strspn(text, "ASas "), ' ');

	if (gap)
		*gap = '\0';
	text[strcspn(text, ",;")] = '\0';
	if (!whois_range_of_numbers(text, &range))
		return false;
	snprintf(text, WHOIS_VALUE_SIZE, "%" PRIu32, (uint32_t)range.first);
	return true;
}

static bool to_prefix(char *text)
{
	struct whois_range range, piece;

	if (!whois_range_of_addresses(text, &range) || whois_range_split(&range, &piece))
		return false;

	struct value prefix = whois_range_value(&piece);

	return value_format(&prefix, text);
}

bool whois_text_convert(const struct whois_node *node, const struct whois_rule *rule, char text[WHOIS_VALUE_SIZE])
{
	static bool (*const converters[])(char *) = {
		[WHOIS_WORD] = to_word, [WHOIS_HOST] = to_host, [WHOIS_COUNTRY] = to_country,
		[WHOIS_DATE] = to_date, [WHOIS_ASN] = to_asn,   [WHOIS_PREFIX] = to_prefix,
	};
	size_t i = 0;

	while (i < node->spelling_count && strcasecmp(text, node->spellings[i].text) != 0)
		i++;
	if (i < node->spelling_count)
		replace(text, node->spellings[i].of);
	else if (rule->part == WHOIS_SPELLED)
		return false;
	return node->type == WHOIS_TEXT || converters[node->type](text);
}

void whois_record_clear(struct whois_record *record)
{
	memset(record->ranks, 0, sizeof record->ranks);
}

static bool is_listed(const char *list, const char *item)
{
	size_t length = strlen(item);

	for (const char *at = list; (at = strcasestr(at, item)); at++)
		if ((at == list || (at - list >= 2 && at[-2] == ',')) && (!at[length] || at[length] == ','))
			return true;
	return false;
}

void whois_record_offer(struct whois_record *record, const struct whois_tree *tree, size_t slot, uint16_t rank,
			const char *text)
{
	char *held = record->texts[slot];

	if (!record->ranks[slot] || rank < record->ranks[slot]) {
		record->ranks[slot] = rank;
		replace(held, text);
	} else if (rank == record->ranks[slot] && tree->slots[slot].list && !is_listed(held, text) &&
		   strlen(held) + strlen(text) + sizeof SEPARATOR <= WHOIS_VALUE_SIZE) {
		whois_text_append(held, SEPARATOR);
		whois_text_append(held, text);
	}
}

size_t whois_record_pack(const struct whois_record *record, size_t count, uint8_t *packed)
{
	uint8_t *at = packed;

	for (size_t slot = 0; slot < count; slot++) {
		if (!record->ranks[slot])
			continue;
		*at++ = slot;
		at = mempcpy(at, &record->ranks[slot], sizeof *record->ranks);
		at = mempcpy(at, record->texts[slot], strlen(record->texts[slot]) + 1);
	}
	return at - packed;
}

void whois_record_merge(struct whois_record *record, const struct whois_tree *tree, const uint8_t *packed, size_t size)
{
	for (const uint8_t *at = packed; at < packed + size;) {
		uint16_t rank;
		const char *text = (const char *)at + 1 + sizeof rank;

		memcpy(&rank, at + 1, sizeof rank);
		whois_record_offer(record, tree, *at, rank, text);
		at = (const uint8_t *)text + strlen(text) + 1;
	}
}

enum type whois_column_type(const struct whois_node *node)
{
	return node->type == WHOIS_DATE     ? TYPE_TIME
	       : node->type == WHOIS_ASN    ? TYPE_INT
	       : node->type == WHOIS_PREFIX ? TYPE_PREFIX
					    : TYPE_TEXT;
}

struct value whois_record_value(const struct whois_record *record, const struct whois_tree *tree, size_t slot)
{
	enum type type = whois_column_type(&tree->slots[slot]);
	const char *text = record->texts[slot];
	struct value value = { 0 };

	if (!record->ranks[slot] || !*text)
		return value;
	if (type == TYPE_TEXT)
		return value_string(text);
	if (type != TYPE_PREFIX)
		return value_integer(type, strtoll(text, NULL, 10));
	value_parse(type, text, strlen(text), &value);
	return value;
}
