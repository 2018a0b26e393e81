#include "userspace/client/inquiry.h"

#include <stdlib.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "userspace/client/local_times.h"
#include "userspace/control/definitions.h"
#include "userspace/kernel/clock.h"

static struct plan *compile(struct inquiry *inquiry, struct plan_options given, struct error *error)
{
	given.shed_above = inquiry->shed_above;
	given.now = clock_real();
	return inputs_open(&inquiry->inputs, inquiry->text, inquiry->length, error)
		       ? inputs_compile(&inquiry->inputs, inquiry->text, inquiry->length, given, error)
		       : NULL;
}

struct plan *inquiry_compile(struct inquiry *inquiry, struct error *error)
{
	return compile(inquiry, (struct plan_options){ .live = inquiry->live }, error);
}

struct plan *inquiry_compile_for_files(struct inquiry *inquiry, struct run *run, struct error *error)
{
	struct plan_hints hints = { 0 };
	struct time_range times = TIME_RANGE_EMPTY;
	struct plan *plan = compile(inquiry, (struct plan_options){ .hints = &hints }, error);

	if (!hints.time_of_day || (!run->file_count && !inputs_have_stream(&inquiry->inputs)))
		return plan;
	plan_free(plan);
	if (!run_add_capture_times(run, &times, error) ||
	    !inputs_add_times(&inquiry->inputs, inquiry->text, inquiry->length, &times, error))
		return NULL;
	if (times.first > times.last) /* only pipes, whose rows are taken to be today's */
		time_range_add(&times, clock_real());
	return compile(inquiry, (struct plan_options){ .rows = &times }, error);
}

/* For a query that may be meant for the daemon. One that compiles with the stored answers keeps them. */
static struct plan *compile_past_tables(struct inquiry *inquiry, struct plan_options given, struct error *error)
{
	struct plan *plan = compile(inquiry, given, error);

	while (!plan && table_columns_hide(&inquiry->daemon_tables, inquiry->runtime_dir, &inquiry->inputs.stored))
		plan = compile(inquiry, given, error);
	return plan;
}

bool inquiry_find_history(struct inquiry *inquiry, struct error *error)
{
	struct error refusal;
	struct plan *plan = compile_past_tables(inquiry, (struct plan_options){ 0 }, &refusal);

	plan_free(plan);
	if (plan || refusal.kind == ERROR_USAGE)
		return true;
	*error = refusal;
	return false;
}

/* For a query that names something which it does not define. If the daemon does not answer, `error` stays as it is. */
static struct plan *compile_with_daemon(struct inquiry *inquiry, struct error *error)
{
	struct plan_hints hints = { 0 };
	struct error ignored;
	char *catalog = definitions_ask(inquiry->runtime_dir, "", SECOND, &ignored);

	if (!catalog)
		return NULL;

	struct plan_options remote = { .now = clock_real(), .live = true, .hints = &hints, .catalog = catalog };
	struct plan *plan = compile(inquiry, remote, error);

	if (!plan && !inquiry->inputs.count)
		plan = table_columns_compile(&inquiry->daemon_tables, inquiry->runtime_dir, inquiry->text,
					     inquiry->length, remote, error);
	free(catalog);
	return plan;
}

struct plan *inquiry_compile_anywhere(struct inquiry *inquiry, struct error *error)
{
	struct plan_hints hints = { 0 };
	struct plan *plan =
		compile_past_tables(inquiry, (struct plan_options){ .live = inquiry->live, .hints = &hints }, error);

	return !plan && *hints.unknown && !inquiry->standalone ? compile_with_daemon(inquiry, error) : plan;
}

static bool write_out_local_times(struct inquiry *inquiry, const struct plan *plan, struct error *error)
{
	char *text = local_times_write_out(plan);

	if (!text)
		return error_no_memory(error);
	free(inquiry->text);
	inquiry->text = text;
	inquiry->length = strlen(text);
	return true;
}

bool inquiry_check_for_daemon(struct inquiry *inquiry, struct error *doubt, struct error *error)
{
	struct plan_hints hints = { 0 };
	struct error ignored;
	struct plan *plan = plan_compile(inquiry->text, inquiry->length,
					 (struct plan_options){ clock_real(), true, .hints = &hints }, doubt);
	bool good = plan || *hints.unknown, own_zone = getenv("TZ");

	if (!plan && (hints.past || *hints.unknown))
		stored_name_all(&inquiry->inputs.stored, doubt);
	if (!good)
		*error = *doubt;
	if (good && !plan && own_zone)
		plan = compile_with_daemon(inquiry, &ignored);
	if (plan && own_zone)
		good = write_out_local_times(inquiry, plan, error);
	plan_free(plan);
	return good;
}

void inquiry_free(struct inquiry *inquiry)
{
	inputs_free(&inquiry->inputs);
	table_columns_free(&inquiry->daemon_tables);
	free(inquiry->text);
}
