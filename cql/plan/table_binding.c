#include "cql/plan/table_binding.h"

#include <inttypes.h>

#include "cql/plan/resolve/lpm_join.h"

bool plan_prepare_table(const struct plan *plan, size_t input, struct directory *directory, struct notices *notices,
			struct error *error)
{
	const struct schema *schema = plan->inputs[input].schema;
	const struct table_use *use = plan->inputs[input].table;

	for (size_t i = 0; i < schema->count; i++) {
		if (use->looked_up && plan->inputs[input].wanted[i] &&
		    directory_longest_text(directory, i) > LONGEST_TEXT_LIMIT)
			return error_set(error, ERROR_RUNTIME,
					 "%s.%s has a text of %zu bytes; a prefix join gives at most %d", schema->name,
					 schema->columns[i].name, directory_longest_text(directory, i),
					 LONGEST_TEXT_LIMIT);
		if (use->indexed[i] && !directory_index(directory, i, error))
			return false;
		if (notices && use->indexed[i] && use->takes_first && directory_repeats(directory, i))
			notices_say(notices,
				    "in %s, %" PRIu32
				    " of the rows repeat an earlier row's %s; the first of each is used",
				    schema->name, directory_repeats(directory, i), schema->columns[i].name);
	}
	return true;
}

void plan_attach_table(const struct plan *plan, size_t input, const struct directory *directory)
{
	struct table_use *use = plan->inputs[input].table;

	use->directory = directory;
	use->hash = plan->rigid ? directory_hash(directory) : 0;
	use->version++;
}
