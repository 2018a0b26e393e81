/* Counts parts of a capture file on several threads.
 *
 * A thread reads its part of the file by itself, guessing where the first packet begins, and keeps the partial rows
 * that come of it. The main reader then reads up to that place. Only if it arrives exactly there, between two packets,
 * are the rows given to the executor, and the main reader skips to where the part ended. A part ends early at anything
 * but an ordinary packet. So drops, damage and wrong guesses are all left to the main reader, which meets them in
 * order. */
#pragma once

#include "userspace/engine/capture_checks.h"
#include "userspace/engine/frame_counter.h"

struct capture_parts_options {
	const struct run *run;
	struct file_executor *executor;
	struct capture_checks *checks;
	struct partial_sink *sink;
	size_t memory;
};

struct capture_parts;

struct capture_parts *capture_parts_open(const struct capture_parts_options *options, struct error *error);
/* Takes NULL too. */
void capture_parts_close(struct capture_parts *parts);
/* The caller's thread's, for what the main reader reads. */
struct frame_counter *capture_parts_counter(const struct capture_parts *parts);

/* Before each read of the main reader: gives the next part's rows, if the main reader has come to it. `*frames` is how
 * many they stand for, and `*last_time` is set to the last one's time. The read may then give no frames. */
bool capture_parts_take(struct capture_parts *parts, struct capture *capture, uint64_t *frames, int64_t *last_time,
			struct error *error);
/* Before the capture is closed: drops the parts that have not been taken. */
void capture_parts_drop(struct capture_parts *parts);
