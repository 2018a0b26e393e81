#include "userspace/engine/capture_parts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/system/work_queue.h"

enum {
	PARTS_PER_THREAD = 2,
	/* Bytes of the file. A longer part merges more packets into each partial row. */
	LEAST_PART = 1 << 20,
	MOST_PART = 128 << 20,
	/* Bytes of partial rows at which a part ends. With less, too few packets would be merged for threads to pay. */
	LEAST_ROWS_LIMIT = 3 << 20,
	MOST_ROWS_LIMIT = 6 << 20,
	PLAIN_ROWS_LIMIT = 2 << 20,
	/* In such limits: the room of a counter's tables, and all that one thread needs. */
	COUNTER_SHARES = 3,
	THREAD_SHARES = COUNTER_SHARES + PARTS_PER_THREAD,
	/* With fewer frames than this to a partial row, the rows of a window cost more than counting the frames did. */
	LEAST_MERGED = 3,
	TRIAL_ROWS = 1 << 19, /* several times what a counter gives while its tables grow */
};

_Static_assert((int)PARTS_PER_THREAD <= (int)SLOTS_PER_THREAD, "the queue has room for the parts");

/* Partial rows that wait in a part. Their words follow. */
struct held_rows {
	size_t scan;
	struct native_rows rows;
};

struct part {
	struct capture *capture; /* or NULL if the slot is free */
	uint32_t iface_numbers[CAPTURE_PART_INTERFACES];
	unsigned sought; /* see capture_checks_sought */

	/* What came of counting it. */
	struct partial_sink sink;
	struct budget budget; /* has no limit of its own */
	struct buffer held;
	uint64_t frames, rows;
	struct time_range times;
	int64_t last_time;
	unsigned recorded;
	bool failed;
	struct error error;
};

struct capture_parts {
	struct capture_parts_options options;
	bool names_ifaces;
	bool enabled;
	/* If parts are too small for a window's keys to repeat, the main reader counts alone, with all the memory.
	 * Should that merge no better, parts are used again, for good. */
	enum { ALONE_UNTRIED, ALONE_NOW, ALONE_FAILED } alone;
	/* Rows are printed as they come, so where the file is cut may show: in the widths of a table, or in what is
	 * said before a LIMIT is reached. The parts are then the same with any number of threads, even one. */
	bool fixed_parts;
	size_t threads, rows_limit, counter_room;
	struct frame_counter *counters[THREAD_LIMIT];
	struct work_queue *queue; /* made for the first part */
	struct part *slots;

	uint64_t part_size;
	uint64_t next_offset; /* where the next part begins, or 0 if none is under way */
	struct part *awaited; /* collected, and ahead of the main reader; or NULL */
	struct buffer spare;  /* the memory of the last part's rows, for the next */
};

static size_t size_of_rows(const struct native_rows *rows)
{
	return rows->count * native_row_words(rows->layout) * sizeof *rows->words;
}

static bool hold_rows(struct partial_sink *sink, size_t scan, const struct native_rows *rows, struct error *error)
{
	struct part *part = CONTAINER_OF(sink, struct part, sink);
	struct held_rows *held =
		(struct held_rows *)buffer_extend(&part->held, sizeof *held + size_of_rows(rows), &part->budget, error);

	if (!held)
		return false;
	part->rows += rows->count;
	*held = (struct held_rows){ .scan = scan, .rows = *rows };
	memcpy(held + 1, rows->words, size_of_rows(rows));
	return true;
}

static void find_iface_numbers(const struct part *part, const struct frame *frames, size_t count, uint32_t *numbers)
{
	for (size_t i = 0, place = 0; i < count; i++) {
		while (frames[i].iface && frames[i].iface != capture_interface_name(part->capture, place))
			place = (place + 1) % capture_interface_count(part->capture);
		numbers[i] = frames[i].iface ? part->iface_numbers[place] : 0;
	}
}

