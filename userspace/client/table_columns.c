#include "userspace/client/table_columns.h"

#include <stdlib.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "userspace/control/connection.h"

struct remote_table {
	struct reply_handler reply_handler;
	struct sink sink;
	struct schema schema;
	struct schema_column *columns;
	struct remote_table *next;
};

static struct sink *take_heading(struct reply_handler *reply_handler, const struct heading *heading,
				 struct error *error)
{
	struct remote_table *table = (struct remote_table *)reply_handler;
	bool good = !table->columns && (table->columns = calloc(heading->count, sizeof *table->columns));

	table->schema.columns = table->columns;
	for (size_t i = 0; good && i < heading->count; i++) {
		const struct heading_column *column = &heading->columns[i];

		table->columns[i] = (struct schema_column){ strdup(column->name), column->type, .unit = column->unit };
		good = table->columns[table->schema.count++].name;
	}
	return good || error_no_memory(error) ? &table->sink : NULL;
}

static bool ask(struct table_columns *columns, const char *runtime_dir, const char *name)
{
	const struct schema **schemas =
		reallocarray(columns->schemas, columns->count + 1, sizeof(const struct schema *));
	struct remote_table *table = schemas ? malloc(sizeof *table) : NULL;
	struct error ignored;

	columns->schemas = schemas ? schemas : columns->schemas;
	if (!table)
		return false;
	*table = (struct remote_table){ { .heading = take_heading },
					{ sink_skip_begin, sink_skip_row, sink_skip_end },
					{ strdup(name), .table = true },
					.next = columns->tables };
	columns->tables = table;
	schemas[columns->count] = &table->schema;
	return table->schema.name &&
	       connection_ask(runtime_dir, &(struct request){ REQUEST_COLUMNS, .name = name }, SECOND,
			      &table->reply_handler, &ignored) &&
	       table->schema.count && ++columns->count;
}

static bool has(const struct table_columns *columns, const char *name)
{
	for (size_t i = 0; i < columns->count; i++)
		if (!strcasecmp(columns->schemas[i]->name, name))
			return true;
	return false;
}

struct plan *table_columns_compile(struct table_columns *columns, const char *runtime_dir, const char *text,
				   size_t length, struct plan_options options, struct error *error)
{
	const char *unknown = options.hints->unknown;
	struct plan *plan = NULL;

	while (!plan && *unknown && (has(columns, unknown) || ask(columns, runtime_dir, unknown)) &&
	       options.schema_count < columns->count) {
		*options.hints = (struct plan_hints){ 0 };
		options.schemas = columns->schemas;
		options.schema_count = columns->count;
		plan = plan_compile(text, length, options, error);
	}
	if (plan)
		*error = (struct error){ 0 };
	return plan;
}

bool table_columns_hide(struct table_columns *columns, const char *runtime_dir, struct stored *stored)
{
	size_t recalled = stored->history_source_count;

	for (size_t i = 0; i < stored->count; i++) {
		struct stored_name *entry = &stored->names[i];

		if (!entry->history_source || !ask(columns, runtime_dir, entry->name))
			continue;
		history_source_close(entry->history_source);
		entry->history_source = NULL;
		*entry->name = '\0';
		stored->history_source_count--;
	}
	return stored->history_source_count < recalled;
}

void table_columns_free(struct table_columns *columns)
{
	for (struct remote_table *table; (table = columns->tables); free(table)) {
		columns->tables = table->next;
		for (size_t i = 0; i < table->schema.count; i++)
			free((char *)table->columns[i].name);
		free(table->columns);
		free((char *)table->schema.name);
	}
	free(columns->schemas);
}
