#include "userspace/client/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "cql/syntax/parser.h"

bool inputs_add(struct inputs *inputs, const char *argument, bool table, struct error *error)
{
	const char *option = table ? "--table" : "--stream", *equals = strchr(argument, '=');

	if (!equals || equals == argument || !equals[1])
		return error_set(error, ERROR_USAGE, "%s takes NAME=FILE, not '%s'", option, argument);

	struct named_file *files = reallocarray(inputs->files, inputs->count + 1, sizeof *files);
	char *name = files ? strndup(argument, (size_t)(equals - argument)) : NULL;

	inputs->files = files ? files : inputs->files;
	if (!name)
		return error_no_memory(error);
	files[inputs->count++] = (struct named_file){ name, equals + 1, .table = table };
	if (!strcasecmp(name, "packets") || !strcasecmp(name, "flows"))
		return error_set(error, ERROR_USAGE, "the name '%s' is taken by a built-in stream", name);
	for (size_t i = 0; i + 1 < inputs->count; i++)
		if (!strcasecmp(files[i].name, name))
			return error_set(error, ERROR_USAGE, "two files are called '%s'", name);
	return true;
}

static void say(struct notices *notices, const char *message)
{
	struct notices *listener = ((struct inputs *)notices)->listener;

	listener->say(listener, message);
}

struct opening {
	struct compiler compiler;
	struct inputs *inputs;
	size_t length;
	struct time_range *times; /* if the files are open already, and only their times are wanted; or NULL */
};

/* With a reader of its own, which says nothing: the run will meet the same bad rows and damage. */
static bool add_times(struct rows_options options, size_t max_memory, struct time_range *times, struct error *error)
{
	options.notices = NULL;

	struct rows *rows = rows_open_within(&options, max_memory, error);

	if (!rows)
		return false;

	const struct schema *schema = rows_schema(rows);
	bool wanted[SCHEMA_COLUMN_LIMIT] = { false };
	size_t column = schema_time(schema);
	struct row_source row_source;
	struct error damage;
	bool good = row_source_start(&row_source, rows, options.path,
				     &(struct input){ .schema = schema, .wanted = wanted }, error);

	while (good && column < schema->count && !row_source.ended && row_source_read(&row_source, &damage))
		for (size_t i = 0; i < row_source.count; i++)
			time_range_add(times, row_source.values[i * schema->count + column].integer);
	row_source_free(&row_source);
	rows_close(rows);
	return good;
}

static bool can_be_read_twice(const struct named_file *file)
{
	return strcmp(file->path, "-") != 0 && rows_descriptor(file->rows) < 0;
}

static void open_files(struct compiler *compiler)
{
	struct inputs *inputs = ((struct opening *)compiler)->inputs;
	struct time_range *times = ((struct opening *)compiler)->times;
	const struct ast_script *script =
		parse_script(compiler->arena, compiler->text, ((struct opening *)compiler)->length, compiler->error);

	if (!script)
		compiler_abandon(compiler);
	for (size_t i = 0; i < inputs->count; i++) {
		struct named_file *file = &inputs->files[i];
		struct rows_options options = { file->name, file->path, NULL, file->table, &inputs->notices };

		for (size_t j = 0; j < script->definition_count; j++) {
			const struct ast_definition *definition = &script->definitions[j];

			if (definition->alert || strcasecmp(definition->name, file->name) != 0)
				continue;
			if (definition->query || definition->synopsis)
				compiler_refuse(compiler, definition->span, "'%s' is both a view and a file",
						file->name);
			options.declared = &definition->schema;
		}
		if (times) {
			if (!file->table && can_be_read_twice(file) &&
			    !add_times(options, inputs->max_memory, times, compiler->error))
				compiler_abandon(compiler);
			continue;
		}
		file->rows = rows_open_within(&options, inputs->max_memory, compiler->error);
		if (!file->rows)
			compiler_abandon(compiler);
		inputs->schemas[i] = rows_schema(file->rows);
	}
}