static bool count_frames(const struct capture_parts *parts, struct part *part, struct frame_counter *counter)
{
	struct frame frames[BATCH_SIZE];
	uint32_t ifaces[BATCH_SIZE];
	struct frame_run run = { .frames = frames, .ifaces = parts->names_ifaces ? ifaces : NULL };
	struct frame_times times;
	struct error ignored;

	while (part->held.size + frame_counter_held(counter) < parts->rows_limit &&
	       capture_read(part->capture, frames, BATCH_SIZE, &run.count, &ignored) == CAPTURE_MORE && run.count) {
		if (run.ifaces)
			find_iface_numbers(part, frames, run.count, ifaces);
		if (!frame_counter_count(counter, run, &part->sink, &times, &part->error))
			return false;
		part->frames += run.count;
		part->last_time = frames[run.count - 1].ts;
		part->recorded |= capture_checks_find(part->sought & ~part->recorded, frames, run.count);
		time_range_add(&part->times, times.range.first);
		time_range_add(&part->times, times.range.last);
	}
	return frame_counter_flush(counter, &part->sink, &part->error);
}

/* On any thread. Its counter is empty before and after, so that a part can be dropped. */
static void count_part(void *context, size_t slot, size_t thread)
{
	struct capture_parts *parts = context;
	const struct run *run = parts->options.run;
	struct part *part = &parts->slots[slot];
	struct frame_counter **counter = &parts->counters[thread];

	if (!*counter)
		*counter = frame_counter_open(run->plan, parts->counter_room, run->seed, &part->error);
	part->failed = !*counter || (capture_find_first_packet(part->capture) && !count_frames(parts, part, *counter));
}

static void share_memory(struct capture_parts *parts)
{
	const struct plan *plan = parts->options.run->plan;
	size_t wanted = frame_counter_needs_order(plan) ? 1 : parts->options.run->threads;
	size_t memory = parts->options.memory;

	parts->counter_room = memory;
	parts->fixed_parts = plan->heading.streamed && !plan->slide && !frame_counter_needs_order(plan);
	if (parts->fixed_parts) {
		/* Plain rows do not stay in a counter, and `spare` counts as one more part. */
		parts->threads = threads_within(wanted, memory, (PARTS_PER_THREAD + 1) * (size_t)PLAIN_ROWS_LIMIT);
		parts->enabled = memory >= 2 * (PARTS_PER_THREAD + 1) * (size_t)PLAIN_ROWS_LIMIT;
		parts->rows_limit = PLAIN_ROWS_LIMIT;
		return;
	}
	parts->threads = threads_within(wanted, memory, THREAD_SHARES * (size_t)LEAST_ROWS_LIMIT);
	parts->enabled = parts->threads > 1;
	parts->rows_limit = MIN(memory / parts->threads / THREAD_SHARES, MOST_ROWS_LIMIT);
	if (parts->enabled)
		parts->counter_room = COUNTER_SHARES * parts->rows_limit;
}

struct capture_parts *capture_parts_open(const struct capture_parts_options *options, struct error *error)
{
	struct capture_parts *parts = malloc(sizeof *parts);
	const struct run *run = options->run;

	if (!parts) {
		error_no_memory(error);
		return NULL;
	}
	*parts = (struct capture_parts){ .options = *options,
					 .names_ifaces = plan_reads(run->plan, PACKET_FIELD(iface)) };
	share_memory(parts);
	parts->part_size = parts->fixed_parts ? LEAST_PART : 3 * parts->rows_limit;
	parts->counters[0] = frame_counter_open(run->plan, parts->counter_room, run->seed, error);
	if (parts->counters[0])
		return parts;
	free(parts);
	return NULL;
}

struct frame_counter *capture_parts_counter(const struct capture_parts *parts)
{
	return parts->counters[0];
}

