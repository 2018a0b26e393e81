#include "userspace/whois/diagnose.h"

#include <string.h>

enum { CLUE_LINES = 200, TELLING_PAIRS = 8 /* more than a "not found" has */ };

static const char *const absences[] = {
	"not found",
	"no match",
	"no entries",
	"no data found",
	"no data was found",
	"no object found",
	"no objects found",
	"nothing found",
	"no record",
	"no such domain",
	"not exist",
	"not registered",
	"not been registered",
	"no information available",
	"is free",
	"is available for",
	"status: free",
	"status: available",
	"unallocated",
};

static const char *const refusals[] = {
	"denied", "rate limit", "rate-limit", "query limit", "limit exceeded", "limit reached", "exceeded", "too many",
	"quota",  "try again",  "refused",    "blocked",     "blacklisted",    "not authori",   "%error",
};

static const struct {
	const char *keyword, *type;
} keys[] = {
	{ "inetnum", "ip" },         { "inet6num", "ip" },   { "NetRange", "ip" },
	{ "aut-num", "as" },         { "ASNumber", "as" },   { "[AS Number]", "as" },
	{ "Domain Name", "domain" }, { "domain", "domain" }, { "[Domain Name]", "domain" },
};

static bool mentions(const char *text, const char *const *phrases, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcasestr(text, phrases[i]))
			return true;
	return false;
}

static const char *markup_of(const char *text)
{
	if (*text == '{' || (*text == '[' && (!text[1] || text[1] == '{')))
		return "JSON, such as RDAP's";
	return *text == '<' ? "XML or HTML" : NULL;
}

void whois_clues_note(struct whois_clues *clues, const struct whois_tree *tree, const struct whois_lines *lines)
{
	if (!*lines->text || clues->lines == CLUE_LINES)
		return;
	if (!clues->lines++)
		clues->markup = markup_of(lines->text);
	clues->pairs += *lines->keyword != '\0';
	clues->absent |= mentions(lines->text, absences, LENGTH(absences));
	if (!clues->refusal && mentions(lines->text, refusals, LENGTH(refusals)))
		clues->refusal = lines->number;
	for (size_t i = 0; i < LENGTH(keys) && !clues->type; i++)
		if (!strcasecmp(lines->keyword, keys[i].keyword) && strcmp(tree->name, keys[i].type) != 0)
			clues->type = keys[i].type;
}

bool whois_clues_tell(const struct whois_clues *clues, const struct whois_gatherer *gatherer, bool objects)
{
	struct notices *notices = gatherer->notices;
	const char *file = gatherer->file, *type = gatherer->tree->name;

	/* The small print of a whole answer can hold any phrase. */
	if (!clues->markup && clues->absent && !(clues->type && clues->pairs >= TELLING_PAIRS))
		return false;
	if (clues->markup)
		notices_say(notices, "%s has no record: it looks like %s, and only WHOIS text is read", file,
			    clues->markup);
	else if (clues->type)
		notices_say(notices, "%s has no record of type %s; try --type %s", file, type, clues->type);
	else if (objects)
		return false;
	else if (clues->refusal)
		notices_say(notices, "%s has no record: line %ju looks like a server's refusal, rate limit or error",
			    file, (uintmax_t)clues->refusal);
	else if (!clues->lines)
		notices_say(notices, "%s has no record: it is empty", file);
	else
		notices_say(notices,
			    "%s has no record of type %s; --type chooses another, and --report lists the keywords",
			    file, type);
	return clues->markup || !clues->type;
}
