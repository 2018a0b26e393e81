#include "userspace/session/stored_names.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/control/definitions.h"
#include "userspace/output/memstream.h"
#include "userspace/store/read/history.h"

struct name_lister {
	struct name_visitor visitor;
	struct stored_names *stored;
};

static bool add_name(struct name_visitor *visitor, const char *name, const char *text, bool registered,
		     struct error *error)
{
	struct stored_names *stored = CONTAINER_OF(visitor, struct name_lister, visitor)->stored;
	struct stored_name *items = reallocarray(stored->items, stored->count + 1, sizeof *items);

	if (!items)
		return error_no_memory(error);
	stored->items = items;

	struct stored_name entry = { .name = strdup(name), .text = strdup(text), .registered = registered };

	if (!entry.name || !entry.text) {
		free(entry.name);
		free(entry.text);
		return error_no_memory(error);
	}
	items[stored->count++] = entry;
	return true;
}

static void list_once(struct stored_names *stored)
{
	struct name_lister lister = { .visitor.visit = add_name, .stored = stored };

	if (!stored->listed && history_each_name(stored->state_dir, &lister.visitor, &stored->list_error))
		stored->list_error.kind = ERROR_NONE;
	stored->listed = true;
}

struct stored_name *stored_names_find(struct stored_names *stored, const char *name)
{
	list_once(stored);
	for (size_t i = 0; i < stored->count; i++)
		if (!strcasecmp(stored->items[i].name, name))
			return &stored->items[i];
	return NULL;
}

/* NULL for a query or an alert. A text that no longer parses counts as a query, so that its answers stay readable. */
static const struct ast_definition *definition_in(const struct parsed_text *parsed)
{
	const struct ast_script *script = parsed->script;
	const struct ast_definition *last =
		script && !script->query ? &script->definitions[script->definition_count - 1] : NULL;

	return last && !last->alert ? last : NULL;
}

/* A synopsis with no window stores the same rows again and again, so it is never read back as a stream. */
static bool has_answers(const struct stored_names *stored, const struct ast_definition *definition)
{
	return !definition || (definition->synopsis && definition->synopsis->source.window.kind == WINDOW_RANGE &&
			       !stored->live_synopses);
}

bool stored_names_use(struct stored_names *stored, struct stored_name *entry, struct error *error)
{
	struct error failure = { 0 };

	assert(!entry->looked_up);
	entry->looked_up = true;
	if (!parsed_text_read(&entry->parsed, entry->text, strlen(entry->text), NULL, &failure) && failure.starved)
		return error_no_memory(error);

	const struct ast_definition *definition = definition_in(&entry->parsed);
	bool answers = has_answers(stored, definition);

	entry->included = definition && (answers || entry->registered);
	if (!answers)
		return true;
	entry->history = history_source_open(stored->state_dir, entry->name, error);
	stored->history_count += entry->history != NULL;
	return entry->history;
}

void stored_names_close_history(struct stored_names *stored, struct stored_name *entry)
{
	assert(entry->history);
	history_source_close(entry->history);
	entry->history = NULL;
	stored->history_count--;
}

char *stored_names_definitions(const struct stored_names *stored, struct error *error)
{
	char *text = NULL;
	size_t size;
	FILE *file = memstream_open(&text, &size);

	for (size_t i = 0; file && i < stored->count; i++)
		if (stored->items[i].included)
			catalog_write(file, stored->items[i].text);
	if (file && !fclose(file))
		return text;
	free(text);
	error_no_memory(error);
	return NULL;
}

void stored_names_suggest(struct stored_names *stored, struct error *error)
{
	size_t named = 0;

	list_once(stored);
	for (size_t i = 0; i < stored->count; i++) {
		const struct stored_name *entry = &stored->items[i];
		size_t used = strlen(error->message);
		struct parsed_text parsed;
		struct error ignored;

		parsed_text_read(&parsed, entry->text, strlen(entry->text), NULL, &ignored);
		if (has_answers(stored, definition_in(&parsed)) &&
		    used + strlen(entry->name) + 32 < sizeof error->message)
			snprintf(error->message + used, sizeof error->message - used, "%s%s",
				 named++ ? ", " : "; stored: ", entry->name);
		parsed_text_free(&parsed);
	}
}

void stored_names_free(struct stored_names *stored)
{
	for (size_t i = 0; i < stored->count; i++) {
		history_source_close(stored->items[i].history);
		parsed_text_free(&stored->items[i].parsed);
		free(stored->items[i].name);
		free(stored->items[i].text);
	}
	free(stored->items);
}
