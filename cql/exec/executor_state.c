/* Saves an executor's state, and restores it. docs/store.md gives the format. */
#include "cql/exec/executor_internal.h"
#include "cql/exec/state/checkpoint_version.h"

/* The header is one string. Then each operator has a piece for its Z-sets and panes, and the alert's groups have the
 * last. */
#define PIECE_OPERATOR(place) (PIECE_HEADER + 1 + (int64_t)(place))

enum { PANE = -1 }; /* names a pane, where other strings have their Z-set's number */

/* Of what the state means. A later version that plans the query otherwise will not take it for its own. */
static int64_t signature_of(const struct scheduler *scheduler)
{
	uint64_t signature = (uint64_t)scheduler->circuit->time_step;

	for (size_t i = 0; i < scheduler->plan->input_count; i++)
		signature = signature * 31 +
			    (scheduler->plan->inputs[i].table ? scheduler->plan->inputs[i].table->hash : 0);
	for_each_op(scheduler, op) {
		signature = (signature * 31 + op->node->kind) * 31 + op->panes.model.table.word_count;
		for (size_t i = 0; i < op->zset_count; i++)
			signature = signature * 31 + op->zsets[i].table.word_count;
		for (size_t i = 0; i < op->node->row.count; i++)
			signature = signature * 31 + op->node->row.items[i]->type;
	}
	return (int64_t)signature;
}

static bool save_header(struct executor *executor, struct state_writer *writer)
{
	const struct scheduler *scheduler = &executor->scheduler;
	const int64_t start[] = { signature_of(scheduler), scheduler->now, scheduler->lead, scheduler->reached,
				  executor->alert_sink.tick.end };

	for (size_t i = 0; i < LENGTH(start); i++)
		state_put_number(writer, start[i]);
	for_each_op(scheduler, op) {
		for (size_t i = 0; i < OP_MARKS; i++)
			state_put_number(writer, op->marks[i]);
		state_put_number(writer, op->lossy_until);
		state_put_real(writer, op->largest);
		state_put_number(writer, (int64_t)op->rng.state);
	}
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		coverage_save(&scheduler->coverages[i], writer);
	throttle_save(&executor->throttle, writer);
	return state_end_string(writer);
}

bool executor_save(struct executor *executor, struct checkpoint *checkpoint, struct error *error)
{
	struct state_writer writer = { .checkpoint = checkpoint, .piece = PIECE_HEADER, .error = error };

	save_header(executor, &writer);
	for_each_op(&executor->scheduler, op) {
		writer.piece = PIECE_OPERATOR(op->node->place);
		for (size_t i = 0; i < op->zset_count; i++)
			state_put_zset(&writer, (int64_t)i, 0, &op->zsets[i]);
		for (size_t i = 0; i < pane_count(&op->panes); i++)
			state_put_zset(&writer, PANE, pane_at(&op->panes, i)->start, &pane_at(&op->panes, i)->rows);
	}
	writer.piece = PIECE_OPERATOR(executor->plan->circuit->node_count);
	state_put_zset(&writer, 0, 0, &executor->alert_sink.groups);
	buffer_free(&writer.string, &writer.budget);
	return !writer.failed;
}

static bool restore_header(struct executor *executor, struct state_reader *reader, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;

	if (state_get_number(reader) != signature_of(scheduler))
		return checkpoint_refuse(error);
	scheduler->clock = scheduler->now = state_get_number(reader);
	scheduler->lead = state_get_number(reader);
	scheduler->reached = state_get_number(reader);
	executor->alert_sink.tick.end = state_get_number(reader);
	for_each_op(scheduler, op) {
		for (size_t i = 0; i < OP_MARKS; i++)
			op->marks[i] = state_get_number(reader);
		op->lossy_until = state_get_number(reader);
		op->largest = state_get_real(reader);
		op->rng.state = (uint64_t)state_get_number(reader);
	}
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		coverage_restore(&scheduler->coverages[i], reader);
	return throttle_restore(&executor->throttle, reader, error) &&
	       (state_is_read(reader) || checkpoint_refuse(error));
}

bool executor_restore(struct executor *executor, uint64_t version, int64_t piece, const uint8_t *bytes, size_t size,
		      struct error *error)
{
	struct state_reader reader = { .next = bytes, .end = bytes + size };
	size_t node_count = executor->plan->circuit->node_count;

	if (version != CHECKPOINT_VERSION || (piece == PIECE_HEADER) != !executor->restored_strings++ ||
	    piece < PIECE_HEADER || piece > PIECE_OPERATOR(node_count))
		return checkpoint_refuse(error);
	if (piece == PIECE_HEADER)
		return restore_header(executor, &reader, error);

	int64_t which = state_get_number(&reader), start = state_get_number(&reader);

	if (piece == PIECE_OPERATOR(node_count))
		return executor->plan->heading.events ? state_get_zset(&reader, &executor->alert_sink.groups, error)
						      : checkpoint_refuse(error);

	struct op *op = executor->scheduler.ops[piece - PIECE_OPERATOR(0)];

	if (which < PANE || which >= (int64_t)op->zset_count)
		return checkpoint_refuse(error);

	struct zset *zset = which == PANE ? pane_enter(&op->panes, start, error) : &op->zsets[which];

	return zset && state_get_zset(&reader, zset, error);
}

bool executor_restored(struct executor *executor, struct error *error)
{
	executor->scheduler.evaluation.error = error;
	if (!executor->restored_strings)
		return checkpoint_refuse(error);
	for_each_op(&executor->scheduler, op)
		if (op->type->rebuild && !op->type->rebuild(op))
			return false;
	return true;
}

const struct shared_queue *executor_shared_queues(const struct executor *executor)
{
	return executor->shared_queues;
}
