#include "userspace/daemon/input/half_reader.h"

#include <stdlib.h>
#include <sys/param.h>

#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_work.h"

static struct drain *drain_of(const struct scan_reader *reader)
{
	return &reader->query->kernel_source.scans[reader->scan].drain;
}

static size_t needed_totals(const struct scan_spec *scan_spec)
{
	return scan_spec->total_count - scan_spec->max_count;
}

/* Whether the rows of `leader` serve `reader` too, and then sets its places. A table may lack the peaks, so a total
 * that is needed must not be one. A scan with WITHIN drains by itself, as it measures its rows on the way. */
static bool follow(struct scan_reader *reader, const struct scan_reader *leader)
{
	const struct scan_spec *own = drain_of(reader)->scan_spec, *other = drain_of(leader)->scan_spec;
	bool suits = drain_of(reader)->table_group == drain_of(leader)->table_group &&
		     own->part_count == other->part_count && !own->sample.within;

	for (size_t i = 0; suits && i < own->part_count; i++)
		suits = own->parts[i]->hash == other->parts[i]->hash;
	for (size_t i = 0; suits && i < own->total_count; i++) {
		size_t place = 0, count = i < needed_totals(own) ? needed_totals(other) : other->total_count;

		while (place < count && !total_equal(&own->totals[i], &other->totals[place]))
			place++;
		reader->places[i] = (uint8_t)place;
		suits = place < count;
	}
	return suits;
}

/* Those with most totals come first, and so become the leaders. */
static int by_totals(const void *a, const void *b)
{
	return (int)drain_of(b)->scan_spec->total_count - (int)drain_of(a)->scan_spec->total_count;
}

static void choose_leaders(struct half_reader *reader)
{
	qsort(reader->scans, reader->scan_count, sizeof *reader->scans, by_totals);
	for (size_t i = 0; i < reader->scan_count; i++) {
		struct scan_reader *scan = &reader->scans[i];

		while (scan->leader < i && !(reader->scans[scan->leader].leader == scan->leader &&
					     follow(scan, &reader->scans[scan->leader])))
			scan->leader++;
		drain_of(scan)->done |= scan->leader != i;
		for (size_t total = 0; scan->leader == i && total < CELL_LIMIT; total++)
			scan->places[total] = (uint8_t)total;
	}
}

static void begin_query(struct standing *query, struct half half)
{
	struct kernel_source *source = &query->kernel_source;

	work_queue_call(query, (struct executor_call){ .kind = CALL_HALF, .time = half.began, .until = half.ended });
	kernel_source_begin(source, query->context->monitor);

	const char *news = kernel_source_shedding_news(source, query->context->monitor);

	if (news)
		standing_report(query, source->shedding ? LOG_WARNING : LOG_NOTICE,
				source->shedding ? "shedding-began" : "shedding-ended", news);
}

bool half_reader_begin(struct standing_context *context, struct standing *queries, struct error *error)
{
	struct half_reader *reader = &context->reader;
	struct half half = standing_old_half(context);
	size_t count = 0;

	for (struct standing *query = queries; query; query = query->next)
		count += query->scan_count;
	*reader = (struct half_reader){ .scans = calloc(count + 1, sizeof *reader->scans), .next = queries };
	if (!reader->scans)
		return error_no_memory(error);
	for (struct standing *query = queries; query; query = query->next) {
		query->progress.skips_half = false;
		query->progress.reads_half = query->state == STANDING_RUNNING && query->executor &&
					     !query->progress.input_ended && query->stored.since <= half.stamp;
		if (!query->progress.reads_half)
			continue;
		begin_query(query, half);
		for (size_t i = 0; i < query->scan_count; i++)
			reader->scans[reader->scan_count++] = (struct scan_reader){ .query = query, .scan = i };
	}
	choose_leaders(reader);
	return true;
}

/* A query of plain rows passes each full chunk on at once, so that it need not hold the whole half. */
static void hand_out(const struct half_reader *reader, const struct scan_reader *leader, struct chunk *chunk)
{
	for (const struct scan_reader *scan = leader; scan < reader->scans + reader->scan_count; scan++) {
		struct standing *query = scan->query;
		struct queued_call call = {
			.call = { .kind = chunk->kind == CHUNK_LOSS ? CALL_LOSE : CALL_TAKE, .source = scan->scan },
			.chunk = chunk,
			.place_count = (uint8_t)drain_of(scan)->scan_spec->total_count,
			.estimated = query->kernel_source.estimated,
		};

		if (reader->scans + scan->leader != leader || query->progress.skips_half)
			continue;
		memcpy(call.places, scan->places, sizeof call.places);
		work_queue(query, &call);
		if (query->plan->heading.streamed && chunk->count > CHUNK_ROWS - PARTIAL_BATCH)
			work_queue_call(query, (struct executor_call){ .kind = CALL_ADVANCE });
	}
	chunk_release(chunk);
}

