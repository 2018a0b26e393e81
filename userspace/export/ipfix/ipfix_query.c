#include "userspace/export/ipfix/ipfix_query.h"

#include <ctype.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "userspace/control/connection.h"
#include "userspace/store/read/history.h"

#define DAEMON_TIMEOUT (60 * SECOND)

/* A query that does not compile here may need the daemon's views or tables. It is checked later, by its stored
 * columns. */
static bool check_query(const char *text, struct ipfix *ipfix, struct error *error)
{
	struct error ignored;
	struct plan *plan =
		plan_compile(text, strlen(text), (struct plan_options){ .now = clock_real(), .live = true }, &ignored);
	bool good = !plan || ipfix_rows_bind(&ipfix->rows, &plan->heading, error);

	plan_free(plan);
	return good;
}

static size_t trimmed_length(const char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return length;
}

static bool is_same_text(const char *a, const char *b)
{
	size_t length = trimmed_length(a);

	return length == trimmed_length(b) && !memcmp(a, b, length);
}

struct lookup {
	struct name_visitor visitor;
	struct ipfix *ipfix;
	const char *name;
	const char *wanted; /* the text of -f, or NULL */
	bool known, registered;
};

static bool match_name(struct name_visitor *visitor, const char *name, const char *text, bool registered,
		       struct error *error)
{
	struct lookup *lookup = CONTAINER_OF(visitor, struct lookup, visitor);

	if (strcasecmp(name, lookup->name) != 0)
		return true;
	lookup->known = true;
	lookup->registered = registered;
	if (registered && lookup->wanted && !is_same_text(text, lookup->wanted))
		return error_set(error, ERROR_USAGE,
				 "'%s' is registered with another query than that of -f; to replace it, "
				 "run 'pktql rm %s' and then this again, or give another NAME",
				 name, name);
	return !registered || check_query(text, lookup->ipfix, error);
}

bool ipfix_query_find(const struct ipfix_query *query, struct ipfix *ipfix, struct error *error)
{
	const char *name = query->name;
	struct lookup lookup = { .visitor = { .visit = match_name },
				 .ipfix = ipfix,
				 .name = name,
				 .wanted = query->own_text ? query->text : NULL };
	struct request request = { .kind = REQUEST_ADD, .name = name, .text = query->text };
	struct notices *notices = ipfix->session.notices;
	struct error cause;

	if (!history_each_name(query->state_dir, &lookup.visitor, error))
		return false;
	if (lookup.registered)
		return true;
	if (query->own_name && !query->own_text) {
		if (lookup.known)
			notices_say(notices, "'%s' has been removed; only its stored answers will be sent", name);
		return lookup.known ||
		       error_set(error, ERROR_USAGE, "there is no query named '%s' in %s", name, query->state_dir);
	}
	if (!check_query(query->text, ipfix, error))
		return false;
	if (connection_ask(query->runtime_dir, &request, DAEMON_TIMEOUT, NULL, &cause)) {
		notices_say(notices, "registered the query '%s'; it counts until: pktql rm %s", name, name);
		return true;
	}
	/* Another exporter may have registered it in the meantime. */
	if (!history_each_name(query->state_dir, &lookup.visitor, error))
		return false;
	if (lookup.registered)
		return true;
	if (query->own_text || (cause.kind != ERROR_NO_DAEMON && cause.kind != ERROR_UNAVAILABLE)) {
		*error = cause;
		return false;
	}
	return error_set(error, cause.kind,
			 "cannot register the flow query: %s; whoever may can do it with: "
			 "pktql export ipfix --print-query | pktql add %s -f -",
			 cause.message, name);
}
