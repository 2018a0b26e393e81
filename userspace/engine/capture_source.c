/* The source `packets`, from a run's captures, one after another.
 *
 * The caller's thread reads a chunk of frames at a time. Any thread may then count it, with its own frame counter, and
 * the partial rows that come of it go to the executor in the order of the chunks. A chunk that has more to tell than
 * its frames, such as drops, damage or a file's end, waits until those before it are through. So the user hears of it
 * at the same point with any number of threads, and not at all if a LIMIT is reached first. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/engine/capture_checks.h"
#include "userspace/engine/data_source.h"
#include "userspace/engine/frame_counter.h"
#include "userspace/system/work_queue.h"

_Static_assert((int)CAPTURE_NAME_LIMIT <= (int)IFACE_NAME_LIMIT, "the plan makes room for a name");

enum {
	CHUNK_FRAMES = 4096,
	LEAST_SHARED_FRAMES = 512, /* fewer are counted sooner than another thread could be given them */
	CHUNKS_MEMORY = 2 << 20,   /* for one thread */
	/* With its tables. A thread with less would hardly merge packets, and leave more work for the executor. */
	THREAD_MEMORY = 16 << 20,
};

/* Partial rows that wait in a chunk. Their words follow. */
struct held_rows {
	size_t scan;
	struct native_rows rows;
};

struct chunk {
	struct frame_run run;
	uint8_t *bytes; /* that the frames lie in, if the chunk is in the queue */
	struct frame *frames;
	uint32_t *ifaces;

	/* What came of counting it. */
	struct partial_sink sink;
	struct budget budget; /* has no limit: a row is either from a counter's table, or from this chunk's frames */
	struct buffer held;
	struct frame_times times;
	bool failed;
	struct error error;
};

struct capture_source {
	struct data_source source;
	struct partial_sink to_executor;
	struct capture_checks checks;
	size_t file;             /* of the run's */
	struct capture *capture; /* of that, or NULL until it is open */
	bool names_ifaces;
	int64_t last_time; /* of the frames that have been read; or UNDATED */
	uint64_t undated;

