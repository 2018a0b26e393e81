/* The source `packets`: a run's captures, one after another. This is their main reader, which has capture_parts.h count
 * most of a large file on other threads. */
#include <inttypes.h>
#include <stdlib.h>

#include "userspace/engine/capture_parts.h"
#include "userspace/engine/data_source.h"

_Static_assert((int)CAPTURE_NAME_LIMIT <= (int)IFACE_NAME_LIMIT, "the plan makes room for a name");

enum { BATCHES_AT_ONCE = 16 }; /* from a regular file, in one read */

struct capture_source {
	struct data_source source;
	struct partial_sink to_executor;
	struct capture_checks checks;
	size_t file;             /* of the run's */
	struct capture *capture; /* of that, or NULL until it is open */
	bool names_ifaces;
	int64_t last_time; /* of the frames that have been read; or UNDATED */
	uint64_t time_unused;
	struct capture_parts *parts;
};

static struct capture_source *captures_of(struct data_source *source)
{
	return CONTAINER_OF(source, struct capture_source, source);
}

static bool is_done(const struct capture_source *captures)
{
	return executor_is_done(file_executor_inner(captures->source.executor));
}

static bool give_rows(struct partial_sink *sink, size_t scan, const struct native_rows *rows, struct error *error)
{
	struct capture_source *captures = CONTAINER_OF(sink, struct capture_source, to_executor);

	return file_executor_add_partials(captures->source.executor, scan, rows, error);
}

static struct frame_run slice_of(struct frame_run run, size_t first, size_t end, int64_t time_before)
{
	return (struct frame_run){ .frames = run.frames + first,
				   .ifaces = run.ifaces ? run.ifaces + first : NULL,
				   .count = end - first,
				   .time_before = time_before };
}

static int64_t time_of(const struct frame *frame, int64_t time_before)
{
	return frame->ts >= 0 ? frame->ts : time_before;
}

static bool is_late(int64_t time, struct watermark watermark)
{
	return time < watermark.late_before && time != UNDATED;
}

static bool count_run(struct capture_source *captures, struct frame_run run, struct frame_times *times,
		      struct error *error)
{
	if (!frame_counter_count(capture_parts_counter(captures->parts), run, &captures->to_executor, times, error))
		return false;
	captures->source.rows += run.count;
	captures->time_unused += times->time_unused;
	file_executor_add_times(captures->source.executor, times->range);
	return true;
}

/* Counts runs of frames that are not late, each up to one that lets a window be answered. */
static bool follow_run(struct capture_source *captures, struct frame_run run, struct error *error)
{
	struct data_source *source = &captures->source;
	int64_t time = run.time_before;

	for (size_t first = 0, end = 0; first < run.count; first = end) {
		struct watermark watermark = file_executor_watermark(source->executor, source->input);
		struct frame_times times;
		uint64_t late = 0;

		for (; first < run.count && is_late(time_of(&run.frames[first], time), watermark); first++, late++)
			time = time_of(&run.frames[first], time);

		int64_t time_before = time;

		for (end = first; end < run.count && !is_late(time_of(&run.frames[end], time), watermark);) {
			time = time_of(&run.frames[end++], time);
			if (time >= watermark.due)
				break;
		}
		if (!count_run(captures, slice_of(run, first, end, time_before), &times, error) ||
		    !file_executor_reach(source->executor, source->input, times.range.last, late, error))
			return false;
	}
	return true;
}

static bool count_here(struct capture_source *captures, struct frame_run run, struct error *error)
{
	struct frame_times times;

	return (captures->source.is_pipe ? follow_run(captures, run, error)
					 : count_run(captures, run, &times, error)) &&
	       file_executor_end_partials(captures->source.executor, error);
}

/* Frames that have no time, and come before any that has, are counted with the first such frame. */
static void note_times(struct capture_source *captures, const struct frame *frames, size_t count)
{
	for (size_t i = 0; captures->last_time == UNDATED && i < count; i++)
		if (frames[i].ts >= 0) {
			captures->last_time = frames[i].ts;
			file_executor_date_undated(captures->source.executor, frames[i].ts);
		}
	while (count && frames[count - 1].ts < 0)
		count--;
	if (count)
		captures->last_time = frames[count - 1].ts;
}

static bool number_ifaces(struct capture_source *captures, const struct frame *frames, size_t count, uint32_t *numbers,
			  struct error *error)
{
	const char *name = NULL;
	uint32_t number = 0;

	for (size_t i = 0; i < count; i++) {
		if (frames[i].iface != name &&
		    !file_executor_number_iface(captures->source.executor, frames[i].iface, &number, error))
			return false;
		name = frames[i].iface;
		numbers[i] = number;
	}
	return true;
}

static bool open_file(struct capture_source *captures, struct error *damage)
{
	struct run *run = captures->source.run;
	size_t file = captures->file;

	captures->source.name = run->files[file];
	if (run->opened && run->opened[file]) {
		captures->capture = run->opened[file];
		run->opened[file] = NULL;
	} else {
		captures->capture = capture_open(run->files[file], damage);
	}
	return captures->capture;
}

