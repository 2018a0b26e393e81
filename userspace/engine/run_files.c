/* Runs a query over files: its tables first, then the files that end, and last the pipes, which are followed together.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/engine/capture_checks.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/progress.h"

enum { ATTEND_EVERY = 16 }; /* batches */

struct reading {
	struct run *run;
	struct offline *offline;
	struct capture_checks checks;
	int64_t deadline, next_showing; /* on the boot clock */
	uint64_t rows;
	unsigned batches;
	bool stopped;
	bool other_day;      /* some row has been on another day than a time of day was taken to be */
	bool sound;          /* some input turned out to be readable */
	struct error damage; /* the latest; the answer is given all the same */
};

/* How far one input has been read. */
struct place {
	const char *path;
	uint64_t done, total; /* `total` is 0 for a pipe */
};

static bool goes_on(const struct reading *reading)
{
	return !reading->stopped && !executor_is_done(offline_executor(reading->offline));
}

/* The day of a time of day is chosen before a pipe is read, and its rows may prove the choice wrong. */
static void check_day(struct reading *reading)
{
	const struct plan *plan = reading->run->plan;
	struct time_range rows = offline_times(reading->offline);
	int64_t stray = rows.first < plan->days.valid.first ? rows.first : rows.last;
	char text[VALUE_TEXT_SIZE];

	if (reading->other_day || plan->reads_history || rows.first < 0 ||
	    (stray >= plan->days.valid.first && stray <= plan->days.valid.last))
		return;
	notices_say(reading->run->notices,
		    "a row is from %s, but the query's time of day was taken to be on another day; write its date too",
		    time_text(stray, text));
	reading->other_day = reading->run->incomplete = true;
}

/* What is done between batches, whenever the input pauses and every so many rows. */
static bool attend(struct reading *reading, struct place place, struct error *error)
{
	struct run *run = reading->run;
	int64_t now = clock_boot();

	check_day(reading);
	reading->stopped = *run->stop || now >= reading->deadline;
	if (reading->stopped && place.done < place.total) {
		notices_say(run->notices, "stopped after %" PRIu64 " %s, before the end of %s", reading->rows,
			    run->plan->input_count ? "rows" : "packets", place.path);
		run->inexact = true;
	}
	if (now >= reading->next_showing) {
		if (run->previews && run->progress)
			progress_clear(run->progress);
		if ((run->previews && !offline_preview(reading->offline, error)) || !run_flush(run, error))
			return false;
		reading->next_showing = clock_boot() + SECOND;
	}
	if (!place.total)
		return run_flush(run, error);
	if (run->progress)
		progress_update(run->progress, place.path, place.done, place.total, reading->rows);
	return true;
}

static void note_damage(struct reading *reading, const struct error *damage)
{
	if (reading->damage.kind)
		notices_say(reading->run->notices, "%s", reading->damage.message);
	reading->damage = *damage;
}

/* One batch. */
static bool read_frames(struct reading *reading, struct capture *capture, const char *path, bool *ended,
			struct error *error)
{
	struct frame frames[BATCH_SIZE];
	struct place place = { .path = path };
	struct error damage;
	size_t count;
	enum capture_status status = capture_read(capture, frames, BATCH_SIZE, &count, &damage);

	if (!capture_checks_take(&reading->checks, capture, path, frames, count, error))
		return false;
	*ended = status != CAPTURE_MORE;
	if (status == CAPTURE_FAILED)
		note_damage(reading, &damage);
	else
		reading->sound |= count || *ended;
	if (*ended)
		return true;
	reading->rows += count;
	if (!offline_take(reading->offline, frames, count, error))
		return false;
	if (count == BATCH_SIZE && ++reading->batches % ATTEND_EVERY)
		return true;
	capture_position(capture, &place.done, &place.total);
	return attend(reading, place, error);
}

/* One batch. */
static bool read_rows(struct reading *reading, size_t input, struct error *error)
{
	struct row_source *row_source = &reading->run->row_sources[input];
	struct place place = { .path = row_source->path };
	struct error damage;

	if (!row_source_read(row_source, &damage))
		note_damage(reading, &damage);
	reading->sound = true;
	reading->rows += row_source->count;
	if (!offline_take_rows(reading->offline, input, row_source->values, row_source->count, error))
		return false;
	if (row_source->ended || (row_source->count == row_source->room && ++reading->batches % ATTEND_EVERY))
		return true;
	rows_position(row_source->rows, &place.done, &place.total);
	return attend(reading, place, error);
}

static bool read_inputs(struct reading *reading, struct error *error)
{
	for (size_t i = 0; i < reading->run->plan->input_count; i++) {
		const struct row_source *row_source = &reading->run->row_sources[i];

		reading->sound |= row_source->prefix_table != NULL;
		while (!row_source->ended && rows_descriptor(row_source->rows) < 0 && goes_on(reading))
			if (!read_rows(reading, i, error))
				return false;
	}
	return true;
}

struct recalling {
	struct history_source_reader reader;
	struct reading *reading;
	size_t input;
};

static void take_span(struct history_source_reader *reader, int64_t from, int64_t to)
{
	offline_span(((struct recalling *)reader)->reading->offline, from, to);
}

static bool take_gap(struct history_source_reader *reader, struct gap gap, struct error *error)
{
	return offline_gap(((struct recalling *)reader)->reading->offline, gap, error);
}