/* Memory for rows is reused where it can be, as fresh pages cost about as much as filling them. */
static void free_part(struct capture_parts *parts, struct part *part)
{
	capture_close(part->capture);
	if (!parts->spare.bytes)
		parts->spare = part->held;
	else
		free(part->held.bytes);
	part->capture = NULL;
	part->held = (struct buffer){ 0 };
}

void capture_parts_drop(struct capture_parts *parts)
{
	if (!parts->queue)
		return;
	work_queue_cancel(parts->queue);
	for (size_t i = 0; i < work_queue_slots(parts->threads); i++)
		free_part(parts, &parts->slots[i]);
	parts->awaited = NULL;
	parts->next_offset = 0;
}

void capture_parts_close(struct capture_parts *parts)
{
	if (!parts)
		return;
	capture_parts_drop(parts);
	work_queue_close(parts->queue);
	for (size_t i = 0; i < parts->threads; i++)
		frame_counter_close(parts->counters[i]);
	free(parts->spare.bytes);
	free(parts->slots);
	free(parts);
}

static bool open_queue(struct capture_parts *parts, struct error *error)
{
	struct work_queue_options options = {
		.threads = parts->threads, .starts_at_once = !parts->fixed_parts, .run = count_part, .context = parts
	};

	parts->slots = calloc(work_queue_slots(parts->threads), sizeof *parts->slots);
	if (!parts->slots)
		return error_no_memory(error);
	parts->queue = work_queue_open(&options, error);
	return parts->queue;
}

static bool submit_part(struct capture_parts *parts, const struct capture *capture, uint64_t size, struct error *error)
{
	struct part *part = &parts->slots[work_queue_free_slot(parts->queue)];

	*part = (struct part){ .capture = capture_open_part(capture, parts->next_offset, size, error),
			       .sought = capture_checks_sought(parts->options.checks),
			       .sink.take = hold_rows,
			       .budget = { .limit = SIZE_MAX, .used = parts->spare.capacity },
			       .held = { .bytes = parts->spare.bytes, .capacity = parts->spare.capacity },
			       .times = TIME_RANGE_EMPTY };
	parts->spare = (struct buffer){ 0 };
	if (!part->capture)
		return false;
	for (size_t i = 0; parts->names_ifaces && i < capture_interface_count(part->capture); i++)
		if (!file_executor_number_iface(parts->options.executor, capture_interface_name(part->capture, i),
						&part->iface_numbers[i], error))
			return false;
	parts->next_offset += size;
	work_queue_submit(parts->queue);
	return true;
}

/* Parts get shorter toward the end of the file, so that the threads finish together. */
static bool fill_queue(struct capture_parts *parts, const struct capture *capture, struct error *error)
{
	uint64_t done, total;

	capture_position(capture, &done, &total);
	if (!parts->next_offset && (total - done < 4 * (uint64_t)LEAST_PART || !capture_has_parts(capture)))
		return true;
	if (!parts->queue && !open_queue(parts, error))
		return false;
	if (!parts->next_offset)
		parts->next_offset = done - done % LEAST_PART + LEAST_PART;
	while (parts->next_offset < total && capture_has_parts(capture) && !work_queue_is_full(parts->queue) &&
	       work_queue_length(parts->queue) < PARTS_PER_THREAD * parts->threads) {
		uint64_t size = MIN(parts->part_size, (total - parts->next_offset) / parts->threads);

		if (!submit_part(parts, capture, MAX(size - size % LEAST_PART, LEAST_PART), error))
			return false;
	}
	return true;
}

/* Waits for the next part, if there is one. It may count parts on this thread meanwhile, so the main reader's rows must
 * first leave the counter. */
static bool await_part(struct capture_parts *parts, struct capture *capture, struct error *error)
{
	if (!fill_queue(parts, capture, error))
		return false;
	if (!parts->queue || !work_queue_length(parts->queue))
		return true;
	if (!frame_counter_flush(parts->counters[0], parts->options.sink, error))
		return false;
	parts->awaited = &parts->slots[work_queue_collect(parts->queue)];
	if (parts->awaited->failed) {
		*error = parts->awaited->error;
		return false;
	}
	capture_read_up_to(capture, parts->awaited->capture);
	return true;
}

