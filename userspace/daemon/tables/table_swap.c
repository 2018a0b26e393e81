#include "userspace/daemon/tables/table_swap.h"

#include <strings.h>

#include "cql/plan/table_binding.h"

static struct loaded_table *table_of(const struct standing *query, size_t input)
{
	return table_versions_find(&query->context->table_versions, query->plan->inputs[input].schema->name);
}

static bool is_network(enum type type)
{
	return type == TYPE_IP || type == TYPE_PREFIX;
}

/* Types come from the values, so a list of addresses becomes one of prefixes with its first network. */
static bool is_retyped(enum type was, enum type is)
{
	return was != is && was != TYPE_NULL && is != TYPE_NULL && !(is_network(was) && is_network(is));
}

static bool check_column(const struct standing *query, const struct schema_column *used,
			 const struct loaded_table *table, struct error *error)
{
	const struct schema_column *column = table->columns, *end = column + table->schema.count;

	while (column < end && strcasecmp(column->name, used->name) != 0)
		column++;
	if (column == end)
		return error_set(error, ERROR_USAGE, "table %s: %s lacks the column %s, which %s uses", table->name,
				 table->path, used->name, standing_title(query));
	return !is_retyped(used->type, column->type) ||
	       error_set(error, ERROR_USAGE, "table %s: in %s the column %s is %s, but %s uses it as %s%s%s",
			 table->name, table->path, used->name, type_name(column->type), standing_title(query),
			 type_name(used->type), table->remark.kind ? "; " : "",
			 table->remark.kind ? table->remark.message : "");
}

static bool check_input(const struct standing *query, size_t place, struct error *error)
{
	const struct input *input = &query->plan->inputs[place];
	const struct loaded_table *table = table_of(query, place);

	if (!table)
		return error_set(error, ERROR_USAGE,
				 "the table %s has gone from the config, but %s uses it; remove that first",
				 input->schema->name, standing_title(query));
	for (size_t i = 0; i < input->schema->count; i++)
		if (input->wanted[i] && !check_column(query, &input->schema->columns[i], table, error))
			return false;
	return !query->executor || !schemas_have_same_columns(input->schema, &table->schema) ||
	       plan_prepare_table(query->plan, place, table->prefix_table, NULL, error);
}

bool swap_check(const struct standing *query, struct error *error)
{
	if (query->defines && table_versions_find(&query->context->table_versions, query->name))
		return error_set(error, ERROR_USAGE, "a table cannot be called %s, as a registered definition is",
				 query->name);
	for (size_t i = 0; query->state != STANDING_FAILED && i < standing_input_count(query); i++)
		if (plan_needs_table(query->plan, i) && !check_input(query, i, error))
			return false;
	return true;
}

bool swap_needs_restart(const struct standing *query)
{
	for (size_t i = 0; query->executor && i < standing_input_count(query); i++) {
		const struct input *input = &query->plan->inputs[i];
		const struct loaded_table *table = table_of(query, i);

		if (input->table && (!table || (table->prefix_table != input->table->prefix_table &&
						(query->plan->depends_on_tables ||
						 !schemas_have_same_columns(input->schema, &table->schema)))))
			return true;
	}
	return false;
}

void swap_tables_in_turn(struct standing *query)
{
	query->progress.swaps_tables = query->executor && standing_reads_tables(query);
	query->progress.swap_after = query->queue.added;
}

/* Preparing again cannot fail, and only gives the notices. */
void swap_tables(struct standing *query)
{
	struct error none;

	query->progress.swaps_tables = false;
	for (size_t i = 0; !query->leaving && i < standing_input_count(query); i++) {
		const struct table_use *use = query->plan->inputs[i].table;
		const struct loaded_table *table = table_of(query, i);

		if (use && use->prefix_table != table->prefix_table &&
		    plan_prepare_table(query->plan, i, table->prefix_table, &query->notices, &none)) {
			plan_attach_table(query->plan, i, table->prefix_table);
			query->saved.wanted = true; /* a replay would give earlier packets the new rows */
		}
	}
}