static bool take_recalled(struct history_source_reader *reader, const struct value *row, struct error *error)
{
	struct recalling *recalling = (struct recalling *)reader;
	struct reading *reading = recalling->reading;

	if (!offline_take_rows(reading->offline, recalling->input, row, 1, error))
		return false;
	if (++reading->rows % BATCH_SIZE == 0 && (*reading->run->stop || clock_boot() >= reading->deadline)) {
		notices_say(reading->run->notices, "stopped after %" PRIu64 " stored rows, before their end",
			    reading->rows);
		reading->stopped = reading->run->inexact = true;
	}
	reader->done = !goes_on(reading);
	return true;
}

static bool read_stored(struct reading *reading, struct error *error)
{
	struct run *run = reading->run;

	for (size_t i = 0; goes_on(reading) && i < run->plan->input_count; i++) {
		struct recalling recalling = { { take_span, take_gap, take_recalled, false }, reading, i };
		bool complete = true;

		if (run->row_sources[i].history_source &&
		    !history_source_play(run->row_sources[i].history_source, &run->plan->inputs[i], &recalling.reader,
					 run->notices, &complete, error))
			return false;
		run->inexact |= !complete;
		run->incomplete |= run->row_sources[i].history_source &&
				   !history_source_is_intact(run->row_sources[i].history_source);
		reading->sound |= run->row_sources[i].history_source != NULL;
	}
	return true;
}

/* `capture` may be NULL. Reading it waits a moment when it is quiet. */
static bool follow_pipes(struct reading *reading, struct capture *capture, struct error *error)
{
	struct run *run = reading->run;
	bool capture_ended = !capture;

	offline_follow(reading->offline, OFFLINE_PACKETS, capture);
	for (size_t i = 0; i < run->plan->input_count; i++)
		offline_follow(reading->offline, i, !run->row_sources[i].ended);
	for (const struct row_source *quiet = run->row_sources; goes_on(reading) && (quiet || !capture_ended);) {
		bool busy = !capture_ended;

		quiet = NULL;
		if (busy && !read_frames(reading, capture, run->files[0], &capture_ended, error))
			return false;
		if (busy && capture_ended)
			offline_follow(reading->offline, OFFLINE_PACKETS, false);
		for (size_t i = 0; i < run->plan->input_count; i++) {
			if (!run->row_sources[i].ended && !read_rows(reading, i, error))
				return false;
			if (run->row_sources[i].ended)
				offline_follow(reading->offline, i, false);
			else
				quiet = &run->row_sources[i];
			busy |= run->row_sources[i].count != 0;
		}
		if (quiet && !busy)
			row_source_wait(quiet);
	}
	reading->sound |= reading->stopped || !goes_on(reading);
	return true;
}

static struct capture *open_capture(struct run *run, size_t file, struct error *error)
{
	struct capture *capture = run->opened ? run->opened[file] : NULL;

	if (!capture)
		return capture_open(run->files[file], error);
	run->opened[file] = NULL;
	return capture;
}

/* Only a lone capture that is a pipe is followed. Among other captures it is one more file. */
static bool read_captures(struct reading *reading, struct error *error)
{
	struct run *run = reading->run;
	struct capture *pipe = NULL;
	struct error damage;
	bool good = true;

	for (size_t i = 0; good && goes_on(reading) && run->plan->scan_count && i < run->file_count; i++) {
		struct capture *capture = open_capture(run, i, &damage);

		if (!capture)
			note_damage(reading, &damage);
		else if (run->file_count == 1 && capture_is_pipe(capture))
			pipe = capture;
		for (bool ended = !capture || pipe; good && !ended && goes_on(reading);)
			good = read_frames(reading, capture, run->files[i], &ended, error);
		if (pipe)
			break;
		capture_checks_end_file(&reading->checks, run->files[i]);
		capture_close(capture);
	}
	good = good && follow_pipes(reading, pipe, error);
	if (pipe)
		capture_checks_end_file(&reading->checks, run->files[0]);
	capture_close(pipe);
	return good && capture_checks_finish(&reading->checks, error);
}

static bool finish(struct reading *reading, struct error *error)
{
	struct run *run = reading->run;
	uint64_t late = offline_late_count(reading->offline);
	char lateness[DURATION_TEXT_SIZE];

	if (run->progress)
		progress_clear(run->progress);
	check_day(reading);
	/* A signal that has ended the reading asks for what is pending; a later one, for no more. */
	if (!offline_finish(reading->offline, *run->stop ? NULL : run->stop, error))
		return false;
	run->answered = true;
	run->inexact |= executor_was_inexact(offline_executor(reading->offline));
	run->incomplete |= late || executor_bad_rows(offline_executor(reading->offline)) ||
			   executor_left_out_gap(offline_executor(reading->offline));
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

bool run_files(struct run *run, struct error *error)
{
	struct reading reading = { run, .deadline = run_deadline(run), .next_showing = clock_boot() + SECOND };

	if (check_files(run, error) && run_load_tables(run, error))
		reading.offline = offline_open(run->plan,
					       &(struct offline_options){ run->output, run->notices, run->max_memory,
									  run->lateness, run->seed },
					       error);
	reading.checks = capture_checks_start(run, reading.offline);

	bool good = reading.offline && offline_tables_read(reading.offline, error) && read_stored(&reading, error) &&
		    read_inputs(&reading, error) && read_captures(&reading, error) &&
		    (!reading.sound || finish(&reading, error));

	offline_close(reading.offline);
	if (good && reading.damage.kind)
		*error = reading.damage;
	return good && !reading.damage.kind;
}
