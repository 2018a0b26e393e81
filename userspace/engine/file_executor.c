#include "userspace/engine/file_executor.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/exec/scan/top_groups.h"
#include "cql/exec/state/hash_table.h"
#include "cql/types/secure_random.h"
#include "userspace/engine/spill_files.h"
#include "userspace/engine/spooled_rows.h"

enum {
	SPOOL_ROOM = 4 << 20,
	SYNOPSIS_SPOOL_ROOM = 256 << 10, /* a synopsis promises that its memory is small */
	HUGE_PAGES_FROM = 4 << 20,
};

/* Where the partial rows of one table of a scan wait, or the rows of one input, or the gaps. */
struct queue {
	struct time_spool spool;
	enum { QUEUE_PARTIALS, QUEUE_ROWS, QUEUE_GAPS } kind;
	size_t number;               /* of the scan or input */
	const struct layout *layout; /* of partial rows */
	struct row_buffer rows;      /* in which an input's become batches again */
};

struct pipe_progress {
	bool followed;
	int64_t latest; /* -1 until it has a time */
};

struct file_executor {
	const struct plan *plan;
	struct file_executor_options options;
	struct budget budget;
	struct spill_files spill_files;
	struct executor *inner;
	struct iface_names iface_names;
	struct hash_table names; /* of interfaces */

	struct queue *queues; /* two for each scan, then one for each input, and one for gaps */
	size_t queue_count;
	bool replaying; /* the queues take no more */
	struct top_groups top;

	struct pipe_progress *pipes; /* by input, and then for the packets */
	int64_t answered;            /* no window that ends by this is open */
	uint64_t late;
	struct time_range times;
	int64_t undated_time;

	struct vector *slice_columns; /* as many as any input has */
	int64_t row_times[BATCH_ROWS];
};

static const char *name_iface(const struct iface_names *iface_names, uint32_t iface)
{
	const struct hash_table *names = &CONTAINER_OF(iface_names, struct file_executor, iface_names)->names;

	return iface ? (const char *)hash_table_key(names, hash_table_at(names, 8 * (size_t)(iface - 1))) : NULL;
}

bool file_executor_number_iface(struct file_executor *executor, const char *name, uint32_t *number, struct error *error)
{
	struct entry *entry =
		name ? hash_table_enter(&executor->names, (const uint8_t *)name, strlen(name) + 1, error) : NULL;

	*number = entry ? (uint32_t)(hash_table_offset(&executor->names, entry) / 8 + 1) : 0;
	return entry || !name;
}

static void add_queue(struct file_executor *executor, struct queue queue, size_t room)
{
	queue.spool = time_spool_new(room, &executor->budget);
	executor->queues[executor->queue_count++] = queue;
}

static bool open_queues(struct file_executor *executor, struct error *error)
{
	const struct plan *plan = executor->plan;
	size_t share = executor->budget.limit / 8 / MAX(plan->scan_count + plan->input_count, 1);
	size_t room = MIN(share / TIME_SPOOL_ROOMS, SPOOL_ROOM), width = 1;

	for (size_t i = 0; i < plan->input_count; i++)
		width = MAX(width, plan->inputs[i].schema->count);
	executor->queues = calloc(2 * plan->scan_count + plan->input_count + 1, sizeof *executor->queues);
	executor->pipes = calloc(plan->input_count + 1, sizeof *executor->pipes);
	executor->slice_columns = calloc(width, sizeof *executor->slice_columns);
	if (!executor->queues || !executor->pipes || !executor->slice_columns)
		return error_no_memory(error);
	for (size_t i = 0; i < 2 * plan->scan_count; i++) {
		const struct scan *scan = &plan->scans[i / 2];

		add_queue(executor,
			  (struct queue){
				  .kind = QUEUE_PARTIALS, .number = i / 2, .layout = &scan->layouts.items[i % 2] },
			  scan->scan_spec.fixed_size ? MIN(room, SYNOPSIS_SPOOL_ROOM) : room);
	}
	for (size_t i = 0; i < plan->input_count; i++)
		add_queue(executor, (struct queue){ .kind = QUEUE_ROWS, .number = i }, room);
	add_queue(executor, (struct queue){ .kind = QUEUE_GAPS }, room);
	return true;
}

