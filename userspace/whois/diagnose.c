#include "userspace/whois/diagnose.h"

#include <string.h>

enum { EXAMINED_LINES = 200, RECORD_PAIRS = 8 /* more lines with keywords than a "not found" answer has */ };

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
	{ .keyword = "inetnum", .type = "ip" },           { .keyword = "inet6num", .type = "ip" },
	{ .keyword = "NetRange", .type = "ip" },          { .keyword = "aut-num", .type = "as" },
	{ .keyword = "ASNumber", .type = "as" },          { .keyword = "[AS Number]", .type = "as" },
	{ .keyword = "Domain Name", .type = "domain" },   { .keyword = "domain", .type = "domain" },
	{ .keyword = "[Domain Name]", .type = "domain" },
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

void whois_diagnosis_note(struct whois_diagnosis *diagnosis, const struct whois_tree *tree,
			  const struct whois_lines *lines)
{
	if (!*lines->text || diagnosis->lines == EXAMINED_LINES)
		return;
	if (!diagnosis->lines++)
		diagnosis->markup = markup_of(lines->text);
	diagnosis->pairs += *lines->keyword != '\0';
	diagnosis->absent |= mentions(lines->text, absences, LENGTH(absences));
	if (!diagnosis->refusal && mentions(lines->text, refusals, LENGTH(refusals)))
		diagnosis->refusal = lines->number;
	for (size_t i = 0; i < LENGTH(keys) && !diagnosis->type; i++)
		if (!strcasecmp(lines->keyword, keys[i].keyword) && strcmp(tree->name, keys[i].type) != 0)
			diagnosis->type = keys[i].type;
}

bool whois_diagnosis_report(const struct whois_diagnosis *diagnosis, const struct whois_record_builder *builder,
			    bool objects)
{
	struct notices *notices = builder->notices;
	const char *file = builder->file, *type = builder->tree->name;

	/* The legal notice of a complete answer can contain any of these phrases, so "not found" is not believed if
	 * there is a record of another type. */
	if (!diagnosis->markup && diagnosis->absent && !(diagnosis->type && diagnosis->pairs >= RECORD_PAIRS))
		return false;
	if (diagnosis->markup)
		notices_say(notices, "%s has no record: it looks like %s, and only WHOIS text is read", file,
			    diagnosis->markup);
	else if (diagnosis->type)
		notices_say(notices, "%s has no record of type %s; try --type %s", file, type, diagnosis->type);
	else if (objects)
		return false;
	else if (diagnosis->refusal)
		notices_say(notices, "%s has no record: line %ju looks like a server's refusal, rate limit or error",
			    file, (uintmax_t)diagnosis->refusal);
	else if (!diagnosis->lines)
		notices_say(notices, "%s has no record: it is empty", file);
	else
		notices_say(notices,
			    "%s has no record of type %s; --type chooses another, and --report lists the keywords",
			    file, type);
	return diagnosis->markup || !diagnosis->type;
}
