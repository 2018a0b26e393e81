/* A schema that was inferred from the start of a large file, and the evidence for it from the rest.
 *
 * The values of the columns that matter are inspected while the rows are read. The guess is right if inferring from all
 * that evidence gives the same columns, so the file need not be read twice. */
#pragma once

#include "userspace/input/rows/infer_schema.h"

enum { GUESS_SAMPLE_SIZE = 1 << 20 }; /* bytes of text */

/* Which columns a query could depend on without reading them: it would not compile if one had another type, or it would
 * mean something else if there were one of that name. */
struct column_mentions {
	bool (*include)(const struct column_mentions *mentions, const char *name);
};

/* Zeroed, it can be freed. */
struct schema_guess {
	const struct inferred_schema *sample;
	const struct column_mentions *mentions;
	bool checked[SCHEMA_COLUMN_LIMIT]; /* the columns that matter, which include the wanted ones */
	bool all_wanted;
	struct type_inference *inferences; /* by column, of the records that have been read */
	uint64_t record_count;
};

/* The sample and the mentions must last. */
bool schema_guess_start(struct schema_guess *guess, const struct inferred_schema *sample,
			const struct column_mentions *mentions, const bool *wanted, struct error *error);
void schema_guess_free(struct schema_guess *guess);

/* Whether it would be right if the file ended with the records that have been read; `damaged` if it ends so because
 * the rest cannot be read. Without memory, it is not. */
bool schema_guess_holds(const struct schema_guess *guess, bool damaged);
/* Whether it is right, which a second reader of the whole file finds out. After a stop, as schema_guess_holds. */
bool schema_guess_prove(const struct schema_guess *guess);