/* Huge pages spare the TLB. */
static void expect_probes(uint8_t *bytes, size_t size)
{
	if (size < HUGE_PAGES_FROM)
		return;

	size_t before = (uintptr_t)bytes % (size_t)getpagesize();

	madvise(bytes - before, before + size, MADV_HUGEPAGE);
}

struct file_executor *file_executor_open(const struct plan *plan, const struct file_executor_options *options,
					 struct error *error)
{
	struct file_executor *executor = malloc(sizeof *executor);
	uint64_t hash_seed = random_u64();

	if (!executor) {
		error_no_memory(error);
		return NULL;
	}
	*executor = (struct file_executor){
		.plan = plan,
		.options = *options,
		.budget = { .limit = options->max_memory,
			    .used = options->source_memory,
			    .spill = &executor->spill_files.spill,
			    .expect_probes = expect_probes },
		.spill_files = spill_files_new(),
		.iface_names = { .name = name_iface },
		.names = { .seed = hash_seed, .budget = &executor->budget },
		.times = TIME_RANGE_EMPTY,
		.top = top_groups_new(plan, &executor->budget, hash_seed),
	};
	executor->inner = executor_open(plan,
					&(struct executor_options){ .budget = &executor->budget,
								    .seed = hash_seed,
								    .sink = options->sink,
								    .ifaces = &executor->iface_names,
								    .notices = options->notices,
								    .key_listener = options->key_listener,
								    .rng = options->seed },
					error);
	if (executor->inner)
		executor_heed(executor->inner, options->interrupter);
	if (executor->inner && open_queues(executor, error) && executor_tables_read(executor->inner, error))
		return executor;
	file_executor_close(executor);
	return NULL;
}

void file_executor_close(struct file_executor *executor)
{
	if (!executor)
		return;
	for (size_t i = 0; i < executor->queue_count; i++) {
		time_spool_free(&executor->queues[i].spool);
		row_buffer_close(&executor->queues[i].rows);
	}
	top_groups_free(&executor->top);
	executor_close(executor->inner);
	hash_table_free(&executor->names);
	spill_files_close(&executor->spill_files);
	free(executor->queues);
	free(executor->pipes);
	free(executor->slice_columns);
	free(executor);
}

static bool rows_wait(const struct file_executor *executor)
{
	return executor->plan->slide && !executor->replaying;
}

static bool merge_partials(struct file_executor *executor, size_t scan, const struct native_rows *rows,
			   struct error *error)
{
	const struct scan_spec *scan_spec = &executor->plan->scans[scan].scan_spec;
	size_t step = native_row_words(rows->layout);
	struct partials partials;

	partials.layout = rows->layout;
	partials.estimated = false;
	for (size_t done = 0; done < rows->count; done += partials.count) {
		const uint64_t *row = rows->words + done * step;
		size_t most = MIN(rows->count - done, (size_t)PARTIAL_BATCH);

		partials.rate = native_row_rate(scan_spec, rows->layout, row);
		for (partials.count = 0;
		     partials.count < most && native_row_rate(scan_spec, rows->layout, row) == partials.rate;
		     row += step) {
			partials.times[partials.count] =
				(int64_t)*row == UNDATED ? executor->undated_time : (int64_t)*row;
			partials.slots[partials.count++] = row + 1;
		}
		if (!executor_take(executor->inner, scan, &partials, error))
			return false;
	}
	return true;
}

/* A record is a run of partial rows of one pane, as they are. */
static bool spool_partials(struct time_spool *spool, const struct native_rows *rows, struct error *error)
{
	size_t step = native_row_words(rows->layout);
	size_t most = MAX(time_spool_record_words(spool) / step, 1) * step;
	const uint64_t *end = rows->words + rows->count * step;

	for (const uint64_t *first = rows->words, *next; first < end; first = next) {
		const uint64_t *limit = first + MIN((size_t)(end - first), most);

		for (next = first + step; next < limit && *next == *first;)
			next += step;

		uint64_t *record = time_spool_add(spool, (int64_t)*first, (size_t)(next - first), error);

		if (!record)
			return false;
		memcpy(record, first, (size_t)(next - first) * sizeof *first);
	}
	return true;
}

