/* Runs a query over files: its tables first, then each source that ends, and last the pipes, which are read together.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/engine/data_source.h"
#include "userspace/engine/join_keys.h"
#include "userspace/engine/stop_watch.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/progress.h"
#include "userspace/system/work_queue.h"

enum { IDLE_WAIT_MS = 100 };

struct driver {
	struct run *run;
	struct key_listener *key_listener; /* or NULL */
	const struct join_keys *keys;      /* that the plan's scan is limited to, or NULL */
	bool keys_outdated;                /* so it has given no answer */
	struct file_executor *executor;
	struct source_hooks hooks;
	struct data_source **sources; /* in the order of reading; each is NULL once it is closed */
	size_t source_count;
	struct pollfd *waits; /* one for each source, and one for the stop flag */

	struct stop_watch stop_watch;
	int64_t next_showing;    /* on the boot clock */
	uint64_t rows_of_closed; /* sources */
	bool stopped;
	bool other_day;      /* some row has been on another day than a time of day was taken to be */
	bool readable;       /* some input turned out to be */
	struct error damage; /* the latest; the answer is given all the same */
};

static bool goes_on(const struct driver *driver)
{
	return !driver->stopped && !executor_is_done(file_executor_inner(driver->executor));
}

/* The day of a time of day is chosen before a pipe is read, and its rows may prove the choice wrong. */
static void check_day(struct driver *driver)
{
	const struct plan *plan = driver->run->plan;
	struct time_range rows = file_executor_times(driver->executor);
	int64_t stray = rows.first < plan->days.valid.first ? rows.first : rows.last;
	char text[VALUE_TEXT_SIZE];

	if (driver->other_day || plan->reads_history || rows.first > rows.last ||
	    (stray >= plan->days.valid.first && stray <= plan->days.valid.last))
		return;
	notices_say(driver->run->notices,
		    "a row is from %s, but the query's time of day was taken to be on another day; write its date too",
		    time_text(stray, text));
	driver->other_day = driver->run->incomplete = true;
}

static bool flush_sources(struct source_hooks *hooks, struct error *error)
{
	struct driver *driver = CONTAINER_OF(hooks, struct driver, hooks);

	for (size_t i = 0; i < driver->source_count; i++) {
		struct data_source *source = driver->sources[i];

		if (source && source->type->flush && !source->type->flush(source, error))
			return false;
	}
	return true;
}

static uint64_t count_rows(const struct driver *driver)
{
	uint64_t rows = driver->rows_of_closed;

	for (size_t i = 0; i < driver->source_count; i++)
		rows += driver->sources[i] ? driver->sources[i]->rows : 0;
	return rows;
}

static bool show_so_far(struct driver *driver, struct error *error)
{
	struct run *run = driver->run;

	if (run->previews && run->progress)
		progress_clear(run->progress);
	if ((run->previews && !file_executor_preview(driver->executor, error)) || !run_flush(run, error))
		return false;
	driver->next_showing = clock_boot() + SECOND;
	return true;
}

/* What is done between reads. */
static bool pause_source(struct source_hooks *hooks, struct data_source *source, struct error *error)
{
	struct driver *driver = CONTAINER_OF(hooks, struct driver, hooks);
	struct run *run = driver->run;
	int64_t now = clock_boot();

	check_day(driver);
	driver->stopped |= stop_watch_is_stopped(&driver->stop_watch);
	source->stopped = !goes_on(driver);
	if (now >= driver->next_showing && !show_so_far(driver, error))
		return false;
	if (run->progress && source->total)
		progress_update(run->progress, source->name, source->done, source->total, count_rows(driver));
	return !source->may_wait || run_flush(run, error);
}

static bool read_source(struct driver *driver, struct data_source *source, struct error *error)
{
	source->idle_descriptor = -1;
	if (!source->type->read(source, error))
		return false;
	driver->readable |= source->readable;
	if (source->damage.kind) {
		if (driver->damage.kind)
			notices_say(driver->run->notices, "%s", driver->damage.message);
		driver->damage = source->damage;
		source->damage.kind = ERROR_NONE;
	}
	return source->ended || pause_source(&driver->hooks, source, error);
}

/* Once it has ended, or no more of it is wanted. */
static bool finish_source(struct driver *driver, size_t place, struct error *error)
{
	struct data_source *source = driver->sources[place];
	const struct data_source_type *type = source->type;

	if (type->flush && !type->flush(source, error))
		return false;
	if (driver->stopped && !source->ended && !source->is_pipe && !source->may_wait) {
		notices_say(driver->run->notices, "stopped after %" PRIu64 " %s, before the end of %s", source->rows,
			    type->unit, source->name);
		driver->run->inexact = true;
	}
	if (type->finish && !type->finish(source, error))
		return false;
	file_executor_follow(driver->executor, source->input, false);
	driver->rows_of_closed += source->rows;
	driver->sources[place] = NULL;
	type->close(source);
	return true;
}

