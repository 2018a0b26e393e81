#include "userspace/engine/run.h"

#include "userspace/kernel/maps/sizing.h"

/* A table that is damaged or cut short would put every row of the answer in doubt. */
static bool load_table(struct run *run, size_t input, struct error *error)
{
	const struct input *table = &run->plan->inputs[input];
	struct inlet *inlet = &run->inlets[input];

	inlet->directory = directory_new(table->schema, run->max_memory - MEMORY_LEAST / 2, error);
	while (inlet->directory && !inlet->ended) {
		if (*run->stop)
			return error_set(error, ERROR_INCOMPLETE, "stopped before the end of the table %s",
					 inlet->path);
		if (!inlet_read(inlet, error))
			return false;
		for (size_t row = 0; row < inlet->count; row++)
			if (!directory_add(inlet->directory, inlet->values + row * table->schema->count, table->wanted,
					   error))
				return false;
		if (!inlet->count && !inlet->ended)
			inlet_wait(inlet);
	}
	if (!inlet->directory || !plan_prepare_table(run->plan, input, inlet->directory, run->notices, error))
		return false;
	plan_attach_table(run->plan, input, inlet->directory);
	run->max_memory -= directory_memory(inlet->directory);
	return true;
}

bool run_load_tables(struct run *run, struct error *error)
{
	for (size_t i = 0; i < run->plan->input_count; i++)
		if (plan_needs_table(run->plan, i) && !load_table(run, i, error))
			return false;
	return true;
}