static void flush(struct half_reader *reader)
{
	if (reader->chunk)
		hand_out(reader, reader->filler, reader->chunk);
	reader->chunk = NULL;
}

static const struct scan_reader *find_reader(const struct half_reader *reader, const struct standing *query,
					     size_t scan)
{
	const struct scan_reader *found = reader->filler;

	if (!found || found->query != query || found->scan != scan)
		for (found = reader->scans; found->query != query || found->scan != scan;)
			found++;
	return found;
}

static bool copy_rows(struct standing *query, const struct executor_call *call, struct error *error)
{
	struct standing_context *context = query->context;
	struct half_reader *reader = &context->reader;
	const struct scan_reader *leader = find_reader(reader, query, call->source);
	const struct scan_spec *scan_spec = drain_of(leader)->scan_spec;

	if (call->kind == CALL_LOSE) {
		struct chunk *loss = chunk_of_loss(call->loss, scan_spec->total_count, &context->input, error);

		flush(reader);
		if (loss)
			hand_out(reader, leader, loss);
		return loss;
	}
	if (reader->chunk && (reader->filler != leader || !chunk_accepts(reader->chunk, call->partials)))
		flush(reader);
	if (!reader->chunk)
		reader->chunk = chunk_for_partials(call->partials, scan_spec->each_packet, &context->input, error);
	reader->filler = leader;
	return reader->chunk && chunk_add(reader->chunk, call->partials, error);
}

static bool take_call(struct call_target *target, const struct executor_call *call, struct error *error)
{
	struct standing *query = CONTAINER_OF(target, struct standing, queue_target);

	if (call->kind == CALL_TAKE || call->kind == CALL_LOSE)
		return copy_rows(query, call, error);
	work_queue_call(query, *call);
	return true;
}

struct call_target half_reader_target(void)
{
	return (struct call_target){ .call = take_call };
}

/* A query that has failed meanwhile still drains for those that follow it. */
bool half_reader_copy(struct standing_context *context, struct error *error)
{
	struct half_reader *reader = &context->reader;
	struct standing *query = reader->next;

	if (query->progress.reads_half && !kernel_source_is_merged(&query->kernel_source))
		return kernel_source_merge(&query->kernel_source, context->monitor, CHUNK_ROWS, error);
	flush(reader);
	reader->next = query->next;
	return true;
}

static void end_query(struct standing *query, struct half half)
{
	struct monitor *monitor = query->context->monitor;
	struct error never; /* a queue's failure is the context's `fatal` */

	work_queue_call(query, (struct executor_call){ .kind = CALL_ADVANCE, .time = half.ended });
	if (query->leaving) {
		kernel_source_finish(&query->kernel_source, monitor, &never);
		return;
	}
	if (query->previews && !query->progress.lagging &&
	    llabs(half.ended - query->previewed) >= SECOND - SWITCH_SOONEST) {
		query->previewed = half.ended;
		work_queue_call(query, (struct executor_call){ .kind = CALL_PREVIEW, .time = half.ended });
	}
	kernel_source_follow_clock(&query->kernel_source, monitor, &never);
}

void half_reader_end(struct standing_context *context, struct standing *queries)
{
	struct half_reader *reader = &context->reader;
	struct half half = standing_old_half(context);
	struct gap unread = { .from = half.began, .to = half.ended + 1, .quality = QUALITY_PARTIAL };

	for (const struct scan_reader *scan = reader->scans; scan < reader->scans + reader->scan_count; scan++)
		if (drain_of(scan)->unreadable || drain_of(&reader->scans[scan->leader])->unreadable)
			work_queue_call(scan->query, call_gap(unread));
	for (struct standing *query = queries; query; query = query->next)
		if (query->progress.reads_half)
			end_query(query, half);
	half_reader_close(reader);
}

void half_reader_close(struct half_reader *reader)
{
	chunk_release(reader->chunk);
	free(reader->scans);
	*reader = (struct half_reader){ 0 };
}
