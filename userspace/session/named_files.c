#include "userspace/session/named_files.h"

#include <stdlib.h>
#include <string.h>

#include "cql/syntax/source_names.h"

static bool check_name(const struct named_files *files, size_t file, struct error *error)
{
	const char *name = files->paths[file].name;

	if (source_name_is_built_in(name))
		return error_set(error, ERROR_USAGE, "the name '%s' is taken by a built-in stream", name);
	for (size_t i = 0; i < file; i++)
		if (!strcasecmp(files->paths[i].name, name))
			return error_set(error, ERROR_USAGE, "two files are called '%s'", name);
	return true;
}

static struct rows *open_reader(const struct named_files *files, size_t file, const struct ast_script *script,
				struct notices *notices, struct error *error)
{
	const struct named_path *path = &files->paths[file];
	struct rows_options options = {
		.name = path->name,
		.path = path->path,
		.table = path->table,
		.notices = notices,
		.threads = files->threads,
		.mentions = files->mentions,
		.stop = files->stop,
	};

	for (size_t i = 0; i < script->definition_count; i++) {
		const struct ast_definition *definition = &script->definitions[i];

		if (definition->alert || strcasecmp(definition->name, path->name) != 0)
			continue;
		if (definition->query || definition->synopsis) {
			error_at(error, definition->span, "'%s' is both a view and a file", path->name);
			return NULL;
		}
		options.declared = &definition->schema;
	}
	return rows_open_within(&options, files->max_memory, error);
}

bool named_files_open(struct named_files *files, const struct ast_script *script, struct error *error)
{
	for (size_t i = 0; i < files->count; i++)
		if (!check_name(files, i, error))
			return false;
	files->readers = calloc(files->count + 1, sizeof(struct rows *));
	if (!files->readers)
		return error_no_memory(error);
	for (size_t i = 0; i < files->count; i++) {
		files->readers[i] = open_reader(files, i, script, files->notices, error);
		if (!files->readers[i])
			return false;
	}
	return true;
}

void named_files_close(struct named_files *files)
{
	for (size_t i = 0; files->readers && i < files->count; i++)
		rows_close(files->readers[i]);
	free(files->readers);
}

bool named_files_are_guessed(const struct named_files *files)
{
	for (size_t i = 0; files->readers && i < files->count; i++)
		if (files->readers[i] && rows_are_guessed(files->readers[i]))
			return true;
	return false;
}

bool named_files_confirm(const struct named_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		if (rows_were_misguessed(files->readers[i]))
			return false;
	for (size_t i = 0; i < files->count; i++)
		if (!rows_confirm(files->readers[i]))
			return false;
	return true;
}

/* The old reader is closed last, as that moves standard input past what it has read. */
bool named_files_reopen(struct named_files *files, const struct ast_script *script, struct error *error)
{
	files->mentions = NULL;
	for (size_t i = 0; i < files->count; i++) {
		struct rows *old = files->readers[i];

		if (rows_descriptor(old) >= 0)
			continue;
		files->readers[i] = open_reader(files, i, script, files->notices, error);
		rows_close(old);
		if (!files->readers[i])
			return false;
	}
	return true;
}

bool named_files_have(const struct named_files *files, const char *name)
{
	for (size_t i = 0; i < files->count; i++)
		if (!strcasecmp(files->paths[i].name, name))
			return true;
	return false;
}

bool named_files_have_stream(const struct named_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		if (!files->paths[i].table)
			return true;
	return false;
}

/* Uses a second reader, which reports no bad rows or damage: the run will report them. */
static bool add_times(const struct named_files *files, size_t file, const struct ast_script *script,
		      struct time_range *times, struct error *error)
{
	struct named_files unguessed = *files;

	unguessed.mentions = NULL;

	struct rows *rows = open_reader(&unguessed, file, script, NULL, error);

	if (!rows)
		return false;

	const struct schema *schema = rows_schema(rows);
	bool wanted[SCHEMA_COLUMN_LIMIT] = { false };
	size_t column = schema_time(schema);
	struct row_source row_source;
	struct error damage;
	bool good = row_source_start(&row_source, rows, files->paths[file].path,
				     &(struct input){ .schema = schema, .wanted = wanted }, error);

	while (good && column < schema->count && !row_source.ended && row_source_read(&row_source, &damage))
		for (size_t i = 0; i < row_source.count; i++)
			time_range_add(times, row_source.values[i * schema->count + column].integer);
	row_source_free(&row_source);
	rows_close(rows);
	return good;
}

bool named_files_add_times(const struct named_files *files, const struct ast_script *script, struct time_range *times,
			   struct error *error)
{
	for (size_t i = 0; i < files->count; i++) {
		bool is_pipe = !strcmp(files->paths[i].path, "-") || rows_descriptor(files->readers[i]) >= 0;

		if (!files->paths[i].table && !is_pipe && !add_times(files, i, script, times, error))
			return false;
	}
	return true;
}

bool named_files_start(const struct named_files *files, const struct input *input, struct row_source *row_source,
		       struct error *error)
{
	const char *name = input->schema->name;

	for (size_t i = 0; i < files->count; i++)
		if (rows_schema(files->readers[i]) == input->schema)
			return row_source_start(row_source, files->readers[i], files->paths[i].path, input, error);
	return error_set(error, ERROR_USAGE, "the stream %s has no file; give one with --stream %s=FILE", name, name);
}
