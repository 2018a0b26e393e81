#include "userspace/engine/run.h"

#include "userspace/kernel/maps/sizing.h"

/* A table that is damaged or cut short could make any row of the answer wrong, so it is an error. */
static bool load_table(struct run *run, size_t input, int64_t deadline, struct error *error)
{
	const struct input *table = &run->plan->inputs[input];
	struct row_source *row_source = &run->row_sources[input];

	row_source->prefix_table = prefix_table_new(table->schema, run->max_memory - MEMORY_LEAST / 2, error);
	while (row_source->prefix_table && !row_source->ended) {
		if (run_is_stopped(run) || clock_boot() >= deadline)
			return error_set(error, ERROR_INCOMPLETE, "stopped before the end of the table %s",
					 row_source->path);
		if (!row_source_read(row_source, error))
			return false;
		for (size_t row = 0; row < row_source->count; row++)
			if (!prefix_table_add(row_source->prefix_table, row_source->values + row * table->schema->count,
					      table->wanted, error))
				return false;
		if (!row_source->count && !row_source->ended)
			row_source_wait(row_source);
	}
	if (!row_source->prefix_table ||
	    !plan_prepare_table(run->plan, input, row_source->prefix_table, run->notices, error))
		return false;
	plan_attach_table(run->plan, input, row_source->prefix_table);
	run->max_memory -= prefix_table_memory(row_source->prefix_table);
	return true;
}

static bool check_unless_repeatable(struct run *run, bool repeatable, struct error *error)
{
	return repeatable || !run->before_reading_once ||
	       run->before_reading_once->passes(run->before_reading_once, error);
}

/* The check comes as late as it can, because it has less to do for tables that have been read. */
bool run_load_tables(struct run *run, int64_t deadline, struct error *error)
{
	bool repeatable = !run->file_count && !run->iface_count;

	for (size_t i = 0; i < run->plan->input_count; i++) {
		const struct rows *rows = run->row_sources[i].rows;
		bool regular = rows && rows_descriptor(rows) < 0;

		repeatable &= regular;
		if (plan_needs_table(run->plan, i) &&
		    !(check_unless_repeatable(run, regular, error) && load_table(run, i, deadline, error)))
			return false;
	}
	return check_unless_repeatable(run, repeatable, error);
}
