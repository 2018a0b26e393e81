#include "userspace/session/daemon_names.h"

#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/control/connection.h"
#include "userspace/control/definitions.h"

#define TIMEOUT SECOND

bool daemon_names_fetch_definitions(struct daemon_names *daemon)
{
	struct error ignored;

	if (!daemon->definitions)
		daemon->definitions = definitions_ask(daemon->runtime_dir, "", TIMEOUT, &ignored);
	return daemon->definitions;
}

struct columns_reply {
	struct reply_handler handler;
	struct sink no_rows;
	struct schema *schema;
};

static struct sink *copy_columns(struct reply_handler *handler, const struct heading *heading, struct error *error)
{
	struct columns_reply *reply = CONTAINER_OF(handler, struct columns_reply, handler);
	struct schema_column *columns = calloc(heading->count, sizeof *columns);
	bool good = columns;

	reply->schema->columns = columns;
	for (size_t i = 0; good && i < heading->count; i++) {
		const struct heading_column *column = &heading->columns[i];

		columns[i] = (struct schema_column){ .name = strdup(column->name),
						     .type = column->type,
						     .unit = column->unit };
		reply->schema->count++;
		good = columns[i].name;
	}
	return good || error_no_memory(error) ? &reply->no_rows : NULL;
}

static void free_table(struct daemon_table *table)
{
	for (size_t i = 0; i < table->schema.count; i++)
		free((char *)table->schema.columns[i].name);
	free((struct schema_column *)table->schema.columns);
	free((char *)table->schema.name);
	free(table);
}

bool daemon_names_find_table(struct daemon_names *daemon, const char *name)
{
	for (const struct daemon_table *table = daemon->tables; table; table = table->next)
		if (!strcasecmp(table->schema.name, name))
			return true;

	struct daemon_table *table = malloc(sizeof *table);

	if (!table)
		return false;
	*table = (struct daemon_table){ .schema = { .name = strdup(name), .table = true }, .next = daemon->tables };

	struct request request = { .kind = REQUEST_COLUMNS, .name = name };
	struct columns_reply reply = {
		.handler.heading = copy_columns,
		.no_rows = { .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end },
		.schema = &table->schema,
	};
	struct error ignored;

	if (!table->schema.name || !connection_ask(daemon->runtime_dir, &request, TIMEOUT, &reply.handler, &ignored) ||
	    !table->schema.count) {
		free_table(table);
		return false;
	}
	daemon->tables = table;
	return true;
}

void daemon_names_free(struct daemon_names *daemon)
{
	for (struct daemon_table *table; (table = daemon->tables); free_table(table))
		daemon->tables = table->next;
	free(daemon->definitions);
}