	size_t threads, counter_room;
	bool serial; /* all threads share the first counter */
	struct frame_counter *counters[THREAD_LIMIT];
	struct work_queue *queue;
	struct chunk *chunks; /* by slot */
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

static size_t size_of_rows(const struct native_rows *rows)
{
	return rows->count * native_row_words(rows->layout) * sizeof *rows->words;
}

static bool hold_rows(struct partial_sink *sink, size_t scan, const struct native_rows *rows, struct error *error)
{
	struct chunk *chunk = CONTAINER_OF(sink, struct chunk, sink);
	struct held_rows *held = (struct held_rows *)buffer_extend(&chunk->held, sizeof *held + size_of_rows(rows),
								   &chunk->budget, error);

	if (!held)
		return false;
	*held = (struct held_rows){ .scan = scan, .rows = *rows };
	memcpy(held + 1, rows->words, size_of_rows(rows));
	return true;
}

/* On any thread. */
static void count_chunk(void *context, size_t slot, size_t thread)
{
	struct capture_source *captures = context;
	const struct run *run = captures->source.run;
	struct chunk *chunk = &captures->chunks[slot];
	struct frame_counter **counter = &captures->counters[captures->serial ? 0 : thread];

	if (!*counter)
		*counter = frame_counter_open(run->plan, captures->counter_room, run->seed, &chunk->error);
	chunk->sink.take = hold_rows;
	chunk->budget.limit = SIZE_MAX;
	chunk->failed =
		!*counter || !frame_counter_count(*counter, chunk->run, &chunk->sink, &chunk->times, &chunk->error);
}

static void note_counted(struct capture_source *captures, size_t count, const struct frame_times *times)
{
	captures->source.rows += count;
	captures->undated += times->undated;
	file_executor_add_times(captures->source.executor, times->range);
}

/* Gives the executor the rows of the oldest chunk in the queue. */
static bool collect_chunk(struct capture_source *captures, struct error *error)
{
	struct chunk *chunk = &captures->chunks[work_queue_collect(captures->queue)];

	if (chunk->failed) {
		*error = chunk->error;
		return false;
	}
	for (size_t at = 0; at < chunk->held.size;) {
		struct held_rows *held = (struct held_rows *)(chunk->held.bytes + at);

		held->rows.words = (const uint64_t *)(held + 1);
		if (!give_rows(&captures->to_executor, held->scan, &held->rows, error))
			return false;
		at += sizeof *held + size_of_rows(&held->rows);
	}
	chunk->held.size = 0;
	if (chunk->held.capacity > captures->counter_room / 2 / SLOTS_PER_THREAD)
		buffer_free(&chunk->held, &chunk->budget);
	note_counted(captures, chunk->run.count, &chunk->times);
	return file_executor_end_partials(captures->source.executor, error);
}

static bool empty_queue(struct capture_source *captures, struct error *error)
{
	while (work_queue_length(captures->queue) && !is_done(captures))
		if (!collect_chunk(captures, error))
			return false;
	work_queue_cancel(captures->queue);
	return true;
}

static struct frame_run part_of(struct frame_run run, size_t first, size_t end, int64_t time_before)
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

/* On this thread, while the queue is empty. */
static bool count_run(struct capture_source *captures, struct frame_run run, struct frame_times *times,
		      struct error *error)
{
	if (!frame_counter_count(captures->counters[0], run, &captures->to_executor, times, error))
		return false;
	note_counted(captures, run.count, times);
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
		if (!count_run(captures, part_of(run, first, end, time_before), &times, error) ||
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

static bool number_ifaces(struct capture_source *captures, struct chunk *chunk, struct error *error)
{
	const char *name = NULL;
	uint32_t number = 0;

	for (size_t i = 0; chunk->ifaces && i < chunk->run.count; i++) {
		if (chunk->frames[i].iface != name &&
		    !file_executor_number_iface(captures->source.executor, chunk->frames[i].iface, &number, error))
			return false;
		name = chunk->frames[i].iface;
		chunk->ifaces[i] = number;
	}
	return true;
}

static bool allocate_chunk(const struct capture_source *captures, struct chunk *chunk, struct error *error)
{
	if (chunk->frames)
		return true;
	chunk->frames = malloc(CHUNK_FRAMES * sizeof *chunk->frames);
	chunk->ifaces = captures->names_ifaces ? malloc(CHUNK_FRAMES * sizeof *chunk->ifaces) : NULL;
	return (chunk->frames && (chunk->ifaces || !captures->names_ifaces)) || error_no_memory(error);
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
	capture_close(captures->capture);
	captures->capture = NULL;
	source->ended = ++captures->file == source->run->file_count;
	source->may_wait = false;
	if (!source->ended)
		source->name = source->run->files[captures->file];
}

/* Whether the chunk can go to another thread. If so it has been given its frames' bytes to keep. */
static bool share_chunk(struct capture_source *captures, struct chunk *chunk)
{
	return captures->threads > 1 && chunk->run.count >= LEAST_SHARED_FRAMES &&
	       !capture_checks_have_news(&captures->checks, captures->capture, chunk->frames, chunk->run.count) &&
	       capture_hand_over(captures->capture, &chunk->bytes);
}

static bool read_chunk(struct capture_source *captures, struct chunk *chunk, struct error *error)
{
	struct data_source *source = &captures->source;
	struct error damage;
	size_t count;
	enum capture_status status = capture_read(captures->capture, chunk->frames, CHUNK_FRAMES, &count, &damage);

	chunk->run = (struct frame_run){
		.frames = chunk->frames, .ifaces = chunk->ifaces, .count = count, .time_before = captures->last_time
	};
	note_times(captures, chunk->frames, count);
	capture_position(captures->capture, &source->done, &source->total);
	source->may_wait = capture_is_pipe(captures->capture);
	source->readable |= count || status == CAPTURE_END;
	if (!number_ifaces(captures, chunk, error))
		return false;
	if (share_chunk(captures, chunk)) {
		work_queue_submit(captures->queue);
		return true;
	}
	if (!empty_queue(captures, error))
		return false;
	if (is_done(captures))
		return true;
	if (!capture_checks_take(&captures->checks, captures->capture, source->name, chunk->frames, count, error))
		return false;
	if (status == CAPTURE_MORE)
		return count_here(captures, chunk->run, error);
	if (status == CAPTURE_FAILED)
		source->damage = damage;
	end_file(captures);
	return true;
}

static bool read_captures(struct data_source *source, struct error *error)
{
	struct capture_source *captures = captures_of(source);

	if (work_queue_is_full(captures->queue))
		return collect_chunk(captures, error);
	if (!captures->capture && !open_file(captures, &source->damage)) {
		end_file(captures);
		return true;
	}

	struct chunk *chunk = &captures->chunks[work_queue_free_slot(captures->queue)];

	return allocate_chunk(captures, chunk, error) && read_chunk(captures, chunk, error);
}

static bool flush_captures(struct data_source *source, struct error *error)
{
	struct capture_source *captures = captures_of(source);

	if (!empty_queue(captures, error))
		return false;
	for (size_t i = 0; i < captures->threads && !is_done(captures); i++)
		if (captures->counters[i] && !frame_counter_flush(captures->counters[i], &captures->to_executor, error))
			return false;
	return true;
}

static bool finish_captures(struct data_source *source, struct error *error)
{
	struct capture_source *captures = captures_of(source);

	if (captures->capture)
		capture_checks_end_file(&captures->checks, source->name);
	if (captures->undated && source->run->plan->slide)
		notices_say(source->run->notices,
			    "%" PRIu64 " packets have no timestamp; each was counted in its neighbour's window",
			    captures->undated);
	return capture_checks_finish(&captures->checks, error);
}

static void close_captures(struct data_source *source)
{
	struct capture_source *captures = captures_of(source);

	work_queue_close(captures->queue);
	for (size_t i = 0; captures->chunks && i < work_queue_slots(captures->threads); i++) {
		struct chunk *chunk = &captures->chunks[i];

		free(chunk->bytes);
		free(chunk->frames);
		free(chunk->ifaces);
		free(chunk->held.bytes);
	}
	for (size_t i = 0; i < captures->threads; i++)
		frame_counter_close(captures->counters[i]);
	capture_close(captures->capture);
	free(captures->chunks);
	free(captures);
}

/* A counter's rows may take as much again as its tables while they wait in chunks. If one counter must see all frames,
 * its room is the same with one thread or two, as the answer may depend on when its tables fill. */
static void share_memory(struct capture_source *captures)
{
	const struct data_source *source = &captures->source;
	size_t wanted = source->is_pipe ? 1 : source->run->threads;

	captures->serial = frame_counter_needs_order(source->run->plan);
	if (captures->serial) {
		captures->threads = threads_within(MIN(wanted, 2), source->memory / 2, CHUNKS_MEMORY);
		captures->counter_room = source->memory / (source->memory / 2 >= 2 * CHUNKS_MEMORY ? 4 : 1);
	} else {
		captures->threads = threads_within(wanted, source->memory, THREAD_MEMORY);
		captures->counter_room = captures->threads > 1
						 ? (source->memory / captures->threads - CHUNKS_MEMORY) / 2
						 : source->memory;
	}
}

static bool start(struct capture_source *captures, struct error *error)
{
	const struct run *run = captures->source.run;
	struct error ignored; /* the first read tries again */

	/* Only a lone capture that is a pipe is followed. Among other captures it is one more file. */
	captures->source.name = run->files[0];
	captures->source.is_pipe =
		run->file_count == 1 && open_file(captures, &ignored) && capture_is_pipe(captures->capture);
	share_memory(captures);
	captures->chunks = calloc(work_queue_slots(captures->threads), sizeof *captures->chunks);
	if (!captures->chunks)
		return error_no_memory(error);
	captures->counters[0] = frame_counter_open(run->plan, captures->counter_room, run->seed, error);
	if (!captures->counters[0])
		return false;
	captures->queue = work_queue_open(&(struct work_queue_options){ .threads = captures->threads,
									.serial = captures->serial,
									.run = count_chunk,
									.context = captures },
					  error);
	return captures->queue;
}

static struct data_source *open_captures(const struct data_source *base, struct error *error)
{
	struct capture_source *captures = malloc(sizeof *captures);

	if (!captures) {
		error_no_memory(error);
		return NULL;
	}
	*captures = (struct capture_source){ .source = *base,
					     .to_executor.take = give_rows,
					     .checks = capture_checks_start(base->run, base->executor),
					     .names_ifaces = plan_reads(base->run->plan, PACKET_FIELD(iface)),
					     .last_time = UNDATED };
	if (start(captures, error))
		return &captures->source;
	close_captures(&captures->source);
	return NULL;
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