static bool read_files(struct driver *driver, struct error *error)
{
	for (size_t i = 0; i < driver->source_count; i++) {
		struct data_source *source = driver->sources[i];

		if (!source || source->is_pipe)
			continue;
		while (!source->ended && goes_on(driver))
			if (!read_source(driver, source, error))
				return false;
		if (!finish_source(driver, i, error))
			return false;
	}
	return true;
}

/* Reads each once, and waits if all are idle. */
static bool read_each_pipe(struct driver *driver, size_t *open, struct error *error)
{
	size_t idle = 0;

	for (size_t i = 0; i < driver->source_count; i++) {
		struct data_source *source = driver->sources[i];

		if (!source)
			continue;
		if (!read_source(driver, source, error))
			return false;
		if (source->idle_descriptor >= 0)
			driver->waits[idle++] = (struct pollfd){ .fd = source->idle_descriptor, .events = POLLIN };
		*open -= source->ended;
		if (source->ended && !finish_source(driver, i, error))
			return false;
	}
	driver->waits[idle] = (struct pollfd){ .fd = driver->run->stop_descriptor, .events = POLLIN };
	if (idle && idle == *open && goes_on(driver))
		poll(driver->waits, idle + 1, IDLE_WAIT_MS);
	return true;
}

static bool read_pipes(struct driver *driver, struct error *error)
{
	size_t open = 0;

	for (size_t i = 0; i < driver->source_count; i++) {
		if (driver->sources[i])
			file_executor_follow(driver->executor, driver->sources[i]->input, true);
		open += driver->sources[i] != NULL;
	}
	while (open && goes_on(driver))
		if (!read_each_pipe(driver, &open, error))
			return false;
	for (size_t i = 0; i < driver->source_count; i++)
		if (driver->sources[i] && !finish_source(driver, i, error))
			return false;
	return true;
}

static bool answer(struct driver *driver, struct error *error)
{
	struct run *run = driver->run;
	const struct executor *executor = file_executor_inner(driver->executor);
	uint64_t late = file_executor_late_count(driver->executor);
	char lateness[DURATION_TEXT_SIZE];

	if (run->progress)
		progress_clear(run->progress);
	if (run_is_cancelled(run))
		return true;
	check_day(driver);
	/* A stop that has ended the reading asks for what is pending. One that comes later asks for no more. */
	driver->stop_watch.at_once = !stop_watch_is_stopped(&driver->stop_watch);
	driver->stop_watch.fixed_memory = 0; /* the sources give theirs back */
	if (!file_executor_finish(driver->executor, error))
		return false;
	run->answered = true;
	run->inexact |= executor_was_inexact(executor);
	run->incomplete |= late || executor_bad_rows(executor) || executor_left_out_gap(executor);
	if (late)
		notices_say(run->notices,
			    "%" PRIu64
			    " %s%s came more than %s late and %s not counted; raise --lateness, or read a file",
			    late, run->plan->input_count ? "row" : "packet", late == 1 ? "" : "s",
			    duration_format(run->lateness, lateness), late == 1 ? "was" : "were");
	return true;
}

/* A misspelt name should not wait until the files before it have been read. */
static bool check_files(const struct run *run, struct error *error)
{
	for (size_t i = 0; i < run->file_count; i++)
		if (strcmp(run->files[i], "-") != 0 && access(run->files[i], R_OK))
			return error_system(error, errno, "cannot open %s", run->files[i]);
	for (size_t i = 0; run->plan->slide && i < run->plan->input_count; i++) {
		const struct schema *schema = run->plan->inputs[i].schema;

		if (schema->stored && schema_time(schema) == schema->count)
			return error_set(error, ERROR_USAGE,
					 "this query needs each row's time, and %s does not select ts", schema->name);
		if (!schema->table && schema_time(schema) == schema->count)
			return error_set(error, ERROR_USAGE,
					 "this query needs each row's time, and %s has no column of times called ts, "
					 "time or timestamp; if it is a table, give it with --table",
					 schema->name);
	}
	return true;
}

