#include "userspace/session/catalog.h"

#include <assert.h>
#include <stdlib.h>

/* Ends at the first name that is not found, as the compiler will. A stored name is looked up only once, so the
 * recursion ends too. */
static bool look_up_sources(struct catalog *catalog, const struct source_names *sources, struct error *error)
{
	for (size_t i = 0; i < sources->count && !catalog->incomplete; i++) {
		if (named_files_have(&catalog->files, sources->items[i]))
			continue;

		struct stored_name *entry = stored_names_find(&catalog->stored, sources->items[i]);

		if (entry && !entry->looked_up) {
			if (!stored_names_use(&catalog->stored, entry, error))
				return false;
			if (entry->included && !look_up_sources(catalog, &entry->parsed.sources, error))
				return false;
		}
		catalog->incomplete |= !entry || (!entry->included && !entry->history);
	}
	return true;
}

bool catalog_look_up(struct catalog *catalog, const char *text, size_t length, struct error *error)
{
	return parsed_text_read(&catalog->query, text, length, NULL, error) &&
	       named_files_open(&catalog->files, catalog->query.script, error) &&
	       look_up_sources(catalog, &catalog->query.sources, error);
}

void catalog_prefer_daemon_tables(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->stored.count; i++) {
		struct stored_name *entry = &catalog->stored.items[i];

		if (entry->history && daemon_names_find_table(&catalog->daemon, entry->name)) {
			stored_names_close_history(&catalog->stored, entry);
			catalog->incomplete = true;
		}
	}
}

static bool add_schema(struct catalog *catalog, const struct schema *schema, struct plan_options *options,
		       struct error *error)
{
	const struct schema **schemas =
		reallocarray(catalog->schemas, options->schema_count + 1, sizeof(const struct schema *));

	if (!schemas)
		return error_no_memory(error);
	options->schemas = catalog->schemas = schemas;
	schemas[options->schema_count++] = schema;
	return true;
}

/* The files, and what was found in the store. Definitions that are among the options already stay if nothing was. */
static bool add_local_names(struct catalog *catalog, struct plan_options *options, struct error *error)
{
	const struct stored_names *stored = &catalog->stored;
	bool uses_store = false;

	for (size_t i = 0; i < catalog->files.count; i++)
		if (!add_schema(catalog, rows_schema(catalog->files.readers[i]), options, error))
			return false;
	for (size_t i = 0; i < stored->count; i++) {
		const struct stored_name *entry = &stored->items[i];

		if (entry->history && !add_schema(catalog, history_source_schema(entry->history), options, error))
			return false;
		uses_store |= entry->history || entry->included;
	}
	if (!uses_store)
		return true;
	free(catalog->stored_definitions);
	options->catalog = catalog->stored_definitions = stored_names_definitions(stored, error);
	return options->catalog;
}

static struct plan *compile(struct catalog *catalog, const char *text, size_t length, struct plan_options options,
			    struct error *error)
{
	struct plan_hints own_hints = { 0 };

	options.hints = options.hints ? options.hints : &own_hints;

	struct plan *plan = plan_compile(text, length, options, error);

	if (!plan && options.hints->past)
		stored_names_suggest(&catalog->stored, error);
	return plan;
}

struct plan *catalog_compile(struct catalog *catalog, const char *text, size_t length, struct plan_options options,
			     struct error *error)
{
	return add_local_names(catalog, &options, error) ? compile(catalog, text, length, options, error) : NULL;
}

/* If the texts cannot be parsed, the compiler will say so. */
static void look_up_daemon_tables(struct catalog *catalog, const char *text, size_t length)
{
	struct parsed_text parsed;
	struct error ignored;
	bool found = parsed_text_read(&parsed, text, length, catalog->daemon.definitions, &ignored);

	for (size_t i = 0; found && i < parsed.sources.count; i++) {
		const char *name = parsed.sources.items[i];
		const struct stored_name *entry = stored_names_find(&catalog->stored, name);

		found = (entry && entry->history) || daemon_names_find_table(&catalog->daemon, name);
	}
	parsed_text_free(&parsed);
}

/* The daemon reads neither a client's files nor stored answers, so a query has either those or its tables. */
struct plan *catalog_compile_as_daemon(struct catalog *catalog, const char *text, size_t length,
				       struct plan_options options, struct error *error)
{
	assert(catalog->daemon.definitions);
	options.catalog = catalog->daemon.definitions;
	options.live = true;
	if (!catalog->files.count)
		look_up_daemon_tables(catalog, text, length);
	if (catalog->files.count || !catalog->daemon.tables)
		return catalog_compile(catalog, text, length, options, error);
	for (const struct daemon_table *table = catalog->daemon.tables; table; table = table->next)
		if (!add_schema(catalog, &table->schema, &options, error))
			return NULL;
	return compile(catalog, text, length, options, error);
}

bool catalog_start_input(const struct catalog *catalog, const struct input *input, struct row_source *row_source,
			 struct error *error)
{
	const struct stored_names *stored = &catalog->stored;

	for (size_t i = 0; i < stored->count; i++) {
		const struct stored_name *entry = &stored->items[i];

		if (entry->history && history_source_schema(entry->history) == input->schema) {
			*row_source = (struct row_source){ .ended = true, .history_source = entry->history };
			return true;
		}
	}
	assert(!input->schema->stored);
	return named_files_start(&catalog->files, input, row_source, error);
}

void catalog_free(struct catalog *catalog)
{
	named_files_close(&catalog->files);
	stored_names_free(&catalog->stored);
	daemon_names_free(&catalog->daemon);
	parsed_text_free(&catalog->query);
	free(catalog->schemas);
	free(catalog->stored_definitions);
}
