/* Works out from the start of a file why it gave no record, for a notice. */
#pragma once

#include "userspace/whois/lines.h"
#include "userspace/whois/record_builder.h"

struct whois_diagnosis {
	size_t lines, pairs; /* the number of lines that are not blank, and of those with a keyword */
	const char *markup;  /* the markup language that it seems to be in, or NULL */
	const char *type;    /* the --type that its first key belongs to, if that is another tree's; or NULL */
	bool absent;         /* it says "not found" */
	uint64_t refusal;    /* the number of a line that looks like a server's refusal, or 0 */
};

void whois_diagnosis_note(struct whois_diagnosis *diagnosis, const struct whois_tree *tree,
			  const struct whois_lines *lines);
/* Gives a notice for a file that had no record, unless it says "not found" or holds `objects` that other files' records
 * may use. Returns whether records may have been missed, which is not so for a file of another type. */
bool whois_diagnosis_report(const struct whois_diagnosis *diagnosis, const struct whois_record_builder *builder,
			    bool objects);
