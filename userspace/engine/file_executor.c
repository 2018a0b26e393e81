#include "userspace/engine/file_executor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/exec/state/hash_table.h"
#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "cql/types/tuple.h"
#include "userspace/engine/time_spool.h"

_Static_assert((int)CAPTURE_NAME_LIMIT <= (int)IFACE_NAME_LIMIT, "the plan makes room for a name");

enum { NATIVE_ROOM = 32 << 20, SPOOL_ROOM = 4 << 20, STEADY_ROOM = 1 << 20, HUGE_FROM = 4 << 20 };

struct scanner {
	struct native_receiver receiver;
	struct offline *offline;
	struct native *native;
};

/* Where the rows of one table of a scan, or of one input, wait; or gaps. */
struct queue {
	struct spool spool;
	const struct layout *layout; /* NULL for an input's */
	size_t number;               /* of the scan or input */
};

enum { GAP_FROM, GAP_TO, GAP_QUALITY, GAP_UNWATCHED, GAP_WORDS };

struct progress_in_time {
	bool followed;
	int64_t latest; /* -1 until it has a time */
};

struct offline {
	struct iface_names iface_names;
	const struct plan *plan;
	struct offline_options options;
	struct budget budget;
	struct executor *executor;
	struct scanner scanners[SCAN_LIMIT];
	struct queue *queues; /* two for each scan, then one for each input, and one for gaps */
	size_t queue_count;
	struct progress_in_time *sources; /* the inputs, and then the packets */
	bool spooling_packets, names_ifaces;
	struct hash_table names;
	struct frame_batch batch;
	struct buffer encoded;
	struct value *decoded; /* as wide as any input */

	int64_t earliest, latest;        /* timestamps; -1 until there is one */
	int64_t first_time, packet_time; /* of the first dated frame, and of the last */
	int64_t answered;                /* no window that ends by this is open */
	uint64_t late, undated;
};

static const char *name_iface(const struct iface_names *iface_names, uint32_t iface)
{
	const struct hash_table *names = &((const struct offline *)iface_names)->names;

	return iface ? (const char *)hash_table_key(names, hash_table_at(names, 8 * (size_t)(iface - 1))) : NULL;
}

/* Frames that have no time, and come before any that has, join the first such frame. */
static bool merge_rows(struct offline *offline, size_t scan, const struct native_rows *rows, struct error *error)
{
	const struct lower *lower = &offline->plan->scans[scan].lower;
	size_t step = native_row_words(rows->layout);
	struct partials partials = { .layout = rows->layout };

	for (size_t done = 0; done < rows->count; done += partials.count) {
		const uint64_t *row = rows->words + done * step;
		size_t most = MIN(rows->count - done, (size_t)PARTIAL_BATCH);

		partials.rate = native_row_rate(lower, rows->layout, row);
		for (partials.count = 0;
		     partials.count < most && native_row_rate(lower, rows->layout, row) == partials.rate; row += step) {
			partials.times[partials.count] = (int64_t)*row == UNDATED ? offline->first_time : (int64_t)*row;
			partials.slots[partials.count++] = row + 1;
		}
		if (!executor_take(offline->executor, scan, &partials, error))
			return false;
	}
	return true;
}

static bool blame_lateness(const struct offline *offline, struct error *error)
{
	if (offline->plan->slide && !offline->plan->circuit && !error->located)
		error_set(error, ERROR_RUNTIME,
			  "the windows that wait for late packets do not fit in memory; raise --max-memory, lower "
			  "--lateness, or read a file");
	return false;
}

static bool take_rows(struct native_receiver *receiver, const struct native_rows *rows, struct error *error)
{
	struct offline *offline = ((struct scanner *)receiver)->offline;
	size_t scan = (size_t)((struct scanner *)receiver - offline->scanners);

	if (offline->spooling_packets)
		return spool_add(&offline->queues[2 * scan + rows->table].spool, rows->words,
				 rows->count * native_row_words(rows->layout), error);
	return merge_rows(offline, scan, rows, error) || blame_lateness(offline, error);
}

