/* The flow query behind an IPFIX export: checked, and registered with the daemon if it is missing. */
#pragma once

#include "userspace/export/ipfix/ipfix.h"

struct ipfix_query {
	const char *name, *text;
	bool own_name, own_text; /* whether the user gave each, rather than taking the default */
	const char *state_dir, *runtime_dir;
};

/* Registers the query unless it is registered. If the user gave a name but no text, the name must already be in the
 * store. */
bool ipfix_query_find(const struct ipfix_query *query, struct ipfix *ipfix, struct error *error);
