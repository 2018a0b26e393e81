/* Reads captures ahead of a run, to learn when their frames lie. */
#include <stdlib.h>
#include <string.h>

#include "userspace/engine/run.h"
#include "userspace/input/capture/capture.h"

static void add_all_times(struct capture *capture, struct time_range *times)
{
	struct frame frames[256];
	struct error damage;
	size_t count;

	while (capture_read(capture, frames, LENGTH(frames), &count, &damage) == CAPTURE_MORE)
		for (size_t i = 0; i < count; i++)
			if (frames[i].ts >= 0)
				time_range_add(times, frames[i].ts);
}

bool run_add_capture_times(struct run *run, struct time_range *times, struct error *error)
{
	run->opened = calloc(run->file_count + 1, sizeof(struct capture *));
	if (!run->opened)
		return error_no_memory(error);
	for (size_t i = 0; i < run->file_count; i++) {
		struct error ignored;
		struct capture *capture = capture_open(run->files[i], &ignored);

		if (capture && (capture_is_pipe(capture) || !strcmp(run->files[i], "-"))) {
			int64_t first = capture_first_time(capture);

			if (first >= 0)
				time_range_add(times, first);
			run->opened[i] = capture;
		} else if (capture) {
			add_all_times(capture, times);
			capture_close(capture);
		}
	}
	return true;
}

void run_close_captures(struct run *run)
{
	for (size_t i = 0; run->opened && i < run->file_count; i++)
		capture_close(run->opened[i]);
	free(run->opened);
	run->opened = NULL;
}