static bool open_parts(struct offline *offline, uint64_t seed, struct error *error)
{
	const struct plan *plan = offline->plan;
	size_t share = offline->budget.limit / 8 / MAX(plan->scan_count + plan->input_count, 1), width = 1;
	struct spool model = { 0, MIN(share / 3, (size_t)SPOOL_ROOM), .budget = &offline->budget };

	for (size_t i = 0; i < plan->input_count; i++)
		width = MAX(width, plan->inputs[i].schema->count);
	offline->queues = calloc(2 * plan->scan_count + plan->input_count + 1, sizeof *offline->queues);
	offline->sources = calloc(plan->input_count + 1, sizeof *offline->sources);
	offline->decoded = calloc(width, sizeof *offline->decoded);
	if (!offline->queues || !offline->sources || !offline->decoded)
		return error_no_memory(error);
	for (size_t i = 0; i < 2 * plan->scan_count; i++) {
		const struct layout *layout = &plan->scans[i / 2].layouts.items[i % 2];

		offline->queues[offline->queue_count] = (struct queue){ model, layout, i / 2 };
		if (plan->scans[i / 2].lower.steady)
			offline->queues[offline->queue_count].spool.room = MIN(model.room, (size_t)STEADY_ROOM / 4);
		offline->queues[offline->queue_count++].spool.row_words = native_row_words(layout);
	}
	for (size_t i = 0; i < plan->input_count; i++)
		offline->queues[offline->queue_count++] = (struct queue){ model, NULL, i };
	model.row_words = GAP_WORDS;
	offline->queues[offline->queue_count++] = (struct queue){ model, NULL, plan->input_count };
	for (size_t i = 0; i < plan->scan_count; i++) {
		struct scanner *scanner = &offline->scanners[i];

		*scanner = (struct scanner){ { take_rows }, .offline = offline };
		scanner->native = native_open(
			&plan->scans[i],
			&(struct native_options){
				&scanner->receiver, &offline->budget,
				MIN(share, (size_t)(plan->scans[i].lower.steady ? STEADY_ROOM : NATIVE_ROOM)), seed,
				offline->options.seed, plan->risk },
			error);
		if (!scanner->native)
			return false;
		offline->batch.parses_all |= native_parses_all(scanner->native);
	}
	return true;
}

/* Huge pages spare the TLB. */
static void expect_probes(uint8_t *bytes, size_t size)
{
	if (size < HUGE_FROM)
		return;

	size_t before = (uintptr_t)bytes % (size_t)getpagesize();

	madvise(bytes - before, before + size, MADV_HUGEPAGE);
}

struct offline *offline_open(const struct plan *plan, const struct offline_options *options, struct error *error)
{
	struct offline *offline = calloc(1, sizeof *offline);
	uint64_t seed;

	if (!offline) {
		error_no_memory(error);
		return NULL;
	}
	seed = random_u64();
	offline->iface_names.name = name_iface;
	offline->plan = plan;
	offline->options = *options;
	offline->budget = (struct budget){ .limit = options->max_memory, .expect_probes = expect_probes };
	offline->spooling_packets = plan->slide;
	offline->names_ifaces = plan_reads(plan, PACKET_FIELD(iface));
	offline->names = (struct hash_table){ 0, seed, .budget = &offline->budget };
	offline->earliest = offline->latest = -1;
	offline->packet_time = UNDATED;
	offline->executor =
		executor_open(plan,
			      &(struct upper_options){ &offline->budget, seed, options->sink, &offline->iface_names,
						       options->notices, .rng = options->seed },
			      error);
	if (offline->executor && open_parts(offline, seed, error))
		return offline;
	offline_close(offline);
	return NULL;
}

