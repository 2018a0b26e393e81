#include "userspace/daemon/tables/table_versions.h"

#include <malloc.h>
#include <strings.h>

#include "cql/plan/table_binding.h"
#include "userspace/daemon/queries/standing_query.h"

struct named_table *atlas_find(const struct atlas *atlas, const char *name)
{
	for (size_t i = 0; i < atlas->current.count; i++)
		if (!strcasecmp(atlas->current.tables[i]->name, name))
			return atlas->current.tables[i];
	return NULL;
}

const struct named_table *atlas_find_failed(const struct atlas *atlas)
{
	for (size_t i = 0; i < atlas->current.count; i++)
		if (atlas->current.tables[i]->failure.kind)
			return atlas->current.tables[i];
	return NULL;
}

void atlas_offer(struct atlas *atlas, struct plan_options *options)
{
	options->schemas = atlas->schemas;
	options->schema_count = 0;
	for (size_t i = 0; i < atlas->current.count; i++)
		if (atlas->current.tables[i]->directory)
			atlas->schemas[options->schema_count++] = &atlas->current.tables[i]->schema;
}

bool atlas_attach(const struct atlas *atlas, const struct plan *plan, struct notices *notices, struct error *error)
{
	for (size_t i = 0; i < plan->input_count; i++) {
		if (!plan_needs_table(plan, i))
			continue;

		struct directory *directory = atlas_find(atlas, plan->inputs[i].schema->name)->directory;

		if (!plan_prepare_table(plan, i, directory, notices, error))
			return false;
		plan_attach_table(plan, i, directory);
	}
	return true;
}

size_t atlas_memory(const struct atlas *atlas)
{
	size_t memory = 0;

	for (const struct named_table *table = atlas->versions; table; table = table->next)
		memory += table->directory ? directory_memory(table->directory) : 0;
	return memory;
}

enum need { NEED_NOTHING, NEED_SCHEMA, NEED_ROWS };

/* A plan points into the schema that it was compiled with, whichever rows it has been given since. */
static enum need need_of(const struct named_table *table, const struct standing *queries)
{
	enum need need = NEED_NOTHING;

	for (const struct standing *query = queries; query; query = query->next) {
		for (size_t i = 0; i < query->input_count; i++) {
			const struct input *input = &query->plan->inputs[i];

			if (query->pipeline && input->table && input->table->directory == table->directory)
				return NEED_ROWS;
			if (input->schema == &table->schema)
				need = NEED_SCHEMA;
		}
	}
	return need;
}

void atlas_sweep(struct atlas *atlas, const struct standing *queries)
{
	for (struct named_table **link = &atlas->versions, *table; (table = *link);) {
		enum need need = atlas_find(atlas, table->name) == table ? NEED_ROWS : need_of(table, queries);

		if (need < NEED_ROWS && table->directory) {
			directory_free(table->directory);
			table->directory = NULL;
			malloc_trim(0); /* or the allocator keeps as much again as the tables take */
		}
		if (need) {
			link = &table->next;
			continue;
		}
		*link = table->next;
		named_table_free(table);
	}
}