bool inputs_open(struct inputs *inputs, const char *text, size_t length, struct error *error)
{
	struct arena arena = { 0 };
	struct opening opening = { .compiler = { &arena, error, .text = text }, .inputs = inputs, .length = length };

	if (!inputs->count || inputs->schemas)
		return true;
	inputs->notices.say = say;
	inputs->schemas = calloc(inputs->count, sizeof(const struct schema *));

	bool good = inputs->schemas ? compiler_run(&opening.compiler, open_files) : error_no_memory(error);

	arena_free(&arena);
	return good;
}

bool inputs_add_times(struct inputs *inputs, const char *text, size_t length, struct time_range *times,
		      struct error *error)
{
	struct arena arena = { 0 };
	struct opening opening = {
		.compiler = { &arena, error, .text = text }, .inputs = inputs, .length = length, .times = times
	};
	bool good = compiler_run(&opening.compiler, open_files);

	arena_free(&arena);
	return good;
}

bool inputs_have_stream(const struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++)
		if (!inputs->files[i].table)
			return true;
	return false;
}

static bool list_schemas(struct inputs *inputs, struct plan_options *options, struct error *error)
{
	const struct stored *stored = &inputs->stored;
	const struct schema **schemas = reallocarray(inputs->schemas, inputs->count + stored->history_source_count + 1,
						     sizeof(const struct schema *));

	if (!schemas)
		return error_no_memory(error);
	options->schemas = inputs->schemas = schemas;
	options->schema_count = inputs->count;
	for (size_t i = 0; i < stored->count; i++)
		if (stored->names[i].history_source)
			schemas[options->schema_count++] = history_source_schema(stored->names[i].history_source);
	options->catalog = stored->catalog ? stored->catalog : options->catalog;
	return true;
}

struct plan *inputs_compile(struct inputs *inputs, const char *text, size_t length, struct plan_options options,
			    struct error *error)
{
	struct plan_hints own = { 0 };

	options.hints = options.hints ? options.hints : &own;
	for (bool found = true; found && list_schemas(inputs, &options, error);) {
		*options.hints = (struct plan_hints){ 0 };

		struct plan *plan = plan_compile(text, length, options, error);

		if (plan) {
			*error = (struct error){ 0 };
			return plan;
		}
		if (!*options.hints->unknown || !stored_find(&inputs->stored, options.hints->unknown, &found, error))
			break;
	}
	if (options.hints->past)
		stored_name_all(&inputs->stored, error);
	return NULL;
}

static struct history_source *history_source_of(const struct stored *stored, const struct schema *schema)
{
	size_t i = 0;

	while (!stored->names[i].history_source || history_source_schema(stored->names[i].history_source) != schema)
		i++;
	return stored->names[i].history_source;
}

bool inputs_match(struct inputs *inputs, const struct plan *plan, struct error *error)
{
	inputs->row_sources = calloc(plan->input_count + 1, sizeof *inputs->row_sources);
	if (!inputs->row_sources)
		return error_no_memory(error);
	for (size_t i = 0; i < plan->input_count; i++) {
		const struct schema *schema = plan->inputs[i].schema;
		size_t file = 0;

		if (schema->stored) {
			inputs->row_sources[inputs->row_source_count++] =
				(struct row_source){ .ended = true,
						     .history_source = history_source_of(&inputs->stored, schema) };
			continue;
		}
		while (file < inputs->count && inputs->schemas[file] != schema)
			file++;
		if (file == inputs->count)
			return error_set(error, ERROR_USAGE,
					 "the stream %s has no file; give one with --stream %s=FILE", schema->name,
					 schema->name);
		if (!row_source_start(&inputs->row_sources[inputs->row_source_count++], inputs->files[file].rows,
				      inputs->files[file].path, &plan->inputs[i], error))
			return false;
	}
	return true;
}

bool inputs_had_bad_rows(const struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->row_source_count; i++)
		if (inputs->row_sources[i].rows && rows_bad_count(inputs->row_sources[i].rows))
			return true;
	return false;
}

void inputs_free(struct inputs *inputs)
{
	for (size_t i = 0; i < inputs->row_source_count; i++)
		row_source_free(&inputs->row_sources[i]);
	for (size_t i = 0; i < inputs->count; i++) {
		rows_close(inputs->files[i].rows);
		free(inputs->files[i].name);
	}
	stored_free(&inputs->stored);
	free(inputs->row_sources);
	free(inputs->schemas);
	free(inputs->files);
}