void offline_close(struct offline *offline)
{
	if (!offline)
		return;
	for (size_t i = 0; i < offline->plan->scan_count; i++)
		native_close(offline->scanners[i].native);
	for (size_t i = 0; i < offline->queue_count; i++)
		spool_free(&offline->queues[i].spool);
	executor_close(offline->executor);
	hash_table_free(&offline->names);
	buffer_free(&offline->encoded, &offline->budget);
	free(offline->queues);
	free(offline->sources);
	free(offline->decoded);
	free(offline);
}

bool offline_tables_read(struct offline *offline, struct error *error)
{
	return executor_tables_read(offline->executor, error);
}

static struct progress_in_time *source_at(const struct offline *offline, size_t source)
{
	return &offline->sources[MIN(source, offline->plan->input_count)];
}

void offline_follow(struct offline *offline, size_t source, bool followed)
{
	*source_at(offline, source) = (struct progress_in_time){ followed && offline->plan->slide, -1 };
}

static bool count_batch(struct offline *offline, struct error *error)
{
	for (size_t scan = 0; offline->batch.count && scan < offline->plan->scan_count; scan++)
		if (!native_count(offline->scanners[scan].native, &offline->batch, error))
			return false;
	frame_batch_clear(&offline->batch);
	return true;
}

/* A capture does not say when it began and ended. Its windows are taken to be watched from the first frame's second to
 * the last one's, so that a lone frame at the edge is no spike in a rate. */
static void set_coverage(struct offline *offline)
{
	int64_t grain = MIN(offline->plan->slide, SECOND), from = MAX(offline->earliest, 0),
		to = MAX(offline->latest, 0);

	executor_set_start(offline->executor, grain ? from - from % grain : from);
	executor_set_end(offline->executor, grain ? to + grain - to % grain : to);
}

static bool flush(struct offline *offline, struct error *error)
{
	if (!count_batch(offline, error))
		return false;
	for (size_t scan = 0; scan < offline->plan->scan_count; scan++)
		if (!native_flush(offline->scanners[scan].native, error))
			return false;
	set_coverage(offline);
	return true;
}

/* An input's row waits as its time, its length in words, and a tuple of the columns that are wanted. */
static bool encode_row(struct offline *offline, const struct input *input, int64_t time, const struct value *row,
		       struct error *error)
{
	size_t size = 3 * sizeof(uint64_t), start = offline->encoded.size;

	for (size_t i = 0; i < input->schema->count; i++)
		size += input->wanted[i] ? TUPLE_VALUE_SIZE + (row[i].type == TYPE_TEXT ? row[i].text.length : 0) : 0;

	uint64_t *words = (uint64_t *)buffer_extend(&offline->encoded, size, &offline->budget, error);

	if (!words)
		return false;

	uint8_t *end = (uint8_t *)(words + 2);

	for (size_t i = 0; i < input->schema->count; i++)
		if (input->wanted[i])
			end = tuple_put(end, &row[i]);
	memset(end, 0, 7);
	words[0] = (uint64_t)time;
	words[1] = howmany((size_t)(end - (uint8_t *)words), 8);
	offline->encoded.size = start + 8 * words[1];
	return true;
}

static bool decode_rows(struct offline *offline, size_t number, const uint64_t *rows, size_t words, struct error *error)
{
	const struct input *input = &offline->plan->inputs[number];

	memset(offline->decoded, 0, input->schema->count * sizeof *offline->decoded);
	for (const uint64_t *row = rows; row < rows + words; row += row[1]) {
		const uint8_t *tuple = (const uint8_t *)(row + 2);

		for (size_t i = 0; i < input->schema->count; i++)
			if (input->wanted[i])
				tuple = tuple_get(tuple, &offline->decoded[i]);
		if (!executor_feed(offline->executor, number, (int64_t)*row, offline->decoded, error))
			return false;
	}
	return true;
}