bool file_executor_add_partials(struct file_executor *executor, size_t scan, const struct native_rows *rows,
				struct error *error)
{
	if (rows_wait(executor))
		return spool_partials(&executor->queues[2 * scan + rows->table].spool, rows, error);
	return merge_partials(executor, scan, rows, error);
}

static bool print_plain_rows(struct file_executor *executor, struct error *error)
{
	return executor_advance(executor->inner, 0, error);
}

bool file_executor_end_partials(struct file_executor *executor, struct error *error)
{
	return executor->plan->slide || print_plain_rows(executor, error);
}

void file_executor_add_times(struct file_executor *executor, struct time_range times)
{
	executor->times.first = MIN(executor->times.first, times.first);
	executor->times.last = MAX(executor->times.last, times.last);
}

void file_executor_date_undated(struct file_executor *executor, int64_t time)
{
	executor->undated_time = time;
}

/* Gaps wait as rows do, so that the executor holds only those near the window that it is answering. */
bool file_executor_add_gap(struct file_executor *executor, struct gap gap, struct error *error)
{
	gap.from = MAX(gap.from, 0);
	if (!rows_wait(executor)) {
		executor_gap(executor->inner, gap);
		return true;
	}

	uint64_t *record = time_spool_add(&executor->queues[executor->queue_count - 1].spool, gap.from,
					  howmany(sizeof gap, sizeof *record), error);

	if (record)
		memcpy(record, &gap, sizeof gap);
	return record;
}

/* The longest time that divides the slides of all its windows; with none, how often it ticks. */
static int64_t common_slide(const struct plan *plan)
{
	int64_t slide = 0;

	for (size_t i = 0; i < plan->circuit->node_count; i++)
		slide = common_divisor(slide, plan->circuit->nodes[i]->window.slide);
	return slide ? slide : plan->slide;
}

/* A capture does not say when it began and ended. Its windows are taken to be watched from the first frame's second to
 * the last one's, so that a lone frame at the edge is no spike in a rate. */
static void set_coverage(struct file_executor *executor)
{
	int64_t slide = common_slide(executor->plan), time_step = MIN(slide, SECOND), to = MAX(executor->times.last, 0);
	int64_t from = MIN(executor->times.first, to);

	executor_set_start(executor->inner, time_step ? from - from % time_step : from);
	executor_set_end(executor->inner, time_step ? to + time_step - to % time_step : to);
}

static bool flush(struct file_executor *executor, struct error *error)
{
	if (!executor->options.hooks->flush_all(executor->options.hooks, error))
		return false;
	set_coverage(executor);
	return true;
}

/* One batch of an input's rows that have waited for this tick. */
static bool replay_rows(struct file_executor *executor, struct queue *queue, int64_t tick, struct error *error)
{
	const struct input *input = &executor->plan->inputs[queue->number];

	if (!queue->rows.capacity && !row_buffer_open(&queue->rows, input->schema, input->wanted,
						      row_buffer_batch_capacity(input->schema, input->wanted), error))
		return false;
	if (!spooled_rows_take(&queue->spool, input, &queue->rows, error))
		return false;

	struct row_batch batch = *row_buffer_batch(&queue->rows, 0);

	for (size_t row = 0; row < batch.count; row++)
		executor->row_times[row] = tick;
	batch.times = executor->row_times;
	return executor_push(executor->inner, queue->number, &batch, error);
}

static bool merge_record(struct file_executor *executor, const struct queue *queue, const uint64_t *record,
			 size_t words, struct error *error)
{
	struct native_rows rows = { .layout = queue->layout,
				    .words = record,
				    .count = words / native_row_words(queue->layout) };

	return merge_partials(executor, queue->number, &rows, error);
}

