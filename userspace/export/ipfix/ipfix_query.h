/* The flow query behind an IPFIX export: checked, and registered with the daemon if it is missing. */
#pragma once

#include "userspace/export/ipfix/ipfix.h"

struct ipfix_query {
	const char *name, *text;
	bool own_name, own_text; /* the user gave it, in place of the default */
	const char *state_dir, *runtime_dir;
};

/* A name that the user gave with no text must be in the store already. */
bool ipfix_query_find(const struct ipfix_query *query, struct ipfix *ipfix, struct error *error);
