#include "userspace/input/rows/schema_guess.h"

#include <stdlib.h>

/* In a table, one column's type can depend on another's values, and on their order. */
static bool matters(const struct schema_guess *guess, const char *name)
{
	return guess->sample->schema.table || guess->all_wanted || inferred_schema_is_time_name(name) ||
	       guess->mentions->include(guess->mentions, name);
}

bool schema_guess_start(struct schema_guess *guess, const struct inferred_schema *sample,
			const struct column_mentions *mentions, const bool *wanted, struct error *error)
{
	const struct schema *schema = &sample->schema;
	bool needs_others = false;

	guess->sample = sample;
	guess->mentions = mentions;
	guess->all_wanted = !memchr(wanted, false, schema->count);
	for (size_t i = 0; i < schema->count; i++) {
		guess->checked[i] = wanted[i] || (!sample->declared && matters(guess, schema->columns[i].name));
		needs_others |= guess->checked[i] && type_inference_needs_usual_mark(&sample->inferences[i]);
	}
	if (needs_others)
		memset(guess->checked, true, schema->count);
	guess->inferences = calloc(SCHEMA_COLUMN_LIMIT, sizeof *guess->inferences);
	return guess->inferences || error_no_memory(error);
}

void schema_guess_free(struct schema_guess *guess)
{
	free(guess->inferences);
}

/* Whether the values that were seen are converted alike by both. */
static bool are_alike(const struct column_format *a, const struct column_format *b, const struct type_inference *seen)
{
	return a->type == b->type && (a->decimal_mark == b->decimal_mark || !type_inference_needs_mark(seen)) &&
	       (a->type != TYPE_TIME || (a->order == b->order && a->seconds == b->seconds));
}

/* JSON and XML may bring a new column in any row. */
static bool lacks_a_column(const struct schema_guess *guess, const struct records *records)
{
	for (size_t i = guess->sample->schema.count; i < records_width(records); i++)
		if (i + 1 == SCHEMA_COLUMN_LIMIT || matters(guess, records->field_names.names[i]))
			return true;
	return false;
}

static bool agrees_with(const struct schema_guess *guess, const struct records *records,
			const struct type_inference *inferences, bool seen_whole)
{
	size_t count = guess->sample->schema.count;
	bool all_checked = count == records_width(records) && !memchr(guess->checked, false, count);
	struct column_format *formats = calloc(count, sizeof *formats);
	bool agrees = formats && !lacks_a_column(guess, records);

	if (agrees)
		inferred_schema_find_formats(guess->sample, inferences, seen_whole, formats);
	for (size_t i = 0; agrees && i < count; i++)
		agrees = !guess->checked[i] || (are_alike(&formats[i], &guess->sample->formats[i], &inferences[i]) &&
						(all_checked || !type_inference_needs_usual_mark(&inferences[i])));
	free(formats);
	return agrees;
}

bool schema_guess_holds(const struct schema_guess *guess, bool damaged)
{
	return guess->record_count < guess->sample->rows_seen ||
	       agrees_with(guess, guess->sample->records, guess->inferences, !damaged);
}

bool schema_guess_prove(const struct schema_guess *guess)
{
	const struct inferred_schema *sample = guess->sample;
	const struct schema *schema = &sample->schema;
	struct inferred_schema whole = { .options = sample->options };
	struct text_reader text;
	struct error ignored; /* it is met again when the file is read with no guess */

	whole.options.sample_size = 0;
	whole.options.inspected = guess->checked;
	if (!text_reader_open_again(&text, sample->records->text, &ignored))
		return false;

	bool right = inferred_schema_start(&whole, schema->name, sample->declared ? schema : NULL, schema->table,
					   &ignored) &&
		     inferred_schema_read(&whole, &text, &ignored) &&
		     (whole.stopped ? schema_guess_holds(guess, false)
				    : agrees_with(guess, whole.records, whole.inferences, whole.seen_whole));

	inferred_schema_free(&whole);
	text_reader_close(&text);
	return right;
}
