/* What the start of a file says about why it might hold no record. */
#pragma once

#include "userspace/whois/lines.h"
#include "userspace/whois/record_builder.h"

struct whois_diagnosis {
	size_t lines, pairs; /* those that are not blank, and those with a keyword */
	const char *markup;  /* the language that it is in, or NULL */
	const char *type;    /* of the first key that belongs to another default tree, or NULL */
	bool absent;         /* it says "not found" */
	uint64_t refusal;    /* the line that refuses the question, or 0 */
};

void whois_diagnosis_note(struct whois_diagnosis *diagnosis, const struct whois_tree *tree,
			  const struct whois_lines *lines);
/* Gives a notice for a file that had no record, unless it is a "not found" or has `objects` for others' records.
 * Returns whether records may be missing, as they are not if it is of another type. */
bool whois_diagnosis_tell(const struct whois_diagnosis *diagnosis, const struct whois_record_builder *record_builder,
			  bool objects);