/* Moves the rows of the only scan at that time to `top`, as far as there is room. */
static bool gather_window(struct file_executor *executor, int64_t time, bool *whole, struct error *error)
{
	size_t room = executor->budget.limit / 32, words;

	*whole = true;
	for (size_t table = 0; table < LENGTH(executor->top.rows); table++) {
		struct time_spool *spool = &executor->queues[table].spool;
		struct buffer *rows = &executor->top.rows[table];

		for (rows->size = 0; time_spool_next_time(spool) == time && rows->size < room;) {
			const uint64_t *record = time_spool_peek(spool, &words);
			uint8_t *copy = buffer_extend(rows, words * sizeof *record, &executor->budget, error);

			if (!copy)
				return false;
			memcpy(copy, record, words * sizeof *record);
			if (!time_spool_skip(spool, error))
				return false;
		}
		*whole &= time_spool_next_time(spool) != time;
	}
	return true;
}

/* Undated rows belong to some other window. After those, or a window that is too large, no more rows are dropped. */
static bool replay_top_groups(struct file_executor *executor, int64_t time, struct error *error)
{
	struct top_groups *top = &executor->top;
	bool whole;

	if (!gather_window(executor, time, &whole, error))
		return false;
	whole &= time != UNDATED;
	if (whole && !top_groups_choose(top, error))
		return false;
	for (size_t table = 0; table < LENGTH(top->rows); table++)
		if (top->rows[table].size &&
		    !merge_record(executor, &executor->queues[table], (const uint64_t *)top->rows[table].bytes,
				  top->rows[table].size / sizeof(uint64_t), error))
			return false;
	if (!whole) {
		top_groups_free(top);
		top->scan = NULL;
	}
	return true;
}

static bool replay_some(struct file_executor *executor, struct queue *queue, int64_t time, struct error *error)
{
	if (queue->kind == QUEUE_ROWS)
		return replay_rows(executor, queue, time, error);
	if (queue->kind == QUEUE_PARTIALS && executor->top.scan)
		return replay_top_groups(executor, time, error);

	size_t words;
	const uint64_t *record = time_spool_peek(&queue->spool, &words);

	if (queue->kind == QUEUE_GAPS) {
		struct gap gap;

		memcpy(&gap, record, sizeof gap);
		executor_gap(executor->inner, gap);
	} else if (!merge_record(executor, queue, record, words, error)) {
		return false;
	}
	return time_spool_skip(&queue->spool, error);
}

/* Gives the executor the rows that wait for a time before `until`, in order, answering each window as it is passed. */
static bool replay(struct file_executor *executor, int64_t until, struct error *error)
{
	struct queue *end = executor->queues + executor->queue_count;
	int64_t reached = UNDATED;

	for (struct queue *queue = executor->queues; !executor->replaying && queue < end; queue++)
		if (!time_spool_rewind(&queue->spool, error))
			return false;
	executor->replaying = true;
	while (!executor_is_done(executor->inner)) {
		struct queue *first = executor->queues;

		for (struct queue *queue = first + 1; queue < end; queue++)
			if (time_spool_next_time(&queue->spool) < time_spool_next_time(&first->spool))
				first = queue;

		int64_t time = time_spool_next_time(&first->spool);

		if (time >= until)
			break;
		if ((time > reached && !executor_advance(executor->inner, time, error)) ||
		    !replay_some(executor, first, time, error))
			return false;
		reached = time;
	}
	return true;
}

void file_executor_follow(struct file_executor *executor, size_t input, bool followed)
{
	executor->pipes[input] = (struct pipe_progress){ .followed = followed && executor->plan->slide, .latest = -1 };
}

/* The time that all followed pipes, but for one, are past by the lateness. */
static int64_t time_passed(const struct file_executor *executor, size_t left_out)
{
	int64_t passed = INT64_MAX;

	for (size_t i = 0; i <= executor->plan->input_count; i++)
		if (executor->pipes[i].followed && i != left_out)
			passed = MIN(passed, executor->pipes[i].latest - executor->options.lateness);
	return passed;
}

struct watermark file_executor_watermark(const struct file_executor *executor, size_t input)
{
	int64_t next_tick = executor->answered + executor->plan->slide;
	struct watermark watermark = { .late_before = INT64_MIN, .due = INT64_MAX };