static void end_file(struct capture_source *captures)
{
	struct data_source *source = &captures->source;

	capture_checks_end_file(&captures->checks, source->name);
	capture_parts_drop(captures->parts);
	capture_close(captures->capture);
	captures->capture = NULL;
	source->ended = ++captures->file == source->run->file_count;
	source->may_wait = false;
	if (!source->ended)
		source->name = source->run->files[captures->file];
}

/* `*count` is how many frames it read. */
static bool read_batch(struct capture_source *captures, size_t *count, struct error *error)
{
	struct data_source *source = &captures->source;
	struct frame frames[BATCH_SIZE];
	uint32_t ifaces[BATCH_SIZE];
	struct error damage;
	enum capture_status status = capture_read(captures->capture, frames, BATCH_SIZE, count, &damage);
	struct frame_run run = { .frames = frames,
				 .ifaces = captures->names_ifaces ? ifaces : NULL,
				 .count = *count,
				 .time_before = captures->last_time };

	source->readable |= *count || status == CAPTURE_END;
	if (!capture_checks_take(&captures->checks, captures->capture, source->name, frames, *count, error))
		return false;
	if (status == CAPTURE_FAILED)
		source->damage = damage;
	if (status != CAPTURE_MORE) {
		end_file(captures);
		return true;
	}
	note_times(captures, frames, *count);
	return (!run.ifaces || number_ifaces(captures, frames, *count, ifaces, error)) &&
	       count_here(captures, run, error);
}

static bool read_captures(struct data_source *source, struct error *error)
{
	struct capture_source *captures = captures_of(source);
	size_t count = BATCH_SIZE;
	uint64_t taken = 0;

	if (!captures->capture && !open_file(captures, &source->damage)) {
		end_file(captures);
		return true;
	}
	if (captures->last_time != UNDATED &&
	    !capture_parts_take(captures->parts, captures->capture, &taken, &captures->last_time, error))
		return false;
	source->rows += taken;
	source->may_wait = capture_is_pipe(captures->capture);
	for (size_t i = 0; i < (source->may_wait ? 1 : BATCHES_AT_ONCE) && count == BATCH_SIZE && !is_done(captures);
	     i++)
		if (!read_batch(captures, &count, error))
			return false;
	if (captures->capture)
		capture_position(captures->capture, &source->done, &source->total);
	return true;
}

static bool flush_captures(struct data_source *source, struct error *error)
{
	struct capture_source *captures = captures_of(source);

	return frame_counter_flush(capture_parts_counter(captures->parts), &captures->to_executor, error);
}

static bool finish_captures(struct data_source *source, struct error *error)
{
	struct capture_source *captures = captures_of(source);

	if (captures->capture)
		capture_checks_end_file(&captures->checks, source->name);
	if (captures->time_unused && source->run->plan->slide)
		notices_say(source->run->notices,
			    "%" PRIu64 " packets have no timestamp; each was counted in its neighbour's window",
			    captures->time_unused);
	return capture_checks_finish(&captures->checks, error);
}

static void close_captures(struct data_source *source)
{
	struct capture_source *captures = captures_of(source);

	capture_parts_close(captures->parts);
	capture_close(captures->capture);
	free(captures);
}

static struct data_source *open_captures(const struct data_source *base, struct error *error)
{
	struct capture_source *captures = malloc(sizeof *captures);
	struct error ignored; /* the first read tries again */

	if (!captures) {
		error_no_memory(error);
		return NULL;
	}
	*captures = (struct capture_source){ .source = *base,
					     .to_executor.take = give_rows,
					     .checks = capture_checks_start(base->run, base->executor),
					     .names_ifaces = plan_reads(base->run->plan, PACKET_FIELD(iface)),
					     .last_time = UNDATED };
	captures->parts = capture_parts_open(&(struct capture_parts_options){ .run = base->run,
									      .executor = base->executor,
									      .checks = &captures->checks,
									      .sink = &captures->to_executor,
									      .memory = base->memory },
					     error);
	if (!captures->parts) {
		free(captures);
		return NULL;
	}
	/* Only a lone capture that is a pipe is followed. Among other captures it is one more file. */
	captures->source.name = base->run->files[0];
	captures->source.is_pipe =
		base->run->file_count == 1 && open_file(captures, &ignored) && capture_is_pipe(captures->capture);
	return &captures->source;
}

static bool serves_packets(const struct run *run, size_t input)
{
	return input == run->plan->input_count && run->plan->scan_count && run->file_count;
}

const struct data_source_type capture_source_type = {
	.unit = "packets",
	.serves = serves_packets,
	.open = open_captures,
	.read = read_captures,
	.flush = flush_captures,
	.finish = finish_captures,
	.close = close_captures,
};