static bool hand_on(struct offline *offline, const struct queue *queue, const uint64_t *rows, size_t words,
		    struct error *error)
{
	if (queue->layout)
		return merge_rows(offline, queue->number,
				  &(struct native_rows){ queue->layout, 0, rows, words / queue->spool.row_words },
				  error);
	if (queue->number < offline->plan->input_count)
		return decode_rows(offline, queue->number, rows, words, error);
	for (const uint64_t *gap = rows; gap < rows + words; gap += GAP_WORDS)
		executor_gap(offline->executor, (struct gap){ (int64_t)gap[GAP_FROM], (int64_t)gap[GAP_TO],
							      (enum quality)gap[GAP_QUALITY], gap[GAP_UNWATCHED] });
	return true;
}

/* Hands on the rows that wait for a time before `until`, in order, answering each window as it is passed. */
static bool replay(struct offline *offline, int64_t until, struct error *error)
{
	int64_t reached = UNDATED;

	offline->spooling_packets = false;
	for (size_t i = 0; i < offline->queue_count; i++)
		if (!spool_rewind(&offline->queues[i].spool, error))
			return false;
	while (!executor_is_done(offline->executor)) {
		struct queue *first = offline->queues;
		size_t words;

		for (struct queue *queue = offline->queues; queue < offline->queues + offline->queue_count; queue++)
			if (spool_next_time(&queue->spool) < spool_next_time(&first->spool))
				first = queue;

		int64_t time = spool_next_time(&first->spool);

		if (time >= until)
			break;
		if (time > reached && !executor_advance(offline->executor, time, error))
			return false;
		reached = time;

		const uint64_t *rows = spool_peek(&first->spool, &words);

		if (!hand_on(offline, first, rows, words, error) || !spool_skip(&first->spool, words, error))
			return false;
	}
	return true;
}

/* Answers the windows that the pipes have left behind. */
static bool follow_pipes(struct offline *offline, struct progress_in_time *source, int64_t time, struct error *error)
{
	int64_t slide = offline->plan->slide, passed = INT64_MAX;

	source->latest = MAX(source->latest, time);
	if (!slide || source->latest - offline->options.lateness < offline->answered + slide)
		return true;
	for (size_t i = 0; i <= offline->plan->input_count; i++)
		if (offline->sources[i].followed)
			passed = MIN(passed, offline->sources[i].latest - offline->options.lateness);
	if (passed < offline->answered + slide)
		return true;
	offline->answered = passed - passed % slide;
	return flush(offline, error) && replay(offline, offline->answered, error) &&
	       executor_advance(offline->executor, offline->answered, error);
}

/* Whether a row of this time is counted. */
static bool admit(struct offline *offline, const struct progress_in_time *source, int64_t time)
{
	if (time == UNDATED)
		return true;
	if (source->followed && time < offline->answered) {
		offline->late++;
		return false;
	}
	offline->earliest = (int64_t)MIN((uint64_t)offline->earliest, (uint64_t)time);
	offline->latest = MAX(offline->latest, time);
	return true;
}

/* Rows that are printed as they come are, once for each batch. */
static bool end_batch(struct offline *offline, struct error *error)
{
	return executor_advance(offline->executor, 0, error);
}

static bool number_iface(struct offline *offline, const char *name, uint32_t *iface, struct error *error)
{
	struct entry *entry =
		name ? hash_table_enter(&offline->names, (const uint8_t *)name, strlen(name) + 1, error) : NULL;

	*iface = entry ? (uint32_t)(hash_table_offset(&offline->names, entry) / 8 + 1) : 0;
	return entry || !name;
}

