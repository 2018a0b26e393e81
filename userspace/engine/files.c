/* Runs a query over capture files, one after another. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/moment.h"
#include "userspace/engine/offline.h"
#include "userspace/engine/run.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/output.h"
#include "userspace/output/progress.h"

struct reading {
	struct run *run;
	struct offline *offline;
	int64_t deadline, next_showing; /* on the boot clock */
	uint64_t packets;
	bool stopped;
	bool sound;          /* some input turned out to be a capture */
	struct error damage; /* the latest; the answer is given all the same */
};

/* What is done between batches, whenever the input pauses and every so many packets. */
static bool attend(struct reading *reading, const struct capture *capture, const char *path, struct error *error)
{
	struct run *run = reading->run;
	int64_t now = clock_boot();
	uint64_t done, total;

	reading->stopped = *run->stop || now >= reading->deadline;
	if (now >= reading->next_showing) {
		if (run->previews && run->progress)
			progress_clear(run->progress);
		if ((run->previews && !offline_preview(reading->offline, error)) || !output_flush(run->output, error))
			return false;
		reading->next_showing = clock_boot() + SECOND;
	}
	if (capture_is_pipe(capture))
		return output_flush(run->output, error);
	capture_position(capture, &done, &total);
	if (run->progress)
		progress_update(run->progress, path, done, total, reading->packets);
	return true;
}

static void note_damage(struct reading *reading, const struct error *damage)
{
	if (reading->damage.kind)
		notices_say(reading->run->notices, "%s", reading->damage.message);
	reading->damage = *damage;
}

static bool read_capture(struct reading *reading, struct capture *capture, const char *path, struct error *error)
{
	enum { ATTEND_EVERY = 16 };
	struct frame frames[BATCH_SIZE];
	struct error damage;
	size_t count;

	for (unsigned batches = 1; !reading->stopped && !offline_is_done(reading->offline); batches++) {
		enum capture_status status = capture_read(capture, frames, BATCH_SIZE, &count, &damage);

		if (status == CAPTURE_FAILED)
			note_damage(reading, &damage);
		else
			reading->sound |= count || status == CAPTURE_END;
		if (status != CAPTURE_MORE)
			return true;
		reading->packets += count;
		if (!offline_take(reading->offline, frames, count, error))
			return false;
		if ((count < BATCH_SIZE || batches % ATTEND_EVERY == 0) && !attend(reading, capture, path, error))
			return false;
	}
	reading->run->inexact = reading->stopped && !capture_is_pipe(capture);
	if (reading->run->inexact)
		notices_say(reading->run->notices, "stopped after %" PRIu64 " packets, before the end of %s",
			    reading->packets, path);
	reading->sound = true;
	return true;
}

/* Only a lone pipe is followed as it comes. Among other inputs it is one more file. */
static bool read_file(struct reading *reading, const char *path, struct error *error)
{
	struct run *run = reading->run;
	struct error damage;
	struct capture *capture = capture_open(path, &damage);

	if (!capture) {
		note_damage(reading, &damage);
		return true;
	}
	if (!reading->offline) {
		bool follows = run->file_count == 1 && capture_is_pipe(capture);
		struct offline_options options = { run->output, run->notices, run->max_memory,
						   follows ? run->lateness : -1 };

		reading->offline = offline_open(run->plan, &options, error);
	}

	bool good = reading->offline && read_capture(reading, capture, path, error);

	capture_close(capture);
	return good;
}

static bool finish(struct reading *reading, struct error *error)
{
	struct run *run = reading->run;
	char lateness[DURATION_TEXT_SIZE];

	if (run->progress)
		progress_clear(run->progress);
	if (!offline_finish(reading->offline, error))
		return false;
	run->answered = true;
	run->late = offline_late_count(reading->offline);
	if (run->late)
		notices_say(run->notices,
			    "%" PRIu64
			    " packets came more than %s late and were not counted; raise --lateness, or read a file",
			    offline_late_count(reading->offline), duration_format(run->lateness, lateness));
	return true;
}

/* A misspelt name should not wait until the files before it have been read. */
static bool all_exist(const struct run *run, struct error *error)
{
	for (size_t i = 0; i < run->file_count; i++)
		if (strcmp(run->files[i], "-") != 0 && access(run->files[i], R_OK))
			return error_system(error, errno, "cannot open %s", run->files[i]);
	return true;
}

bool run_files(struct run *run, struct error *error)
{
	struct reading reading = { run, .deadline = run_deadline(run), .next_showing = clock_boot() + SECOND };
	bool good = all_exist(run, error);

	for (size_t i = 0; good && !reading.stopped && i < run->file_count; i++)
		good = read_file(&reading, run->files[i], error);
	if (good && reading.sound)
		good = finish(&reading, error);
	offline_close(reading.offline);
	if (good && reading.damage.kind)
		*error = reading.damage;
	return good && !reading.damage.kind;
}
