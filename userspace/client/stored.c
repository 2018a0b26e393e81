#include "userspace/client/stored.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/syntax/parser.h"
#include "userspace/control/definitions.h"
#include "userspace/output/memstream.h"
#include "userspace/store/read/history.h"

struct lister {
	struct name_visitor visitor;
	struct stored *stored;
};

static bool take_name(struct name_visitor *visitor, const char *name, const char *text, bool registered,
		      struct error *error)
{
	struct stored *stored = ((struct lister *)visitor)->stored;
	struct stored_name *names = reallocarray(stored->names, stored->count + 1, sizeof *names);

	if (!names)
		return error_no_memory(error);
	stored->names = names;
	names[stored->count] = (struct stored_name){ strdup(name), strdup(text), .registered = registered };
	if (names[stored->count].name && names[stored->count].text)
		return ++stored->count;
	free(names[stored->count].name);
	free(names[stored->count].text);
	return error_no_memory(error);
}

static void list_names(struct stored *stored)
{
	struct lister lister = { { take_name }, stored };

	if (!stored->listed && history_each_name(stored->state_dir, &lister.visitor, &stored->trouble))
		stored->trouble.kind = ERROR_NONE;
	stored->listed = true;
}

struct nature {
	struct compiler compiler;
	bool defines, answers;
	bool live_synopses;
};

/* A synopsis with no window stores the same rows again and again, so it is never read back as a stream. */
static void read_nature(struct compiler *compiler)
{
	struct nature *nature = (struct nature *)compiler;
	const struct ast_script *script =
		parse_script(compiler->arena, compiler->text, strlen(compiler->text), compiler->error);
	const struct ast_definition *last =
		script && !script->query ? &script->definitions[script->definition_count - 1] : NULL;

	nature->defines = last && !last->alert;
	nature->answers = !nature->defines || (last->synopsis && last->synopsis->source.window.kind == WINDOW_RANGE &&
					       !nature->live_synopses);
}

static struct nature nature_of(const struct stored *stored, const struct stored_name *name)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct nature nature = { { &arena, &ignored, .text = name->text }, .live_synopses = stored->live_synopses };

	compiler_run(&nature.compiler, read_nature);
	arena_free(&arena);
	return (struct nature){ .defines = nature.defines, .answers = nature.answers };
}

static bool write_catalog(struct stored *stored, struct error *error)
{
	size_t size;

	free(stored->catalog);
	stored->catalog = NULL;

	FILE *file = memstream_open(&stored->catalog, &size);

	for (size_t i = 0; file && i < stored->count; i++)
		if (stored->names[i].included)
			catalog_write(file, stored->names[i].text);
	return (file && !fclose(file)) || error_no_memory(error);
}

bool stored_find(struct stored *stored, const char *name, bool *found, struct error *error)
{
	size_t i = 0;

	list_names(stored);
	while (i < stored->count && strcasecmp(stored->names[i].name, name) != 0)
		i++;
	*found = i < stored->count && !stored->names[i].included && !stored->names[i].history_source;
	if (!*found)
		return true;

	struct stored_name *entry = &stored->names[i];
	struct nature nature = nature_of(stored, entry);

	*found = nature.answers || entry->registered;
	entry->included = *found && nature.defines;
	if (nature.answers && !(entry->history_source = history_source_open(stored->state_dir, entry->name, error)))
		return false;
	stored->history_source_count += nature.answers;
	return write_catalog(stored, error);
}

void stored_name_all(struct stored *stored, struct error *error)
{
	size_t named = 0;

	list_names(stored);
	for (size_t i = 0; i < stored->count; i++) {
		size_t used = strlen(error->message);

		if (nature_of(stored, &stored->names[i]).answers &&
		    used + strlen(stored->names[i].name) + 32 < sizeof error->message)
			snprintf(error->message + used, sizeof error->message - used, "%s%s",
				 named++ ? ", " : "; stored: ", stored->names[i].name);
	}
}

void stored_free(struct stored *stored)
{
	for (size_t i = 0; i < stored->count; i++) {
		history_source_close(stored->names[i].history_source);
		free(stored->names[i].name);
		free(stored->names[i].text);
	}
	free(stored->names);
	free(stored->catalog);
}
