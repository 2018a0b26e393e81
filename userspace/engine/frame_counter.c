#include "userspace/engine/frame_counter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/secure_random.h"

enum { TABLE_ROOM = 32 << 20, SYNOPSIS_TABLE_ROOM = 1 << 20 };

struct scanner {
	struct native_receiver receiver;
	struct frame_counter *counter;
	struct native *native;
	bool counted; /* its rows go to the NODE_COUNT */
};

struct frame_counter {
	struct budget budget; /* has no limit: each table is given its room */
	struct scanner scanners[SCAN_LIMIT];
	size_t scan_count;
	struct partial_sink *sink; /* of the call under way */
	struct frame_batch batch;

	/* An answer after so many rows must find every scan at the same frame. So a batch ends with any frame that may
	 * be answered, and the counted scans get it last. */
	size_t answer_every; /* in rows of the counted scan; 0 if the scans need not keep in step */
	size_t counted_rows;

	struct merge_tally tally;
};

static bool node_needs_order(const struct node *node)
{
	return node->kind == NODE_SAMPLE || node->kind == NODE_SYNOPSIS || node->kind == NODE_ROWS ||
	       node->kind == NODE_LIMIT || node->kind == NODE_COUNT;
}

/* The plain rows of one scan keep their order however the frames are cut into batches. The order of groups, and of the
 * rows of several scans, depends on that. An answer hides it, being sorted, but a stream may not. */
bool frame_counter_needs_order(const struct plan *plan)
{
	bool order_varies = plan->scan_count > 1, sees_order = plan->heading.streamed;

	for (size_t i = 0; i < plan->scan_count; i++) {
		const struct scan_spec *scan_spec = &plan->scans[i].scan_spec;

		if (scan_spec->fixed_size || scan_spec_samples(scan_spec))
			return true;
		order_varies |= !scan_spec->each_packet;
	}
	for (size_t i = 0; i < plan->circuit->node_count; i++)
		sees_order |= node_needs_order(plan->circuit->nodes[i]);
	return order_varies && sees_order;
}

static bool take_rows(struct native_receiver *receiver, const struct native_rows *rows, struct error *error)
{
	struct scanner *scanner = CONTAINER_OF(receiver, struct scanner, receiver);
	struct frame_counter *counter = scanner->counter;

	counter->counted_rows += scanner->counted ? rows->count : 0;
	counter->tally.rows += rows->count;
	return counter->sink->take(counter->sink, (size_t)(scanner - counter->scanners), rows, error);
}

/* Where other operators come between a scan and the count, any frame may be answered. With windows of time, the rows
 * wait for their pane anyway. */
static void keep_scans_in_step(struct frame_counter *counter, const struct plan *plan)
{
	const struct circuit *circuit = plan->circuit;
	size_t counted_scans = 0;

	if (!circuit->counter || plan->scan_count < 2 || plan->slide)
		return;
	for (size_t i = 0; i < circuit->node_count; i++) {
		if (circuit->nodes[i]->kind == NODE_SCAN && circuit_counts_node(circuit, circuit->nodes[i])) {
			counter->scanners[circuit->nodes[i]->source].counted = true;
			counted_scans++;
		}
	}
	if (counted_scans)
		counter->answer_every =
			circuit->counter->inputs[0]->kind == NODE_SCAN ? (size_t)circuit->counter->count : 1;
}

struct frame_counter *frame_counter_open(const struct plan *plan, size_t room, uint64_t seed, struct error *error)
{
	struct frame_counter *counter = calloc(1, sizeof *counter);

	if (!counter) {
		error_no_memory(error);
		return NULL;
	}
	counter->budget.limit = SIZE_MAX;
	counter->scan_count = plan->scan_count;
	for (size_t i = 0; i < plan->scan_count; i++) {
		struct scanner *scanner = &counter->scanners[i];
		size_t most = plan->scans[i].scan_spec.fixed_size ? SYNOPSIS_TABLE_ROOM : TABLE_ROOM;
		struct native_options options = { .receiver = &scanner->receiver,
						  .budget = &counter->budget,
						  .room = MIN(room / plan->scan_count, most),
						  .seed = random_u64(),
						  .rng = seed,
						  .log_two_over_delta = plan->log_two_over_delta };

		*scanner = (struct scanner){ .receiver.take = take_rows, .counter = counter };
		scanner->native = native_open(&plan->scans[i], &options, error);
		if (!scanner->native) {
			frame_counter_close(counter);
			return NULL;
		}
		counter->batch.parses_all |= native_parses_all(scanner->native);
		frame_batch_serve(&counter->batch, &plan->scans[i].scan_spec);
	}
	keep_scans_in_step(counter, plan);
	return counter;
}

void frame_counter_close(struct frame_counter *counter)
{
	for (size_t i = 0; counter && i < counter->scan_count; i++)
		native_close(counter->scanners[i].native);
	free(counter);
}

struct merge_tally frame_counter_tally(const struct frame_counter *counter)
{
	return counter->tally;
}

size_t frame_counter_held(const struct frame_counter *counter)
{
	size_t size = 0;

	for (size_t scan = 0; scan < counter->scan_count; scan++)
		size += native_held(counter->scanners[scan].native);
	return size;
}

/* The fewest frames that can bring the next answer. */
static size_t frames_to_answer(const struct frame_counter *counter)
{
	if (!counter->answer_every)
		return SIZE_MAX;
	return counter->counted_rows ? counter->answer_every - counter->counted_rows % counter->answer_every : 1;
}

static bool count_batch(struct frame_counter *counter, bool may_be_answered, struct error *error)
{
	const struct scanner *end = counter->scanners + counter->scan_count;

	for (const struct scanner *scanner = counter->scanners; scanner < end; scanner++)
		if (!scanner->counted && (!native_count(scanner->native, &counter->batch, error) ||
					  (may_be_answered && !native_flush(scanner->native, error))))
			return false;
	for (const struct scanner *scanner = counter->scanners; scanner < end; scanner++)
		if (scanner->counted && !native_count(scanner->native, &counter->batch, error))
			return false;
	return true;
}

bool frame_counter_count(struct frame_counter *counter, struct frame_run run, struct partial_sink *sink,
			 struct frame_times *times, struct error *error)
{
	struct frame_times seen = { .range = TIME_RANGE_EMPTY };
	int64_t time = run.time_before;

	counter->sink = sink;
	counter->tally.frames += run.count * counter->scan_count;
	for (size_t i = 0; i < run.count;) {
		size_t due = frames_to_answer(counter), count = MIN(MIN(run.count - i, due), (size_t)BATCH_SIZE);

		frame_batch_fill(&counter->batch, run.frames + i, run.ifaces ? run.ifaces + i : NULL, count);
		for (size_t place = 0; place < count; place++, i++) {
			if (run.frames[i].ts >= 0) {
				time = run.frames[i].ts;
				time_range_add(&seen.range, time);
			} else {
				seen.time_unused++;
			}
			counter->batch.times[place] = time;
		}
		if (!count_batch(counter, count == due, error))
			return false;
	}
	*times = seen;
	return true;
}

bool frame_counter_flush(struct frame_counter *counter, struct partial_sink *sink, struct error *error)
{
	counter->sink = sink;
	for (size_t scan = 0; scan < counter->scan_count; scan++)
		if (!native_flush(counter->scanners[scan].native, error))
			return false;
	return true;
}
