#include "cql/plan/table_binding.h"

#include <inttypes.h>

#include "cql/plan/range_search.h"
#include "cql/plan/resolve/lpm_join.h"

/* What the `place`th node searches that input for, or NULL. */
static struct range_search *search_at(const struct plan *plan, size_t place, size_t input)
{
	const struct node *node = plan->circuit->nodes[place];

	return node->source == input ? node->ranges : NULL;
}

/* An index outlives its query, for the next one like it. Those that nothing uses go when a new one is needed. */
static bool prepare_ranges(const struct plan *plan, size_t input, struct prefix_table *table, struct error *error)
{
	size_t count = plan->circuit->node_count;

	for (size_t i = 0; i < count; i++)
		if (search_at(plan, i, input) && !range_search_is_prepared(search_at(plan, i, input), table))
			prefix_table_drop_unused_intervals(table);
	for (size_t i = 0; i < count; i++)
		if (search_at(plan, i, input) &&
		    !range_search_prepare(search_at(plan, i, input), table, plan->inputs[input].schema->count, error))
			return false;
	return true;
}

bool plan_prepare_table(const struct plan *plan, size_t input, struct prefix_table *prefix_table,
			struct notices *notices, struct error *error)
{
	const struct schema *schema = plan->inputs[input].schema;
	const struct table_use *use = plan->inputs[input].table;

	for (size_t i = 0; i < schema->count; i++) {
		if (use->looked_up && plan->inputs[input].wanted[i] &&
		    prefix_table_longest_text(prefix_table, i) > LPM_TEXT_LIMIT)
			return error_set(error, ERROR_RUNTIME,
					 "%s.%s has a text of %zu bytes; a prefix join gives at most %d", schema->name,
					 schema->columns[i].name, prefix_table_longest_text(prefix_table, i),
					 LPM_TEXT_LIMIT);
		if (use->indexed[i] && !prefix_table_index(prefix_table, i, error))
			return false;
		if (notices && use->indexed[i] && use->takes_first && prefix_table_repeats(prefix_table, i))
			notices_say(notices,
				    "in %s, %" PRIu32
				    " of the rows repeat an earlier row's %s; the first of each is used",
				    schema->name, prefix_table_repeats(prefix_table, i), schema->columns[i].name);
	}
	return prepare_ranges(plan, input, prefix_table, error);
}

void plan_attach_table(const struct plan *plan, size_t input, const struct prefix_table *prefix_table)
{
	struct table_use *use = plan->inputs[input].table;

	use->prefix_table = prefix_table;
	use->hash = plan->depends_on_tables ? prefix_table_hash(prefix_table) : 0;
	use->version++;
	for (size_t i = 0; i < plan->circuit->node_count; i++)
		if (search_at(plan, i, input))
			range_search_attach(search_at(plan, i, input), prefix_table);
}