	if (!executor->pipes[input].followed)
		return watermark;
	watermark.late_before = executor->answered;
	if (time_passed(executor, input) >= next_tick && executor->options.lateness < INT64_MAX - next_tick)
		watermark.due = next_tick + executor->options.lateness;
	return watermark;
}

bool file_executor_reach(struct file_executor *executor, size_t input, int64_t latest, uint64_t late,
			 struct error *error)
{
	struct pipe_progress *pipe = &executor->pipes[input];
	int64_t slide = executor->plan->slide;

	executor->late += late;
	pipe->latest = MAX(pipe->latest, latest);

	int64_t passed = time_passed(executor, SIZE_MAX);

	if (!pipe->followed || passed < executor->answered + slide)
		return true;
	executor->answered = passed - passed % slide;
	return flush(executor, error) && replay(executor, executor->answered, error) &&
	       executor_advance(executor->inner, executor->answered, error);
}

/* Runs of rows that are not late, each up to one that lets a window be answered. */
static bool follow_rows(struct file_executor *executor, size_t input, const struct row_batch *rows, struct error *error)
{
	struct row_batch slice = { .columns = executor->slice_columns, .width = rows->width, .weights = rows->weights };

	for (size_t first = 0, end = 0; first < rows->count; first = end) {
		struct watermark watermark = file_executor_watermark(executor, input);
		struct time_range times = TIME_RANGE_EMPTY;
		uint64_t late = 0;

		for (; first < rows->count && rows->times[first] < watermark.late_before; first++)
			late++;
		for (end = first;
		     end < rows->count && rows->times[end] >= watermark.late_before && times.last < watermark.due;
		     end++)
			time_range_add(&times, rows->times[end]);
		for (size_t i = 0; i < rows->width; i++)
			slice.columns[i] = vector_from(rows->columns[i], first);
		slice.weights = rows->weights + first;
		slice.times = rows->times + first;
		slice.count = end - first;
		file_executor_add_times(executor, times);
		if ((slice.count && !executor_push(executor->inner, input, &slice, error)) ||
		    !file_executor_reach(executor, input, times.last, late, error))
			return false;
	}
	return true;
}

bool file_executor_add_rows(struct file_executor *executor, size_t input, const struct row_batch *rows,
			    struct error *error)
{
	const struct plan *plan = executor->plan;
	struct row_batch dated = *rows;
	struct time_range times = TIME_RANGE_EMPTY;

	assert(rows->count <= BATCH_ROWS);
	if (!rows->times) {
		dated.times = executor->row_times;
		for (size_t row = 0; row < rows->count; row++)
			dated.times[row] = UNDATED;
	} else if (executor->pipes[input].followed) {
		return follow_rows(executor, input, rows, error) && print_plain_rows(executor, error);
	} else {
		for (size_t row = 0; row < rows->count; row++)
			time_range_add(&times, rows->times[row]);
		assert(times.first >= 0);
		file_executor_add_times(executor, times);
	}
	if (rows->times && rows_wait(executor))
		return spooled_rows_add(&executor->queues[2 * plan->scan_count + input].spool, &plan->inputs[input],
					rows, plan->slide, error);
	return executor_push(executor->inner, input, &dated, error) && print_plain_rows(executor, error);
}

bool file_executor_preview(struct file_executor *executor, struct error *error)
{
	return executor->plan->slide ||
	       (flush(executor, error) && executor_preview(executor->inner, MAX(executor->times.last, 0), error));
}

bool file_executor_finish(struct file_executor *executor, struct error *error)
{
	budget_return(&executor->budget, executor->options.source_memory);
	set_coverage(executor);
	return replay(executor, INT64_MAX, error) &&
	       executor_finish(executor->inner, MAX(executor->times.last, 0), error);
}

const struct executor *file_executor_inner(const struct file_executor *executor)
{
	return executor->inner;
}

uint64_t file_executor_late_count(const struct file_executor *executor)
{
	return executor->late;
}

struct time_range file_executor_times(const struct file_executor *executor)
{
	return executor->times;
}
