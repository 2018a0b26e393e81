/* Says what the captures of a run lack: columns that they do not record, and packets that were dropped. */
#pragma once

#include "userspace/engine/file_executor.h"
#include "userspace/engine/run.h"
#include "userspace/input/capture/capture.h"

/* Each set of columns has a bit for each of those that a capture may lack. */
struct capture_checks {
	struct run *run;
	struct file_executor *executor;
	unsigned needed, compared; /* the columns that the query counts or compares; those that it compares */
	unsigned recorded;         /* by any file that has ended */
	bool has_frames;           /* likewise */
	struct checked_file {
		unsigned recorded, reported; /* the second: said to be lacking */
		bool has_frames;
		uint64_t dropped, stretches; /* packets, and the stretches of time that they lie in */
	} file;                              /* the one being read */
};

struct capture_checks capture_checks_start(struct run *run, struct file_executor *executor);
/* After each read, also one that gave no frames. */
bool capture_checks_take(struct capture_checks *checks, struct capture *capture, const char *path,
			 const struct frame *frames, size_t count, struct error *error);

/* For frames that another thread reads: the columns that are needed and that no frame of the file has recorded yet;
 * which of some columns these frames record; and that some are recorded. */
unsigned capture_checks_sought(const struct capture_checks *checks);
unsigned capture_checks_find(unsigned sought, const struct frame *frames, size_t count);
void capture_checks_note(struct capture_checks *checks, unsigned recorded);

/* When no more of the file will be read. */
void capture_checks_end_file(struct capture_checks *checks, const char *path);
/* Before the answer. Fails if the query compares a column that no capture records. */
bool capture_checks_finish(const struct capture_checks *checks, struct error *error);
