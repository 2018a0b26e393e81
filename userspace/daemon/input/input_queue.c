#include "userspace/daemon/input/input_queue.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/unit_weights.h"

bool input_queue_add(struct input_queue *queue, const struct queued_call *call, struct error *error)
{
	struct queued_call *added = malloc(sizeof *added);

	if (!added)
		return error_no_memory(error);
	*added = *call;
	added->number = ++queue->added;
	added->memory = sizeof *added + (call->chunk ? chunk_memory(chunk_hold(call->chunk)) : 0);
	added->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = added;
	queue->last = added;
	queue->memory += added->memory;
	queue->budget->used += sizeof *added;
	return true;
}

static void remove_call(struct input_queue *queue, struct queued_call **link)
{
	struct queued_call *call = *link;

	chunk_release(call->chunk);
	budget_return(queue->budget, sizeof *call);
	queue->memory -= call->memory;
	*link = call->next;
	if (queue->last == call)
		queue->last = queue->first;
	free(call);
}

void input_queue_pop(struct input_queue *queue)
{
	assert(queue->first);
	if (queue->open && queue->first->chunk)
		chunk_close(queue->first->chunk);
	buffer_free(&queue->scratch, queue->budget);
	queue->open = false;
	queue->given = 0;
	remove_call(queue, &queue->first);
}

void input_queue_drop(struct input_queue *queue, uint64_t last)
{
	for (struct queued_call **link = queue->open ? &queue->first->next : &queue->first;
	     *link && (*link)->number <= last;)
		remove_call(queue, link);
}

void input_queue_clear(struct input_queue *queue)
{
	while (queue->first)
		input_queue_pop(queue);
}

static bool refuse(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "its logged input does not suit its plan");
}

static bool open_fed(struct input_queue *queue, const struct schema *schema, struct error *error)
{
	const struct queued_call *first = queue->first;

	queue->open = chunk_open(first->chunk, schema, error);
	if (!queue->open)
		return false;
	if (first->chunk->fed.width != schema->count)
		return refuse(error);

	size_t count = MIN(first->chunk->count, (size_t)BATCH_ROWS), vectors = schema->count * sizeof(struct vector);

	if (!buffer_extend(&queue->scratch, vectors + count * sizeof(int64_t), queue->budget, error))
		return false;
	queue->rows = (struct row_batch){ .columns = (struct vector *)queue->scratch.bytes,
					  .width = schema->count,
					  .weights = unit_weights(1),
					  .times = (int64_t *)(queue->scratch.bytes + vectors) };
	for (size_t i = 0; i < count; i++)
		queue->rows.times[i] = first->call.time;
	return true;
}

/* A table that was made with no thought of sampling lacks the peaks, and then the scan gets none of them. */
static bool open_totals(struct input_queue *queue, const struct scan_spec *scan_spec, struct error *error)
{
	const struct queued_call *first = queue->first;
	const struct chunk *chunk = first->chunk;
	size_t count = 0, needed = scan_spec->total_count - scan_spec->max_count;

	queue->open = chunk_open(first->chunk, NULL, error);
	if (!queue->open)
		return false;
	while (count < first->place_count && first->places[count] < chunk->layout.cell_count)
		count++;
	if (count < needed || (chunk->kind == CHUNK_PARTIALS && chunk->layout.part_count != scan_spec->part_count))
		return refuse(error);
	count = count < scan_spec->total_count ? needed : scan_spec->total_count;
	if (chunk->kind == CHUNK_LOSS) {
		queue->loss = *chunk_loss(chunk);
		for (size_t i = 0; i < CELL_LIMIT; i++)
			queue->loss.totals[i] = i < count ? chunk_loss(chunk)->totals[first->places[i]] : 0;
		return true;
	}
	for (size_t i = 0; i < count; i++)
		queue->cells[i] = chunk->layout.cells[first->places[i]];
	queue->layout = chunk->layout;
	queue->layout.cells = queue->cells;
	queue->layout.cell_count = count;
	queue->partials.layout = &queue->layout;
	queue->partials.estimated = first->estimated;
	return true;
}

static bool open_first(struct input_queue *queue, const struct plan *plan, struct error *error)
{
	const struct executor_call *call = &queue->first->call;
	bool of_scan = call->kind == CALL_TAKE || call->kind == CALL_LOSE;

	if (call->kind == CALL_PUSH)
		return call->source < plan->input_count ? open_fed(queue, plan->inputs[call->source].schema, error)
							: refuse(error);
	if ((of_scan || call->kind == CALL_SAMPLE_ERROR) && call->source >= plan->scan_count)
		return refuse(error);
	if (of_scan)
		return open_totals(queue, &plan->scans[call->source].scan_spec, error);
	queue->open = true;
	return true;
}

bool input_queue_step(struct input_queue *queue, const struct plan *plan, struct executor_call *step,
		      struct error *error)
{
	const struct chunk *chunk = queue->first->chunk;

	if (!queue->open && !open_first(queue, plan, error))
		return false;
	*step = queue->first->call;
	if (step->kind == CALL_TAKE) {
		chunk_get_partials(chunk, queue->given, &queue->partials);
		queue->given += queue->partials.count;
		step->partials = &queue->partials;
	} else if (step->kind == CALL_PUSH) {
		for (size_t i = 0; i < queue->rows.width; i++)
			queue->rows.columns[i] = vector_from(chunk->fed.columns[i], queue->given);
		queue->rows.count = MIN(chunk->count - queue->given, (size_t)BATCH_ROWS);
		step->position = chunk->position + (int64_t)queue->given;
		queue->given += queue->rows.count;
		step->rows = &queue->rows;
	} else if (step->kind == CALL_LOSE) {
		step->loss = &queue->loss;
	}
	return true;
}

bool input_queue_is_given(const struct input_queue *queue)
{
	return queue->open && (!queue->first->chunk || queue->given == queue->first->chunk->count);
}