static bool give_rows(struct capture_parts *parts, const struct part *part, struct error *error)
{
	struct partial_sink *sink = parts->options.sink;

	for (size_t at = 0; at < part->held.size;) {
		struct held_rows *held = (struct held_rows *)(part->held.bytes + at);

		held->rows.words = (const uint64_t *)(held + 1);
		if (!sink->take(sink, held->scan, &held->rows, error))
			return false;
		at += sizeof *held + size_of_rows(&held->rows);
	}
	file_executor_add_times(parts->options.executor, part->times);
	capture_checks_note(parts->options.checks, part->recorded);
	return file_executor_end_partials(parts->options.executor, error);
}

/* For parts whose rows will take two thirds of their limit, going by this one. */
static void adjust_part_size(struct capture_parts *parts, const struct part *part, uint64_t size)
{
	uint64_t fitting = size * (2 * parts->rows_limit / 3) / (part->held.size + 1);

	if (!parts->fixed_parts && part->frames)
		parts->part_size = MAX(MIN(fitting, MOST_PART), LEAST_PART);
}

static bool merges_badly(struct merge_tally tally)
{
	return tally.rows * LEAST_MERGED > tally.frames;
}

static bool count_alone(struct capture_parts *parts, bool alone, struct error *error)
{
	const struct run *run = parts->options.run;
	size_t room = alone ? parts->options.memory : parts->counter_room;

	capture_parts_drop(parts);
	if (!frame_counter_flush(parts->counters[0], parts->options.sink, error))
		return false;

	struct frame_counter *counter = frame_counter_open(run->plan, room, run->seed, error);

	if (!counter)
		return false;
	for (size_t i = 0; i < parts->threads; i++) {
		frame_counter_close(parts->counters[i]);
		parts->counters[i] = i ? NULL : counter;
	}
	free(parts->spare.bytes);
	parts->spare = (struct buffer){ 0 };
	parts->alone = alone ? ALONE_NOW : ALONE_FAILED;
	return true;
}

/* A small part, as near the end of the file, says nothing. One that spans a window has merged all that can be. */
static bool should_try_alone(const struct capture_parts *parts, const struct part *part)
{
	const struct plan *plan = parts->options.run->plan;

	return parts->alone == ALONE_UNTRIED && plan->slide && part->times.last - part->times.first < plan->slide &&
	       part->held.size >= parts->rows_limit / 2 &&
	       merges_badly((struct merge_tally){ .frames = part->frames * plan->scan_count, .rows = part->rows });
}

bool capture_parts_take(struct capture_parts *parts, struct capture *capture, uint64_t *frames, int64_t *last_time,
			struct error *error)
{
	struct part *part = parts->awaited;

	*frames = 0;
	if (!parts->enabled)
		return true;
	if (parts->alone == ALONE_NOW) {
		struct merge_tally tally = frame_counter_tally(parts->counters[0]);

		return tally.rows < TRIAL_ROWS || !merges_badly(tally) || count_alone(parts, false, error);
	}
	if (!part)
		return await_part(parts, capture, error);

	uint64_t size;
	enum capture_join outcome = capture_join(capture, part->capture, &size);

	if (outcome == CAPTURE_JOIN_NOT_YET)
		return true;
	if (outcome == CAPTURE_JOIN_OUTDATED) {
		capture_parts_drop(parts);
		return true;
	}
	if (outcome == CAPTURE_JOINED && part->frames) {
		if (!give_rows(parts, part, error))
			return false;
		*frames = part->frames;
		*last_time = part->last_time;
		adjust_part_size(parts, part, size);
		if (should_try_alone(parts, part))
			return count_alone(parts, true, error);
	}
	free_part(parts, part);
	parts->awaited = NULL;
	return await_part(parts, capture, error);
}