bool offline_take(struct offline *offline, const struct frame *frames, size_t count, struct error *error)
{
	struct progress_in_time *source = source_at(offline, OFFLINE_PACKETS);
	const char *name = NULL;
	uint32_t iface = 0;

	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		int64_t ts = frame->ts;

		if (ts >= 0 && offline->packet_time == UNDATED)
			offline->first_time = ts;
		offline->packet_time = ts >= 0 ? ts : offline->packet_time;
		offline->undated += ts < 0;
		if (!admit(offline, source, offline->packet_time))
			continue;
		if (offline->names_ifaces && frame->iface != name &&
		    !number_iface(offline, frame->iface, &iface, error))
			return false;
		name = frame->iface;
		frame_batch_add(&offline->batch,
				(struct batched_frame){ frame->bytes, frame->captured, frame->len, iface, frame->link,
							frame->direction, ts, offline->packet_time });
		if (source->followed && !follow_pipes(offline, source, ts, error))
			return false;
	}
	return count_batch(offline, error) && (offline->plan->slide || end_batch(offline, error));
}

bool offline_take_rows(struct offline *offline, size_t number, const struct value *values, size_t count,
		       struct error *error)
{
	const struct input *input = &offline->plan->inputs[number];
	struct progress_in_time *source = source_at(offline, number);
	size_t width = input->schema->count, column = schema_time(input->schema);
	int64_t slide = offline->plan->slide, tick = UNDATED;
	bool waits = slide && column < width && !source->followed;

	for (const struct value *row = values; row < values + count * width; row += width) {
		int64_t time = column < width ? MAX(row[column].integer, 0) : UNDATED;

		if (!admit(offline, source, time))
			continue;
		if (waits && (uint64_t)time - (uint64_t)tick >= (uint64_t)slide)
			tick = time - time % slide;
		if (!(waits ? encode_row(offline, input, tick, row, error)
			    : executor_feed(offline->executor, number, time, row, error)) ||
		    (source->followed && !follow_pipes(offline, source, time, error)))
			return false;
	}

	size_t words = offline->encoded.size / 8;

	offline->encoded.size = 0;
	if (input->schema->stored && !waits)
		return true; /* its rows come one at a time */
	return waits ? spool_add(&offline->queues[2 * offline->plan->scan_count + number].spool,
				 (const uint64_t *)offline->encoded.bytes, words, error)
		     : end_batch(offline, error);
}

void offline_span(struct offline *offline, int64_t from, int64_t to)
{
	admit(offline, &(struct progress_in_time){ 0 }, MAX(from, 0));
	admit(offline, &(struct progress_in_time){ 0 }, MAX(to - 1, 0));
}

/* Gaps wait as rows do, so that only those near the window being answered are held. */
bool offline_gap(struct offline *offline, struct gap gap, struct error *error)
{
	const uint64_t row[GAP_WORDS] = { (uint64_t)MAX(gap.from, 0), (uint64_t)gap.to, gap.quality, gap.unwatched };
	struct queue *queue = &offline->queues[offline->queue_count - 1];

	return offline->plan->slide ? spool_add(&queue->spool, row, GAP_WORDS, error)
				    : hand_on(offline, queue, row, GAP_WORDS, error);
}

bool offline_preview(struct offline *offline, struct error *error)
{
	return offline->plan->slide ||
	       (flush(offline, error) && executor_preview(offline->executor, MAX(offline->latest, 0), error));
}

bool offline_finish(struct offline *offline, const volatile sig_atomic_t *stop, struct error *error)
{
	executor_heed(offline->executor, stop);
	if (!flush(offline, error) || !replay(offline, INT64_MAX, error) ||
	    !executor_finish(offline->executor, MAX(offline->latest, 0), error))
		return false;
	if (offline->undated && offline->plan->slide)
		notices_say(offline->options.notices,
			    "%" PRIu64 " packets have no timestamp; each was counted in its neighbour's window",
			    offline->undated);
	return true;
}

const struct executor *offline_executor(const struct offline *offline)
{
	return offline->executor;
}

uint64_t offline_late_count(const struct offline *offline)
{
	return offline->late;
}

struct time_range offline_times(const struct offline *offline)
{
	return (struct time_range){ .first = offline->earliest, .last = offline->latest };
}
