#include "userspace/daemon/tables/table_versions.h"

#include <malloc.h>
#include <strings.h>

#include "cql/plan/table_binding.h"
#include "userspace/daemon/queries/standing_query.h"

struct loaded_table *table_versions_find(const struct table_versions *table_versions, const char *name)
{
	for (size_t i = 0; i < table_versions->current.count; i++)
		if (!strcasecmp(table_versions->current.tables[i]->name, name))
			return table_versions->current.tables[i];
	return NULL;
}

const struct loaded_table *table_versions_find_failed(const struct table_versions *table_versions)
{
	for (size_t i = 0; i < table_versions->current.count; i++)
		if (table_versions->current.tables[i]->failure.kind)
			return table_versions->current.tables[i];
	return NULL;
}

void table_versions_offer(struct table_versions *table_versions, struct plan_options *options)
{
	options->schemas = table_versions->schemas;
	options->schema_count = 0;
	for (size_t i = 0; i < table_versions->current.count; i++)
		if (table_versions->current.tables[i]->prefix_table)
			table_versions->schemas[options->schema_count++] = &table_versions->current.tables[i]->schema;
}

bool table_versions_attach(const struct table_versions *table_versions, const struct plan *plan,
			   struct notices *notices, struct error *error)
{
	for (size_t i = 0; i < plan->input_count; i++) {
		if (!plan_needs_table(plan, i))
			continue;

		struct prefix_table *prefix_table =
			table_versions_find(table_versions, plan->inputs[i].schema->name)->prefix_table;

		if (!plan_prepare_table(plan, i, prefix_table, notices, error))
			return false;
		plan_attach_table(plan, i, prefix_table);
	}
	return true;
}

size_t table_versions_memory(const struct table_versions *table_versions)
{
	size_t memory = 0;

	for (const struct loaded_table *table = table_versions->versions; table; table = table->next)
		memory += table->prefix_table ? prefix_table_memory(table->prefix_table) : 0;
	return memory;
}

enum need { NEED_NOTHING, NEED_SCHEMA, NEED_ROWS };

/* A plan points into the schema that it was compiled with, whichever rows it has been given since. */
static enum need need_of(const struct loaded_table *table, const struct standing *queries)
{
	enum need need = NEED_NOTHING;

	for (const struct standing *query = queries; query; query = query->next) {
		for (size_t i = 0; i < standing_input_count(query); i++) {
			const struct input *input = &query->plan->inputs[i];

			if (query->executor && input->table && input->table->prefix_table == table->prefix_table)
				return NEED_ROWS;
			if (input->schema == &table->schema)
				need = NEED_SCHEMA;
		}
	}
	return need;
}

void table_versions_free_unused(struct table_versions *table_versions, const struct standing *queries)
{
	for (struct loaded_table **link = &table_versions->versions, *table; (table = *link);) {
		enum need need =
			table_versions_find(table_versions, table->name) == table ? NEED_ROWS : need_of(table, queries);

		if (need < NEED_ROWS && table->prefix_table) {
			prefix_table_free(table->prefix_table);
			table->prefix_table = NULL;
			malloc_trim(0); /* or the allocator keeps as much again as the tables take */
		}
		if (need) {
			link = &table->next;
			continue;
		}
		*link = table->next;
		loaded_table_free(table);
	}
}