static bool open_executor(struct driver *driver, struct error *error)
{
	const struct run *run = driver->run;
	struct file_executor_options options = { .sink = run->output,
						 .notices = run->notices,
						 .hooks = &driver->hooks,
						 .interrupter = &driver->stop_watch.interrupter,
						 .key_listener = driver->key_listener,
						 .max_memory = run->max_memory,
						 .source_memory = threads_memory(run->max_memory),
						 .lateness = run->lateness,
						 .seed = run->seed };

	driver->executor = file_executor_open(run->plan, &options, error);
	return driver->executor;
}

/* An input that no type serves is a table, which has been loaded whole. */
static bool open_sources(struct driver *driver, struct error *error)
{
	struct run *run = driver->run;
	size_t most = run->plan->input_count + 1;

	driver->sources = calloc(most, sizeof(struct data_source *));
	driver->waits = calloc(most + 1, sizeof *driver->waits);
	if (!driver->sources || !driver->waits)
		return error_no_memory(error);
	for (size_t input = 0; input < run->plan->input_count; input++)
		driver->readable |= plan_needs_table(run->plan, input);
	for (const struct data_source_type *const *type = data_source_types; *type; type++)
		for (size_t input = 0; input < most; input++) {
			if (!(*type)->serves(run, input))
				continue;

			struct data_source base = { .type = *type,
						    .run = run,
						    .executor = driver->executor,
						    .hooks = &driver->hooks,
						    .input = input,
						    .memory = threads_memory(run->max_memory) };

			driver->sources[driver->source_count] = (*type)->open(&base, error);
			if (!driver->sources[driver->source_count])
				return false;
			driver->source_count++;
		}
	return true;
}

static void close_driver(struct driver *driver)
{
	for (size_t i = 0; i < driver->source_count; i++)
		if (driver->sources[i])
			driver->sources[i]->type->close(driver->sources[i]);
	file_executor_close(driver->executor);
	free(driver->sources);
	free(driver->waits);
}

/* Set its `run`, and any of the members that are for join keys. */
static bool drive(struct driver *driver, int64_t deadline, struct error *error)
{
	struct run *run = driver->run;

	driver->hooks = (struct source_hooks){ .flush_all = flush_sources, .pause = pause_source };
	driver->stop_watch = stop_watch_new(run, deadline, threads_memory(run->max_memory));
	driver->next_showing = clock_boot() + SECOND;

	bool good = open_executor(driver, error) && open_sources(driver, error) && read_files(driver, error) &&
		    read_pipes(driver, error);

	driver->keys_outdated = good && driver->keys && !join_keys_are_current(driver->keys);
	if (good && !driver->keys_outdated && (driver->readable || !driver->damage.kind))
		good = answer(driver, error);
	close_driver(driver);
	if (good && driver->damage.kind)
		*error = driver->damage;
	return good && !driver->damage.kind;
}

static void skip_notice(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

/* A run that prints nothing. Whatever goes wrong in it is left for the next to meet and report. */
static bool learn_keys(struct run run, struct join_keys *keys, int64_t deadline)
{
	struct driver driver = { .run = &run, .key_listener = &keys->listener };
	struct error ignored;

	run.plan = join_keys_plan(keys);
	run.output = &(struct sink){ .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	run.notices = &(struct notices){ .say = skip_notice };
	run.flush = NULL;
	run.previews = false;
	return run.plan && drive(&driver, deadline, &ignored) && !driver.stopped && join_keys_are_current(keys);
}

/* Sets `*ran` unless the keys could not be learnt or became outdated. */
static bool drive_by_keys(struct run *run, struct join_keys *keys, int64_t deadline, bool *ran, struct error *error)
{
	struct run filtered = *run;
	struct driver driver = { .run = &filtered, .keys = keys };

	filtered.max_memory -= join_keys_memory(run->max_memory);
	keys->learnt = learn_keys(filtered, keys, deadline);
	filtered.plan = keys->learnt ? join_keys_plan(keys) : NULL;
	if (!filtered.plan)
		return true;

	bool good = drive(&driver, deadline, error);

	run->answered = filtered.answered;
	run->inexact = filtered.inexact;
	run->incomplete = filtered.incomplete;
	*ran = !driver.keys_outdated;
	return good || !*ran;
}

bool run_files(struct run *run, struct error *error)
{
	int64_t deadline = run_deadline(run);
	struct join_keys keys;
	bool ran = false;

	if (!check_files(run, error) || !run_load_tables(run, deadline, error))
		return false;

	bool good = !join_keys_start(&keys, run) || drive_by_keys(run, &keys, deadline, &ran, error);

	join_keys_free(&keys);
	return ran ? good : drive(&(struct driver){ .run = run }, deadline, error);
}
